"""Learns what a template needs by rendering sample conversations, since its source could say it any way."""

import re
from itertools import combinations

from msgspec.structs import replace

from tokenbus_frontend.prompt.calls import named_id
from tokenbus_frontend.prompt.messages import normalise
from tokenbus_frontend.prompt.needs import TemplateNeeds
from tokenbus_frontend.prompt.template import ChatTemplate
from tokenbus_frontend.prompt.variables import TemplateTool, template_tools
from tokenbus_frontend.request import Message, Tool, ToolCall, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.job import Media

_RULE = "sample rule"
_THOUGHT = "sample thought"
_SYSTEM = Message("system", [_RULE])
_USER = Message("user", ["sample question"])
_ASSISTANT = Message("assistant", ["sample answer"])
_FOLLOW_UP = Message("user", ["sample follow-up"])
_CALL = Message("assistant", tool_calls=[ToolCall(None, "sample_tool", {"sample_key": 1})])
_RESULT = Message("tool", ["sample result"])
_IMAGE = Media("image", b"")
_LATER_SYSTEM = Message("system", ["sample reminder"])

_CHAT = [_USER, _ASSISTANT, _FOLLOW_UP]
_TOOL_USE = [_USER, _CALL, _RESULT]
_LONG_CALL_ID = [
    _USER,
    replace(_CALL, tool_calls=[replace(_CALL.tool_calls[0], id="call_0123456789")]),
    _RESULT,
]

_SCHEMA = {
    "type": "object",
    "properties": {"sample_key": {"type": "integer", "description": "sample meaning"}},
    "required": ["sample_key"],
}
_TOOLS = template_tools(Toolset([Tool("sample_tool", "sample purpose", _SCHEMA)]))


def probe_needs(template: ChatTemplate, content_format: str = "auto") -> TemplateNeeds:
    needs = TemplateNeeds(knows_developer="developer" in template.words)
    if content_format == "openai":
        # Even so, vLLM gives a tool's result as a string, which is what most templates expect.
        needs = replace(needs, list_content_roles=frozenset({"system", "user", "assistant"}))
    elif content_format != "string":
        needs = _with_list_content(template, needs, _CHAT, ("user", "assistant"))
        needs = _with_list_content(template, needs, [_SYSTEM, _USER], ("system",))
    as_text = replace(needs, arguments_as_text=True)
    with_call = [_USER, _CALL]
    if _render(template, needs, with_call) is None and _render(template, as_text, with_call) is not None:
        needs = as_text
    if content_format != "string":
        needs = _with_list_content(template, needs, _TOOL_USE, ("tool",))
    if "system" in needs.list_content_roles:
        needs = replace(needs, list_content_roles=needs.list_content_roles | {"developer"})

    first_system = _render(template, needs, [_SYSTEM, _USER])
    with_tools = _render_with(template, needs, [_USER], _TOOLS)
    takes_calls = _render(template, needs, _TOOL_USE) is not None
    later = [_USER, _ASSISTANT, _LATER_SYSTEM, _FOLLOW_UP]
    needs = replace(
        needs,
        drops_first_system=first_system is not None and _RULE not in first_system,
        takes_later_system=_shows(template, needs, later) and _shows(template, needs, [_SYSTEM, *later]),
        drops_tools=with_tools is not None and "sample_tool" not in with_tools,
        short_call_ids=takes_calls and _render(template, needs, _LONG_CALL_ID) is None,
    )
    if content_format != "string":
        needs = _with_reasoning_as_part(template, needs)
    return _with_refusals(template, _with_call_habits(template, needs) if takes_calls else needs)


def _with_refusals(template: ChatTemplate, needs: TemplateNeeds) -> TemplateNeeds:
    def loses(*messages: Message) -> bool:
        return not _shows(template, needs, list(messages))

    def with_arguments(arguments: str) -> str:
        call = replace(_CALL, tool_calls=[ToolCall(None, "sample_tool", arguments)])
        return _render(template, needs, [_USER, call]) or ""

    if loses(*_CHAT):
        # It shows only the last turn, say. No repair would help.
        return needs
    whole, cut = with_arguments('{"key": "sample_value"}'), with_arguments('{"key": "sample_value')
    drops_calls = whole in ("", _render(template, needs, [_USER, Message("assistant")]))
    needs = replace(needs, drops_results=loses(*_TOOL_USE), drops_calls=drops_calls)
    return replace(
        needs,
        refuses_cut_arguments=not cut or whole.count("sample_value") > cut.count("sample_value"),
        refuses_unanswered_calls=loses(_USER, _CALL, _FOLLOW_UP),
        refuses_stray_results=loses(_USER, _ASSISTANT, _RESULT) or loses(_USER, _RESULT),
        refuses_repeated_roles=loses(_USER, _FOLLOW_UP) or loses(_USER, _ASSISTANT, _ASSISTANT, _FOLLOW_UP),
        refuses_user_after_result=loses(*_TOOL_USE, _FOLLOW_UP),
        refuses_other_openings=loses(_ASSISTANT, _USER),
        refuses_empty_turns=loses(_USER, Message("assistant"), _FOLLOW_UP),
    )


def _with_reasoning_as_part(template: ChatTemplate, needs: TemplateNeeds) -> TemplateNeeds:
    """Many templates keep reasoning only since the last question, so the samples end before another."""
    samples = [
        [_USER, replace(_ASSISTANT, reasoning=_THOUGHT)],
        [_USER, replace(_CALL, reasoning=_THOUGHT), _RESULT],
    ]

    def shows_thought(candidate: TemplateNeeds) -> bool:
        texts = [_render(template, candidate, sample) or "" for sample in samples]
        # With its key, it is a list of parts printed whole.
        return any(_THOUGHT in text and not re.search("thinking['\"]: ", text) for text in texts)

    as_part = replace(needs, reasoning_as_part=True)
    return as_part if not shows_thought(needs) and shows_thought(as_part) else needs


def _with_call_habits(template: ChatTemplate, needs: TemplateNeeds) -> TemplateNeeds:
    # They are not among the tools, so only a call or its result can show these names.
    first, second = ToolCall("sampleid1", "first_tool", {}), ToolCall("sampleid2", "second_tool", {})

    def rendered(*turns: Message) -> str | None:
        return _render(template, needs, [_USER, *turns])

    def shows(call: ToolCall, text: str | None) -> bool:
        return text is not None and (call.name in text or str(call.id) in text)

    calling = replace(_CALL, tool_calls=[first])
    one = rendered(calling) or ""
    together = rendered(replace(_CALL, tool_calls=[first, second]))
    in_turn = rendered(calling, _RESULT, replace(_CALL, tool_calls=[second])) or ""
    talking = replace(calling, parts=_ASSISTANT.parts)
    hides_name = shows(first, one) and first.name not in one and not needs.short_call_ids
    if named_id(second.name, 0) in in_turn:
        # The template numbers the calls itself, and their results must say the same.
        needs = replace(needs, named_call_ids="turn")
    elif named_id(second.name, 1) in in_turn or hides_name:
        # Or it shows no name, so that the id has to carry it.
        needs = replace(needs, named_call_ids="conversation")
    twins = replace(_CALL, tool_calls=[first, replace(first, id=second.id)])
    results = [replace(_RESULT, tool_call_id=call.id) for call in (first, second)]
    as_sent = replace(needs, shows_result_ids=True)
    orders = {_render(template, as_sent, [_USER, twins, *each]) for each in (results, results[::-1])}
    return replace(
        needs,
        shows_result_ids=len(orders) == 2,
        one_call_a_turn=shows(second, in_turn) and not shows(second, together),
        one_text_before_calls=rendered(talking) is not None
        and rendered(replace(talking, reasoning=_THOUGHT)) is None,
    )


def probe_images(
    template: ChatTemplate, needs: TemplateNeeds, spellings: list[str]
) -> tuple[frozenset[str], list[str]]:
    """The roles whose images the template shows, and those of `spellings` that it writes for an image."""
    samples = {
        "user": ([], _USER, []),
        "system": ([], _SYSTEM, [_USER]),
        "developer": ([], Message("developer", _SYSTEM.parts), [_USER]),
        "assistant": ([_USER], _ASSISTANT, [_FOLLOW_UP]),
        "tool": ([_USER, _CALL], _RESULT, []),
    }
    as_parts = replace(needs, image_roles=frozenset(samples))
    written: dict[str, list[str]] = {}
    for role, (before, message, after) in samples.items():
        one, two = (
            _render(template, as_parts, [*before, replace(message, parts=parts), *after]) or ""
            for parts in ([_IMAGE, *message.parts], [_IMAGE, _IMAGE, *message.parts])
        )
        added = [each for each in spellings if two.count(each) > one.count(each) > 0]
        written[role] = sorted(added, key=one.index)
    roles = frozenset(role for role, added in written.items() if added and added == written["user"])
    return roles, written["user"]


def render_samples(template: ChatTemplate, needs: TemplateNeeds) -> str:
    """The template's output for every usual role."""
    samples = [_CHAT, [_SYSTEM, _USER], [Message("developer", _SYSTEM.parts), _USER], _TOOL_USE]
    return "\n".join(
        _render_with(template, needs, sample, tools) or "" for sample in samples for tools in (None, _TOOLS)
    )


def _with_list_content(
    template: ChatTemplate, needs: TemplateNeeds, sample: list[Message], roles: tuple[str, ...]
) -> TemplateNeeds:
    """Give lists to as few of `roles` as will make the template show their text."""
    for count in range(len(roles) + 1):
        for chosen in combinations(roles, count):
            candidate = replace(needs, list_content_roles=needs.list_content_roles.union(chosen))
            if _shows(template, candidate, sample):
                return candidate
    return needs


def _shows(template: ChatTemplate, needs: TemplateNeeds, messages: list[Message]) -> bool:
    rendered = _render(template, needs, messages)
    if rendered is None or "'text': " in rendered:  # A list of parts, printed whole.
        return False
    return all(part in rendered for message in messages for part in message.parts if isinstance(part, str))


def _render(template: ChatTemplate, needs: TemplateNeeds, messages: list[Message]) -> str | None:
    """A template that is only for tool use may fail without tools."""
    rendered = _render_with(template, needs, messages, None)
    return _render_with(template, needs, messages, _TOOLS) if rendered is None else rendered


def _render_with(
    template: ChatTemplate, needs: TemplateNeeds, messages: list[Message], tools: list[TemplateTool] | None
) -> str | None:
    try:
        return template.render(normalise(messages, needs), tools=tools)
    except ApiError:
        return None
