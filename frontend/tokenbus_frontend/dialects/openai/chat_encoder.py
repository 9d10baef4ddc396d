"""Renders a chat completion."""

from orjson import dumps

from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.dialects.common.openai_logprobs import chat_logprobs
from tokenbus_frontend.dialects.openai.encoder import ChoicesEncoder
from tokenbus_frontend.dialects.openai.fields import GenerationFields
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Json, Progress
from tokenbus_frontend.request import Conversation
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
    __slots__ = ("_echoes", "_heads")

    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(self, fields: GenerationFields, progress: Progress, echoes: bool = False) -> None:
        super().__init__(fields, progress)
        self._echoes = echoes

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
        return super().whole(answer, usage) | self.shared_prompt(answer.choices[0])

    def shared_prompt(self, first: ChoiceAnswer | None = None) -> Json:
        return self.prompt_token_ids(0) | (self.prompt_logprobs(first) if first else {})

    def render_logprobs(self, entries: list[TokenLogprob]) -> Json:
        return chat_logprobs(entries, self.token_name)

    def render_content(self, choice: ChoiceAnswer) -> Json:
        text = self._echo(choice.index) + choice.text
        message: Json = {"role": "assistant", "content": text, "refusal": None}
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
        return b'%b"role":"assistant","content":%b}%b' % (
            self._heads[choice],
            dumps(self._echo(choice)),
            tail,
        )

    def _echo(self, choice: int) -> str:
        """The last message's text, if the answer is in the same role."""
        request = self.progress.request
        if not (self._echoes and isinstance(source := request.prompts[choice // request.n], Conversation)):
            return ""
        last = source.messages[-1]
        if source.add_generation_prompt and last.role != "assistant":
            return ""
        return "\n".join(part for part in last.parts if isinstance(part, str))
