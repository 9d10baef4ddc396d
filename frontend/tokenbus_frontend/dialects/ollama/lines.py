"""The JSON objects of a reply. Chat and generate differ only in where they put the output."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from tokenbus_frontend.dialects.ollama.clock import date_and_time, timestamp
from tokenbus_frontend.pipeline.dialect import Json


@dataclass(frozen=True)
class Shape:
    # From the answer's text and the other output (`thinking`, `tool_calls`) to an object's fields.
    place: Callable[[str, Json], Json]
    # The same, rendered, for a piece of the answer and for a piece of reasoning.
    text: bytes
    thinking: bytes


def _shape(place: Callable[[str, Json], Json]) -> Shape:
    def pattern(fields: Json) -> bytes:
        return orjson.dumps({**fields, "done": False})[1:].replace(b'"%b"', b"%b") + b"\n"

    return Shape(place, pattern(place("%b", {})), pattern(place("", {"thinking": "%b"})))


CHAT = _shape(lambda text, others: {"message": {"role": "assistant", "content": text, **others}})
GENERATE = _shape(lambda text, others: {"response": text, **others})


def as_line(body: Json) -> bytes:
    return on_one_line(orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE))


def on_one_line(json: bytes) -> bytes:
    """Python's clients end a line at these three characters too, which JSON does not have to escape."""
    if json.isascii():
        return json
    json = json.replace(b"\xe2\x80\xa8", rb"\u2028").replace(b"\xe2\x80\xa9", rb"\u2029")
    return json.replace(b"\xc2\x85", rb"\u0085")


class Lines:
    def __init__(self, model: str, shape: Shape) -> None:
        self._model = model
        self._shape = shape
        self._second = -1
        self._text = self._thinking = b""

    def body(self, text: str, **others: object) -> Json:
        """Leaves out the `others` that are empty, as Ollama does."""
        output = self._shape.place(text, {key: value for key, value in others.items() if value})
        return {"model": self._model, "created_at": timestamp(time.time()), **output, "done": False}

    def delta(self, text: str, is_thinking: bool = False) -> bytes:
        """`body` as a line, made cheap: all but the text and the fraction is rendered once a second."""
        second, fraction = divmod(time.time_ns() // 1000, 1_000_000)
        if second != self._second:
            self._render_patterns(second)
        line = (self._thinking if is_thinking else self._text) % (fraction, orjson.dumps(text))
        return line if line.isascii() else on_one_line(line)

    def _render_patterns(self, second: int) -> None:
        model = orjson.dumps(self._model).replace(b"%", b"%%")
        head = b'{"model":%b,"created_at":"%b.%%06dZ",' % (model, date_and_time(second).encode())
        self._second, self._text, self._thinking = (
            second,
            head + self._shape.text,
            head + self._shape.thinking,
        )
