"""Puts a request's documents where the model will read them."""

import json
import re

import msgspec

from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation, GenerationRequest, Message
from tokenbus_frontend.request.errors import ApiError

_INTRODUCTION = "Use these documents to answer:"
_PROBE = re.compile(r"probe\d+value")


class Document(msgspec.Struct):
    data: str | Json

    @property
    def text(self) -> str:
        return self.data if isinstance(self.data, str) else json.dumps(self.data, ensure_ascii=False)


async def place_documents(
    given: list[str | Document], request: GenerationRequest, conversation: Conversation, pipeline: Pipeline
) -> None:
    if not conversation.messages:
        return  # Validation refuses this, and a system message would hide it.
    documents = [Document(each) if isinstance(each, str) else each for each in given]
    fields = [{"text": each.data} if isinstance(each.data, str) else each.data for each in documents]
    if await _template_shows(fields, request, conversation, pipeline):
        conversation.template_kwargs = {**conversation.template_kwargs, "documents": fields}
        return
    if conversation.messages[0].role != "system":
        conversation.messages.insert(0, Message("system"))
    listed = [f"Document {number}: {each.text}" for number, each in enumerate(documents, start=1)]
    conversation.messages[0].parts += [_INTRODUCTION, *listed]


async def _template_shows(
    documents: list[Json], request: GenerationRequest, conversation: Conversation, pipeline: Pipeline
) -> bool:
    """Most templates ignore documents, and some read only certain keys, so try one with all of these keys."""
    keys = {key for document in documents for key in document}
    probe = {key: f"probe{number}value" for number, key in enumerate(keys)}
    trial = msgspec.structs.replace(
        conversation,
        messages=[Message("user", ["Hello"])],
        template_kwargs={**conversation.template_kwargs, "documents": [probe]},
    )
    model = await pipeline.model(request.model, settle=True)
    try:
        prompt = await pipeline.build_prompt(model, trial)
    except ApiError:
        return False
    return set(probe.values()) <= set(_PROBE.findall(prompt.text or ""))
