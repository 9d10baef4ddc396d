"""Renders a chat completion."""

from orjson import dumps

from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.dialects.common.openai_logprobs import chat_logprobs
from tokenbus_frontend.dialects.openai.encoder import ChoicesEncoder
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import (
    CallArguments,
    CallStart,
    Event,
    Finish,
    Reasoning,
    Text,
    TokenLogprob,
    Usage,
)

_DELTA_KEYS: dict[type[Event], bytes] = {Text: b'"content":', Reasoning: b'"reasoning_content":'}
_ARGUMENTS_DELTA = b'"tool_calls":[{"index":%d,"function":{"arguments":%b}}]'


class ChatEncoder(ChoicesEncoder):
    __slots__ = ("_heads",)

    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def begin(self) -> bytes:
        self._heads = self.heads(b'"delta":{')
        return b"".join([self._role_chunk(choice) for choice in self.choices])

    def event(self, event: Event) -> bytes:
        head, key = self._heads[event.choice], _DELTA_KEYS.get(type(event))
        if key is not None:
            delta = key + dumps(event.text)
        elif isinstance(event, CallArguments):
            delta = _ARGUMENTS_DELTA % (event.index, dumps(event.text))
        elif isinstance(event, CallStart):
            # Only here, since clients join all the ids and names that they get for one index.
            delta = b'"tool_calls":' + dumps([{"index": event.index, **self._call(event, "")}])
        elif self.delta_tail and not isinstance(event, Finish):
            return b""
        else:
            return b"".join((head, b"}", self.tail(event)))
        return b"".join((head, delta, b"}", self.delta_tail or self.tail(event)))

    def whole(self, answer: Answer, usage: Usage) -> Json:
        return super().whole(answer, usage) | self.shared_prompt()

    def shared_prompt(self) -> Json:
        return self.prompt_token_ids(0)

    def render_logprobs(self, entries: list[TokenLogprob]) -> Json:
        return chat_logprobs(entries, self.token_name)

    def render_content(self, choice: ChoiceAnswer) -> Json:
        message: Json = {"role": "assistant", "content": choice.text, "refusal": None}
        if reasoning := choice.reasoning:
            message.update(content=message["content"] or None, reasoning_content=reasoning)
        calls = [
            self._call(block.first, block.text)
            for block in choice.blocks
            if isinstance(block.first, CallStart)
        ]
        if calls:
            message.update(content=message["content"] or None, tool_calls=calls)
        return {"message": message}

    def _call(self, start: CallStart, arguments: str) -> Json:
        id = call_id("call_", self.progress.request.id, start.choice, start.index)
        return {"id": id, "type": "function", "function": {"name": start.name, "arguments": arguments}}

    def _role_chunk(self, choice: int) -> bytes:
        tail = self.delta_tail or self.tail(Event(choice, "", [], None), self.prompt_token_ids(choice))
        return self._heads[choice] + b'"role":"assistant","content":""}' + tail
