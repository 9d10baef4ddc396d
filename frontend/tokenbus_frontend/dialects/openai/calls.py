"""A chat answer's calls, in the form that their tools were offered in."""

from collections.abc import Set

from orjson import dumps

from tokenbus_frontend.dialects.common.custom_tools import custom_input
from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.dialects.common.openai_tools import ToolFields
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import CallArguments, CallBroken, CallStart, Event

_ARGUMENTS_DELTA = b'"tool_calls":[{"index":%d,"function":{"arguments":%b}}]'


class ToolCalls:
    """A custom tool's input is known only when its call is over, so its arguments are held until then."""

    __slots__ = ("_custom_names", "_held", "_response_id")

    finish_reason = "tool_calls"

    def __init__(self, response_id: str, custom_names: Set[str] = frozenset()) -> None:
        self._response_id = response_id
        self._custom_names = custom_names
        # By choice.
        self._held: dict[int, tuple[CallStart, list[str]]] = {}

    def whole(self, calls: list[tuple[CallStart, str]]) -> Json:
        """Members of the message, for these calls and their arguments."""
        return {"tool_calls": [self._call(start, arguments) for start, arguments in calls]}

    def delta(self, event: Event) -> bytes:
        """Members of the delta, if any, for an event that is neither text nor reasoning."""
        if isinstance(event, CallStart):
            return self._open(event)
        if isinstance(event, CallArguments):
            if event.choice not in self._held:
                return _ARGUMENTS_DELTA % (event.index, dumps(event.text))
            self._held[event.choice][1].append(event.text)
        elif (held := self._held.pop(event.choice, None)) and not isinstance(event, CallBroken):
            return self._close(held[0], "".join(held[1]))
        return b""

    def _open(self, start: CallStart) -> bytes:
        if start.name in self._custom_names:
            self._held[start.choice] = start, []
        # Only here, since clients join all the ids and names that they get for one index.
        return b'"tool_calls":' + dumps([{"index": start.index, **self._call(start, "")}])

    def _close(self, start: CallStart, arguments: str) -> bytes:
        return b'"tool_calls":' + dumps(
            [{"index": start.index, "custom": {"input": custom_input(arguments)}}]
        )

    def _call(self, start: CallStart, arguments: str) -> Json:
        id = call_id("call_", self._response_id, start.choice, start.index)
        if start.name in self._custom_names:
            return {
                "id": id,
                "type": "custom",
                "custom": {"name": start.name, "input": custom_input(arguments)},
            }
        return {"id": id, "type": "function", "function": {"name": start.name, "arguments": arguments}}


class FunctionCall(ToolCalls):
    """The older form has no index, so a call that broke would be joined to the next. Each is sent whole."""

    __slots__ = ()

    finish_reason = "function_call"

    def whole(self, calls: list[tuple[CallStart, str]]) -> Json:
        [(start, arguments)] = calls
        return {"function_call": {"name": start.name, "arguments": arguments}}

    def _open(self, start: CallStart) -> bytes:
        self._held[start.choice] = start, []
        return b""

    def _close(self, start: CallStart, arguments: str) -> bytes:
        return dumps(self.whole([(start, arguments)]))[1:-1]


def calls_for(fields: ToolFields, response_id: str) -> ToolCalls | None:
    """None for functions in `tools`, as most requests have."""
    if fields.functions:
        return FunctionCall(response_id)
    names = fields.tools and {
        each.custom.name for each in fields.tools if each.type == "custom" and each.custom
    }
    return ToolCalls(response_id, names) if names else None
