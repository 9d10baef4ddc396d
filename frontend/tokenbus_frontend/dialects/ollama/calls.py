"""Ollama has no partial tool calls, so their events are gathered until one is whole."""

import msgspec
import orjson

from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import CallArguments, CallBroken, CallEnd, CallStart, Event, Finish


class CallGatherer:
    def __init__(self, response_id: str) -> None:
        self._response_id = response_id
        self._count = 0
        self._name: str | None = None
        self._arguments: list[str] = []

    def feed(self, event: Event) -> tuple[str, list[Json]]:
        """The text and the whole calls that this event settles. A call that is cut short is text."""
        if isinstance(event, CallStart):
            self._name, self._arguments = event.name, []
        elif isinstance(event, CallArguments):
            self._arguments.append(event.text)
        elif isinstance(event, CallBroken):
            self._name = None
        elif isinstance(event, CallEnd | Finish) and self._name is not None:
            name, arguments, self._name = self._name, "".join(self._arguments), None
            if isinstance(event, CallEnd) and (call := self._whole(name, arguments)):
                return "", [call]
            return f'{{"name": {orjson.dumps(name).decode()}, "arguments": {arguments}', []
        return "", []

    def _whole(self, name: str, arguments: str) -> Json | None:
        try:
            # Put on one line but not parsed, which would round long numbers.
            compact = msgspec.json.format(arguments, indent=-1)
        except (msgspec.DecodeError, RecursionError):
            return None
        index, self._count = self._count, self._count + 1
        function = {"index": index, "name": name, "arguments": orjson.Fragment(compact)}
        return {"id": call_id("call_", self._response_id, 0, index), "function": function}
