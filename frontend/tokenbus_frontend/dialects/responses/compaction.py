"""Compaction: the model summarises a conversation, and the client goes on from that summary."""

import time
from functools import partial
from itertools import takewhile

import msgspec
import orjson

from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.dialects.common.whole_encoder import WholeEncoder
from tokenbus_frontend.dialects.responses.compaction_item import content_for
from tokenbus_frontend.dialects.responses.create import exchange_with
from tokenbus_frontend.dialects.responses.envelope import render_usage
from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.fields import ReasoningFields, ResponseFields
from tokenbus_frontend.dialects.responses.item_ids import item_id
from tokenbus_frontend.dialects.responses.tools import ToolFields
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.request.events import Usage

_LONGEST_SUMMARY = 4096
_ASK = (
    "Summarise this conversation so that you can carry on from the summary alone. Give the goal, what was "
    "decided and done, the names, paths and numbers that matter, and what is left to do. "
    "Write only the summary, in at most {words} words, and call no tool."
)


class CompactFields(msgspec.Struct):
    model: str | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[ToolFields] | None = None
    reasoning: ReasoningFields | None = None
    chat_template_kwargs: Json | None = None
    cache_salt: str | None = None


def parse_compaction(body: Json) -> Call:
    given = msgspec.structs.asdict(parse_fields(body, CompactFields))
    # The tools stay in the prompt, which then begins as the conversation's did and is cached.
    request, exchange = exchange_with(ResponseFields(**given, tool_choice="none"), body)
    kept: list[Json] = []

    async def resolve(pipeline: Pipeline) -> None:
        if not request.model:
            raise invalid("model", "is required")
        await exchange.recall(pipeline.store, pipeline.visit.owner)
        context = (await pipeline.model(request.model)).card.max_model_len
        request.sampling.max_tokens = min(request.sampling.max_tokens or _LONGEST_SUMMARY, context // 8)
        _ask_for_summary(exchange, request.sampling.max_tokens)
        kept.extend(_kept(exchange.items, context // 2))

    return Call(request, partial(CompactionEncoder, kept), resolve)


def _ask_for_summary(exchange: Exchange, tokens: int) -> None:
    conversation = exchange.conversation
    conversation.messages.append(Message("user", [_ASK.format(words=tokens // 2)]))
    conversation.overflow = "squeeze"
    if conversation.thinking is None:
        # Reasoning could take all the tokens that the summary has.
        conversation.thinking = False


def _kept(items: list[Json], room: int) -> list[Json]:
    """What stays word for word: instructions, added tools, and the latest questions that fit `room` bytes."""
    opening = len(list(takewhile(lambda item: item.get("role") in ("system", "developer"), items)))
    latest = []
    for item in reversed(items[opening:]):
        if item["type"] == "additional_tools":
            latest.append(item)
        elif item.get("role") == "user" and (size := len(orjson.dumps(item.get("content")))) <= room:
            latest.append(item)
            room -= size
    return items[:opening] + latest[::-1]


class CompactionEncoder(WholeEncoder):
    """The route never streams."""

    def __init__(self, kept: list[Json], progress: Progress) -> None:
        self._kept = kept
        self._id = progress.request.id

    def whole(self, answer: Answer, usage: Usage) -> Json:
        choice = answer.choices[0]
        # A model that cannot be kept from reasoning may not have come to its answer.
        summary = choice.text.strip() or choice.reasoning.strip()
        if not summary:
            raise ApiError(502, "The model wrote no summary. Try again", code="empty_summary")
        id = item_id(self._id, "compaction", 0)
        return {
            "id": self._id,
            "object": "response.compaction",
            "created_at": int(time.time()),
            "output": [
                *self._kept,
                {"id": id, "type": "compaction", "encrypted_content": content_for(summary)},
            ],
            "usage": render_usage(usage),
        }
