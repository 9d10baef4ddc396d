"""vLLM's batched chat: several conversations that share their options, with choices in their order."""

from functools import partial

from msgspec.structs import replace
from orjson import dumps

from tokenbus_frontend.dialects.common.body import parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.openai_messages import ChatMessage, TemplateFields, parse_messages
from tokenbus_frontend.dialects.openai.calls import calls_for
from tokenbus_frontend.dialects.openai.chat import UNSUPPORTED, ChatFields
from tokenbus_frontend.dialects.openai.chat_encoder import ChatEncoder
from tokenbus_frontend.generation.answer import ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import PromptSource
from tokenbus_frontend.request.errors import invalid

# Every prompt repeats these fields, so a small body could otherwise ask for gigabytes of rendering.
_REPEATED_FIELDS = ("tools", "functions", "chat_template_kwargs", "reasoning_effort")
MAX_REPEATED_BYTES = 32 * 2**20


class BatchFields(TemplateFields, kw_only=True):
    messages: list[list[ChatMessage]]


class BatchEncoder(ChatEncoder):
    """Unstreamed, a prompt's ids and logprobs move into the choices, since the prompts differ."""

    def render_content(self, choice: ChoiceAnswer) -> Json:
        return (
            super().render_content(choice)
            | self.prompt_token_ids(choice.index)
            | self.prompt_logprobs(choice)
        )

    def shared_prompt(self, first: ChoiceAnswer | None = None) -> Json:
        return {}


def parse_batch(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    batch = parse_fields(body, BatchFields)
    _check_repeats(body, len(batch.messages))
    conversations: list[PromptSource] = []
    shared = batch.conversation_of([])
    for index, messages in enumerate(batch.messages):
        if not messages:
            raise invalid(f"messages[{index}]", "must not be empty")
        conversations.append(replace(shared, messages=parse_messages(messages, f"messages[{index}]")))
    fields = parse_fields(body, ChatFields)
    request = fields.chat_request(conversations)
    calls = calls_for(batch, request.id)
    return Call(request, partial(BatchEncoder, fields, echoes=bool(fields.echo), calls=calls))


def _check_repeats(body: Json, conversations: int) -> None:
    for field in _REPEATED_FIELDS:
        if (size := len(dumps(body.get(field))) * conversations) > MAX_REPEATED_BYTES:
            problem = (
                f"times the number of conversations may be at most {MAX_REPEATED_BYTES} bytes, got {size}"
            )
            raise invalid(field, problem)
