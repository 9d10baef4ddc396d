"""Parses a request for a response, to generate it or to count its prompt."""

from functools import partial

from starlette.requests import Request

from tokenbus_frontend.dialects.common.body import parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.openai_sampling import ONLY_CHAT_AND_COMPLETIONS
from tokenbus_frontend.dialects.responses.background.requests import refuse_to_follow_unfinished, submit
from tokenbus_frontend.dialects.responses.encoder import ResponseEncoder
from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.fields import CHAT_ONLY, UNSUPPORTED, ResponseFields
from tokenbus_frontend.dialects.responses.item_ids import BACKGROUND_PREFIX, RESPONSE_PREFIX
from tokenbus_frontend.dialects.responses.items import parse_items
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json, Streamed
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.request.validation import validate_conversation


def parse_response(body: Json) -> Call:
    return call_for(*parse_exchange(body))


def call_for(request: GenerationRequest, exchange: Exchange) -> Call:
    async def resolve(pipeline: Pipeline) -> Json | Streamed | None:
        await refuse_to_follow_unfinished(pipeline, exchange.fields.previous_response_id)
        if exchange.fields.background:
            return await submit(request, exchange, pipeline)
        await exchange.recall(pipeline.store, pipeline.visit.owner)
        await exchange.reserve(pipeline.store, pipeline.visit.owner)
        return None

    return Call(request, partial(ResponseEncoder, exchange), resolve)


async def count_input_tokens(http: Request, pipeline: Pipeline) -> Json:
    request, exchange = parse_exchange(await pipeline.read_json(http))
    await exchange.recall(pipeline.store, pipeline.visit.owner)
    validate_conversation(exchange.conversation, "input")
    return {"object": "response.input_tokens", "input_tokens": await pipeline.count_tokens(request)}


def parse_exchange(body: Json, *, needs_input: bool = True) -> tuple[GenerationRequest, Exchange]:
    refuse_unsupported(body, UNSUPPORTED)
    refuse_unsupported(body, CHAT_ONLY, ONLY_CHAT_AND_COMPLETIONS)
    return exchange_with(parse_fields(body, ResponseFields), body, needs_input=needs_input)


def exchange_with(
    fields: ResponseFields, body: Json, *, needs_input: bool = True
) -> tuple[GenerationRequest, Exchange]:
    id = new_id(RESPONSE_PREFIX)
    if fields.background:
        if fields.store is False:
            raise invalid("store", "cannot be false with `background`")
        id, fields.store = BACKGROUND_PREFIX + id[len(BACKGROUND_PREFIX) :], True
    items = parse_items(body, id)
    if needs_input and not (items or fields.previous_response_id):
        raise invalid("input", "is required, unless `previous_response_id` is given")
    if items and items[-1]["type"] == "compaction_trigger":
        raise unsupported(f"input[{len(items) - 1}].type", "is not supported: use /v1/responses/compact")
    exchange = Exchange(fields, items)
    return fields.request(id, exchange.conversation), exchange
