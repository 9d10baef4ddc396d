"""OpenAI's Responses API."""

from tokenbus_frontend.dialects.common.examples import MODEL, QUESTION
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.responses import handlers, replies
from tokenbus_frontend.dialects.responses.compaction import CompactFields, parse_compaction
from tokenbus_frontend.dialects.responses.create import count_input_tokens, parse_response
from tokenbus_frontend.dialects.responses.fields import ResponseFields
from tokenbus_frontend.dialects.responses.items import InputField
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, PlainRoute, Route

_BODY = (ResponseFields, InputField)
_INPUT = {"model": MODEL, "input": QUESTION}
_CREATE = About(
    "Create a response", body=_BODY, example={**_INPUT, "max_output_tokens": 32}, reply=replies.Response
)
_COUNT = About("Count a request's input tokens", body=_BODY, example=_INPUT, reply=replies.InputTokens)
_COMPACT = About(
    "Compact a conversation",
    body=(CompactFields, InputField),
    example=_INPUT,
    reply=replies.Compacted,
    stream_media_type=None,
)
_RETRIEVE = About(
    "Retrieve a response, or stream a background one", query=handlers.StreamQuery, reply=replies.Response
)
_CANCEL = About("Cancel a background response", reply=replies.Response)
_DELETE = About("Delete a stored response", reply=replies.Deleted)
_ITEMS = About("List a stored response's input items", query=handlers.PageQuery, reply=replies.ItemList)


def _paths(path: str) -> tuple[str, str]:
    return f"/v1/responses{path}", f"/responses{path}"


ROUTES: list[Route] = [
    GeneratingRoute(_paths(""), parse_response, error_body, _CREATE),
    PlainRoute("POST", _paths("/input_tokens"), count_input_tokens, error_body, _COUNT),
    GeneratingRoute(_paths("/compact"), parse_compaction, error_body, _COMPACT),
    PlainRoute("GET", _paths("/{id}"), handlers.retrieve, error_body, _RETRIEVE),
    PlainRoute("DELETE", _paths("/{id}"), handlers.delete, error_body, _DELETE),
    PlainRoute("GET", _paths("/{id}/input_items"), handlers.list_input_items, error_body, _ITEMS),
    PlainRoute("POST", _paths("/{id}/cancel"), handlers.cancel, error_body, _CANCEL),
]
