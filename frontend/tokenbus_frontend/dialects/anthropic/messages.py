"""Parses a Messages request, to answer it or to count its tokens."""

from functools import partial
from typing import Any, Literal

import msgspec
from starlette.requests import Request

from tokenbus_frontend.dialects.anthropic.blocks import Block
from tokenbus_frontend.dialects.anthropic.compaction import Compaction, CompactionEncoder
from tokenbus_frontend.dialects.anthropic.encoder import Display, MessageEncoder
from tokenbus_frontend.dialects.anthropic.errors import THREAD_UNSUPPORTED
from tokenbus_frontend.dialects.anthropic.tools import ToolChoice, ToolDefinition, parse_toolset
from tokenbus_frontend.dialects.anthropic.turns import Turn, parse_turns
from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.end_user import end_user
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import Conversation, GenerationRequest, Sampling
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.validation import validate_conversation
from tokenbus_protocol.job import Grammar

UNSUPPORTED: Unsupported = {
    "container": (),
    "ec_transfer_params": ({},),
    "kv_transfer_params": ({},),
    "mcp_servers": (),
    "resumption": ({"type": "disabled"},),
}


class Thinking(msgspec.Struct):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    display: str | None = None


class OutputFormat(msgspec.Struct):
    schema: Json
    type: Literal["json_schema"] = "json_schema"


class OutputConfig(msgspec.Struct):
    effort: str | None = None
    format: OutputFormat | None = None


class MessagesFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    messages: list[Turn]
    system: str | list[Block] | None = None
    tools: list[ToolDefinition] | None = None
    tool_choice: ToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    # What `output_config.format` was called in its beta.
    output_format: OutputFormat | None = None
    max_tokens: ranges.MaxTokens | None = None
    temperature: ranges.Temperature | None = None
    top_p: ranges.TopP | None = None
    top_k: ranges.TopK | None = None
    stop_sequences: list[str] | None = None
    stream: bool | None = None
    compaction: Compaction | None = None
    chat_template_kwargs: Json | None = None
    cache_salt: str | None = None
    metadata: Any = None


def parse_messages(body: Json) -> Call:
    fields = _fields(body)
    conversation = _conversation(fields)
    request = _request(fields, conversation)
    if fields.compaction is not None:
        fields.compaction.ask(conversation)
        # These are for the conversation's answers.
        request.grammar, request.sampling.stop = None, []
        return Call(request, CompactionEncoder)
    display = Display(
        hides_thinking=fields.thinking is not None and fields.thinking.display == "omitted",
        held_tools={tool.name for tool in fields.tools or () if tool.eager_input_streaming is False},
        toolsets=tuple(filter(None, (tool.toolset for tool in fields.tools or ()))),
    )
    return Call(request, partial(MessageEncoder, display))


async def count_tokens(request: Request, pipeline: Pipeline) -> Json:
    fields = _fields(await pipeline.read_json(request))
    conversation = _conversation(fields)
    validate_conversation(conversation)
    return {"input_tokens": await pipeline.count_tokens(_request(fields, conversation))}


def _fields(body: Json) -> MessagesFields:
    if body.get("thread"):
        raise invalid("thread", "is not supported: send the whole conversation", code=THREAD_UNSUPPORTED)
    refuse_unsupported(body, UNSUPPORTED)
    return parse_fields(body, MessagesFields)


def _conversation(fields: MessagesFields) -> Conversation:
    if not fields.messages:
        raise invalid("messages", "must not be empty")
    messages = parse_turns(fields.system, fields.messages)
    is_prefill = fields.messages[-1].role == "assistant" and not messages[-1].tool_calls
    if is_prefill and not (messages[-1].parts or messages[-1].reasoning):
        # An empty prefill is none, and must not lose what the template opens a new turn with.
        messages.pop()
        is_prefill = False
    return Conversation(
        messages,
        add_generation_prompt=not is_prefill,
        continue_final_message=is_prefill,
        template_kwargs=fields.chat_template_kwargs or {},
        toolset=parse_toolset(fields.tools, fields.tool_choice),
        thinking=None if fields.thinking is None else fields.thinking.type != "disabled",
        reasoning_effort=_effort(fields),
    )


def _effort(fields: MessagesFields) -> str | None:
    """A system turn may change the effort, and a chat template takes only one: the latest."""
    configs = [fields.output_config, *(turn.output_config for turn in fields.messages)]
    return next((config.effort for config in reversed(configs) if config and config.effort), None)


def _request(fields: MessagesFields, conversation: Conversation) -> GenerationRequest:
    form, form_field = fields.output_format, "output_format"
    if fields.output_config is not None and fields.output_config.format is not None:
        form, form_field = fields.output_config.format, "output_config.format"
    return GenerationRequest(
        id=new_id("msg_"),
        model=fields.model,
        prompts=[conversation],
        sampling=Sampling(
            max_tokens=fields.max_tokens,
            temperature=fields.temperature,
            top_p=fields.top_p,
            top_k=fields.top_k,
            stop=fields.stop_sequences,
        ),
        stream=bool(fields.stream),
        grammar=None if form is None else Grammar("json_schema", msgspec.json.encode(form.schema).decode()),
        cache_salt=fields.cache_salt,
        user=end_user(fields.metadata.get("user_id")) if isinstance(fields.metadata, dict) else None,
        spelling={"stop": "stop_sequences", "grammar": form_field},
    )
