"""Output items: how each kind looks, and the events that open and close it."""

from abc import ABC, abstractmethod

from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.dialects.common.token_text import token_text
from tokenbus_frontend.dialects.responses.built_ins import BuiltIn
from tokenbus_frontend.dialects.responses.item_ids import item_id
from tokenbus_frontend.dialects.responses.items import output_text
from tokenbus_frontend.dialects.responses.tools import Target, custom_input
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Alternative, Logprobs, PackedLogprobs, TokenLogprob
from tokenbus_frontend.request.pieces import Later, listed

# An event's type, less "response.", and its members.
Notice = tuple[str, Json]


class OutputItem(ABC):
    type: str
    # Its text comes in the events `response.NAME.delta` and `response.NAME.done`.
    text_event: str
    # If so, the stream has nothing of it until it is whole.
    is_held_back = False

    def __init__(self, response_id: str, index: int) -> None:
        self.id = item_id(response_id, self.type, index)
        self.index = index
        self.status = "in_progress"
        self.pieces: list[str] = []
        self.place: Json = {"item_id": self.id, "output_index": index}

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @abstractmethod
    def members(self) -> Json: ...

    def render(self) -> Json:
        return {"id": self.id, "type": self.type, "status": self.status, **self.members()}

    def opening(self) -> list[Notice]:
        return [("output_item.added", {"output_index": self.index, "item": self.render()})]

    def closing(self) -> list[Notice]:
        return [("output_item.done", {"output_index": self.index, "item": self.render()})]


class _ItemWithPart(OutputItem):
    def __init__(self, response_id: str, index: int) -> None:
        super().__init__(response_id, index)
        self.place["content_index"] = 0

    @abstractmethod
    def part(self) -> Json: ...

    def opening(self) -> list[Notice]:
        return [
            ("output_item.added", {"output_index": self.index, "item": self.render() | {"content": []}}),
            ("content_part.added", self.place | {"part": self.part()}),
        ]

    def closing(self) -> list[Notice]:
        part = self.part()
        whole_text = {name: part[name] for name in ("text", "logprobs") if name in part}
        return [
            (f"{self.text_event}.done", self.place | whole_text),
            ("content_part.done", self.place | {"part": part}),
            *super().closing(),
        ]


class ReasoningItem(_ItemWithPart):
    type = "reasoning"
    text_event = "reasoning_text"

    def part(self) -> Json:
        return {"type": "reasoning_text", "text": self.text}

    def members(self) -> Json:
        return {"summary": [], "content": [self.part()]}


class SummarisedItem(OutputItem):
    """Reasoning for a client that asks for a summary. Open models write none, so it is the whole text.

    Clients replay one member or the other, and either then gives the same prompt.
    """

    type = "reasoning"
    text_event = "reasoning_summary_text"

    def __init__(self, response_id: str, index: int) -> None:
        super().__init__(response_id, index)
        self.place["summary_index"] = 0

    def part(self) -> Json:
        return {"type": "summary_text", "text": self.text}

    def members(self) -> Json:
        return {"summary": [self.part()], "content": [{"type": "reasoning_text", "text": self.text}]}

    def opening(self) -> list[Notice]:
        begun: Json = self.render() | {"summary": [], "content": []}
        return [
            ("output_item.added", {"output_index": self.index, "item": begun}),
            ("reasoning_summary_part.added", self.place | {"part": self.part()}),
        ]

    def closing(self) -> list[Notice]:
        return [
            (f"{self.text_event}.done", self.place | {"text": self.text}),
            ("reasoning_summary_part.done", self.place | {"part": self.part()}),
            *super().closing(),
        ]


class MessageItem(_ItemWithPart):
    type = "message"
    text_event = "output_text"

    def __init__(self, response_id: str, index: int) -> None:
        super().__init__(response_id, index)
        self.entries = PackedLogprobs()

    def score(self, entries: Logprobs) -> list[Json] | Later[TokenLogprob]:
        """Keep a delta's logprobs, and return them as the API spells them."""
        self.entries.extend(entries)
        return listed(entries, _with_alternatives)

    def part(self) -> Json:
        return output_text(self.text) | {"logprobs": listed(self.entries, _with_alternatives)}

    def members(self) -> Json:
        return {"role": "assistant", "content": [self.part()]}


class _CallItem(OutputItem):
    def __init__(self, response_id: str, index: int, target: Target) -> None:
        super().__init__(response_id, index)
        self.call: Json = {"call_id": call_id("call_", response_id, 0, index), "name": target.name}
        if target.namespace:
            self.call["namespace"] = target.namespace


class FunctionCallItem(_CallItem):
    type = "function_call"
    text_event = "function_call_arguments"

    def members(self) -> Json:
        return self.call | {"arguments": self.text}

    def closing(self) -> list[Notice]:
        # Clients take this event to mean that the arguments are whole.
        done = (f"{self.text_event}.done", self.place | {"name": self.call["name"], "arguments": self.text})
        return [done, *super().closing()] if self.status == "completed" else super().closing()


class CustomCallItem(_CallItem):
    """Announced only when whole: unlike cut JSON, a part of its input could pass for all of it."""

    type = "custom_tool_call"
    text_event = "custom_tool_call_input"
    is_held_back = True

    def members(self) -> Json:
        return self.call | {"input": custom_input(self.text)}

    def opening(self) -> list[Notice]:
        return []

    def closing(self) -> list[Notice]:
        item = self.render()
        begun = item | {"status": "in_progress", "input": ""}
        return [
            ("output_item.added", {"output_index": self.index, "item": begun}),
            (f"{self.text_event}.delta", self.place | {"delta": item["input"]}),
            (f"{self.text_event}.done", self.place | {"input": item["input"]}),
            *super().closing(),
        ]


class BuiltInCallItem(FunctionCallItem):
    """Arguments that do not fit the tool leave it a function call, for the client to refuse."""

    is_held_back = True

    def __init__(self, response_id: str, index: int, target: Target, built_in: BuiltIn) -> None:
        super().__init__(response_id, index, target)
        self._built_in = built_in

    def render(self) -> Json:
        if (members := self._built_in.members(self.text)) is None:
            return super().render()
        kind = f"{self._built_in.name}_call"
        return {
            "id": self.id,
            "type": kind,
            "status": self.status,
            "call_id": self.call["call_id"],
            **members,
        }

    def opening(self) -> list[Notice]:
        return []

    def closing(self) -> list[Notice]:
        place = {"output_index": self.index}
        item = self.render()
        return [
            ("output_item.added", place | {"item": item | {"status": "in_progress"}}),
            ("output_item.done", place | {"item": item}),
        ]


def call_item(response_id: str, index: int, target: Target) -> OutputItem:
    if target.built_in is not None:
        return BuiltInCallItem(response_id, index, target, target.built_in)
    return (CustomCallItem if target.is_custom else FunctionCallItem)(response_id, index, target)


def _with_alternatives(entry: TokenLogprob) -> Json:
    return _scored(entry) | {"top_logprobs": list(map(_scored, entry.top))}


def _scored(token: TokenLogprob | Alternative) -> Json:
    return {"token": token_text(token.raw), "logprob": token.logprob, "bytes": list(token.raw)}
