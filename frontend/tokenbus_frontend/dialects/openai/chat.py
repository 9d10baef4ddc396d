"""Parses a chat completion request."""

from functools import partial

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.openai_formats import UNSUPPORTED_FORMATS
from tokenbus_frontend.dialects.common.openai_messages import UNSUPPORTED_CONVERSATION, ConversationFields
from tokenbus_frontend.dialects.openai.beam_fields import UNSUPPORTED_GENERATION
from tokenbus_frontend.dialects.openai.calls import calls_for
from tokenbus_frontend.dialects.openai.chat_encoder import ChatEncoder
from tokenbus_frontend.dialects.openai.fields import GenerationFields
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import GenerationRequest, PromptSource
from tokenbus_frontend.request.errors import invalid

UNSUPPORTED: Unsupported = {
    **UNSUPPORTED_GENERATION,
    **UNSUPPORTED_FORMATS,
    **UNSUPPORTED_CONVERSATION,
    "audio": (),
    "modalities": (["text"],),
    "moderation": (),
    "return_prompt_text": (False,),
    "web_search_options": (),
}
_SPELLING = {"logprobs": "top_logprobs", "prompt": "messages"}


class ChatFields(GenerationFields, kw_only=True):
    logprobs: bool | None = None
    top_logprobs: ranges.Alternatives | None = None
    include_reasoning: bool | None = None
    echo: bool | None = None

    def chat_request(self, conversations: list[PromptSource]) -> GenerationRequest:
        request = self.request(new_id("chatcmpl-"), conversations, _SPELLING)
        request.include_reasoning = self.include_reasoning is not False
        if self.logprobs:
            request.logprobs = self.top_logprobs or 0
        elif self.top_logprobs:
            raise invalid("top_logprobs", "needs `logprobs` to be true")
        return request


def parse_chat(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    given = parse_fields(body, ConversationFields)
    conversation = given.conversation()
    fields = parse_fields(body, ChatFields)
    request = fields.chat_request([conversation])
    calls = calls_for(given, request.id)
    return Call(request, partial(ChatEncoder, fields, echoes=bool(fields.echo), calls=calls))
