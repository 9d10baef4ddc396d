"""Puts tool results where a template looks for them: right after their calls' turn, and in order."""

from collections import defaultdict, deque

from msgspec.structs import replace

from tokenbus_frontend.prompt.calls import shown_arguments
from tokenbus_frontend.prompt.needs import TemplateNeeds
from tokenbus_frontend.request import Message, ToolCall

_NO_RESULT = "[This call has no result.]"


def paired(messages: list[Message], needs: TemplateNeeds, repairs: set[str]) -> list[Message]:
    ordered = messages if _is_in_order(messages) else _put_in_order(messages, needs, repairs)
    if needs.drops_calls or needs.drops_results:
        return [_in_words(message, needs, repairs) for message in ordered]
    return ordered


def _is_in_order(messages: list[Message]) -> bool:
    """As nearly every history is: each turn's results follow it at once, and there are no others."""
    awaited: list[ToolCall] = []
    for message in messages:
        if awaited:
            call_id = awaited.pop().id
            if message.role != "tool" or not call_id or call_id != message.tool_call_id or message.tool_calls:
                return False
        elif message.role == "tool":
            return False
        elif message.tool_calls:
            if message.role != "assistant":
                return False
            awaited = message.tool_calls[::-1]
    return not awaited


def _put_in_order(messages: list[Message], needs: TemplateNeeds, repairs: set[str]) -> list[Message]:
    # Each is an assistant's turn, or the conversation's start, and all that follows until the next.
    rounds: list[tuple[list[Message], list[Message]]] = [([], [])]
    for message in messages:
        speaking, following = rounds[-1]
        if message.role != "assistant":
            following.append(message)
        elif speaking and speaking[0].tool_calls and not following:
            speaking.append(message)
        else:
            rounds.append(([message], []))
    ordered = []
    for speaking, following in rounds:
        if len(speaking) > 1:
            repairs.add("turn_order")
            speaking = [_as_one(speaking)]
        calls = speaking[0].tool_calls if speaking else []
        ordered += speaking + _after(calls, following, needs, repairs)
    return ordered


def _as_one(turns: list[Message]) -> Message:
    return replace(
        turns[0],
        parts=[part for turn in turns for part in turn.parts],
        reasoning="\n".join(turn.reasoning for turn in turns if turn.reasoning) or None,
        tool_calls=[call for turn in turns for call in turn.tool_calls],
    )


def _after(
    calls: list[ToolCall], following: list[Message], needs: TemplateNeeds, repairs: set[str]
) -> list[Message]:
    results, others = _matched(calls, following)
    # A gap could give a call its neighbour's result.
    if results or (following and needs.refuses_unanswered_calls):
        for place, call in enumerate(calls):
            if place not in results:
                results[place] = Message("tool", [_NO_RESULT], tool_call_id=call.id, name=call.name)
        others[:0] = [results[place] for place in (results if needs.shows_result_ids else sorted(results))]
    if needs.refuses_stray_results:
        start = len(results)
        others[start:] = [_told_by_user(each) if each.role == "tool" else each for each in others[start:]]
    if len(others) != len(following) or any(a is not b for a, b in zip(others, following, strict=True)):
        repairs.add("tool_results")
    return others


def _matched(calls: list[ToolCall], following: list[Message]) -> tuple[dict[int, Message], list[Message]]:
    """The results by their call's place, and the other messages. With no id, a name or the order tells."""
    places: defaultdict[tuple[str, str | None], deque[int]] = defaultdict(deque)
    for place, call in enumerate(calls):
        for key in (("id", call.id or None), ("name", call.name), ("name", None)):
            places[key].append(place)
    results: dict[int, Message] = {}

    def takes(message: Message, key: tuple[str, str | None]) -> bool:
        waiting = places[key]
        while waiting and waiting[0] in results:
            waiting.popleft()
        if waiting:
            results[waiting[0]] = message
        return bool(waiting)

    def is_result(message: Message) -> bool:
        if message.tool_call_id:
            return takes(message, ("id", message.tool_call_id)) or takes(message, ("id", None))
        return takes(message, ("name", message.name or None))

    return results, [each for each in following if each.role != "tool" or not is_result(each)]


def _in_words(message: Message, needs: TemplateNeeds, repairs: set[str]) -> Message:
    if message.tool_calls and needs.drops_calls:
        repairs.add("tool_turns")
        return replace(message, parts=[*message.parts, *map(_told, message.tool_calls)], tool_calls=[])
    if message.role == "tool" and needs.drops_results:
        repairs.add("tool_turns")
        return _told_by_user(message)
    return message


def _told(call: ToolCall) -> str:
    return f"[Called the tool {call.name} with {shown_arguments(call.arguments, as_text=True)}]"


def _told_by_user(result: Message) -> Message:
    return Message("user", ["[Result of a tool call:]", *result.parts])
