"""Renders a chat completion."""

from orjson import dumps

from tokenbus_frontend.dialects.common.openai_logprobs import chat_logprobs
from tokenbus_frontend.dialects.openai.calls import ToolCalls
from tokenbus_frontend.dialects.openai.encoder import ChoicesEncoder
from tokenbus_frontend.dialects.openai.fields import GenerationFields
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Json, Progress
from tokenbus_frontend.request import Conversation
from tokenbus_frontend.request.events import (
    CallStart,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Text,
    Usage,
)

# Clients look for one name or the other.
_REASONING_DELTA = b'"reasoning_content":%b,"reasoning":%b'


class ChatEncoder(ChoicesEncoder):
    __slots__ = ("_calls", "_echoes", "_heads")

    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(
        self,
        fields: GenerationFields,
        progress: Progress,
        echoes: bool = False,
        calls: ToolCalls | None = None,
    ) -> None:
        super().__init__(fields, progress)
        self._echoes = echoes
        self._calls = calls or ToolCalls(progress.request.id)

    def begin(self) -> bytes:
        self._heads = self.heads(b'"delta":{')
        chunks = map(self._role_chunk, self.choices)
        is_long = (self.with_token_ids or self._echoes) and self.has_long_prompts(self.progress.usage())
        return self.gaps.leave(chunks) if is_long else b"".join(chunks)

    def event(self, event: Event) -> bytes:
        if type(event) is Text:
            delta = b'"content":' + dumps(event.text)
        elif type(event) is Reasoning:
            delta = _REASONING_DELTA % (text := dumps(event.text), text)
        else:
            delta = self._calls.delta(event)
            if isinstance(event, Finish):
                return b"".join((self._heads[event.choice], delta, b"}", self.tail(event)))
            if self.delta_tail and not delta:
                return b""
        return b"".join((self._heads[event.choice], delta, b"}", self.delta_tail or self.tail(event)))

    def finish_reason(self, finish: Finish) -> str:
        return self._calls.finish_reason if finish.reason == "tool_calls" else finish.reason

    def whole(self, answer: Answer, usage: Usage) -> Json:
        return super().whole(answer, usage) | self.shared_prompt(answer.choices[0])

    def shared_prompt(self, first: ChoiceAnswer | None = None) -> Json:
        return self.prompt_token_ids(0) | (self.prompt_logprobs(first) if first else {})

    def render_logprobs(self, entries: Logprobs) -> Json:
        return chat_logprobs(entries, self.token_name)

    def render_content(self, choice: ChoiceAnswer) -> Json:
        text = self._echo(choice.index) + choice.text
        message: Json = {"role": "assistant", "content": text, "refusal": None}
        if reasoning := choice.reasoning:
            message.update(
                content=message["content"] or None, reasoning_content=reasoning, reasoning=reasoning
            )
        calls = [(block.first, block.text) for block in choice.blocks if isinstance(block.first, CallStart)]
        if calls:
            message.update(self._calls.whole(calls), content=message["content"] or None)
        return {"message": message}

    def _role_chunk(self, choice: int) -> bytes:
        tail = self.delta_tail or self.tail(Event(choice, "", [], None), self.prompt_token_ids(choice))
        return b'%b"role":"assistant","content":%b}%b' % (
            self._heads[choice],
            dumps(self._echo(choice)) if self._echoes else b'""',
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
