"""Tool calls, as a part of a grammar."""

from typing import Any

from msgspec.structs import replace

from tokenbus_frontend.grammar.loosening import loosened
from tokenbus_frontend.grammar.tags import Tag, one_of, repeated, sequence
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_protocol.formats.call_syntax import CallSyntax, Writing

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_LONGEST_WHITESPACE = 16


def calls_tag(syntaxes: tuple[CallSyntax, ...], toolset: Toolset) -> Tag:
    """One call or more, and nothing else."""
    forms = [_calls(syntax, syntax.writing, toolset) for syntax in syntaxes if syntax.writing]
    if not forms:
        problem = "cannot be enforced, since this model's format has no `write`; see --tool-call-parser"
        raise unsupported("tool_choice", problem)
    return one_of(forms)


def text_and_calls_tag(syntaxes: tuple[CallSyntax, ...], toolset: Toolset) -> Tag | None:
    """Free text, in which a call is well formed once begun. None if no marker shows that one has."""
    forms: dict[str, list[Tag]] = {}
    for syntax in syntaxes:
        writing = syntax.writing
        if writing is None or not writing.trigger:
            return None
        if writing.before:
            rest = replace(writing, before=writing.before.removeprefix(writing.trigger))
        else:
            rest = replace(writing, begin=writing.begin.removeprefix(writing.trigger), separator=None)
        forms.setdefault(writing.trigger, []).append(_calls(syntax, rest, toolset))
    return {"type": "dispatch", "rules": [[trigger, one_of(tags)] for trigger, tags in forms.items()]}


def _calls(syntax: CallSyntax, writing: Writing, toolset: Toolset) -> Tag:
    tools = [tool for tool in toolset.tools if toolset.named in (None, tool.name)]
    if not tools:
        raise invalid("tool_choice", f"names {toolset.named!r}, which is not among the tools")
    starts = [
        sequence(writing.begin.replace("NAME", tool.name), _arguments(syntax, tool, toolset))
        for tool in tools
    ]
    ends = [writing.end] if isinstance(writing.end, str) else writing.end
    call = sequence(one_of(starts), one_of(ends) if any(ends) else "")
    if writing.separator is None or toolset.named or not toolset.parallel:
        return sequence(writing.before, call, writing.after)
    return sequence(writing.before, call, repeated(sequence(writing.separator, call)), writing.after)


def _arguments(syntax: CallSyntax, tool: Tool, toolset: Toolset) -> Tag:
    schema: dict[str, Any]
    if not tool.parameters:
        schema = _NO_PARAMETERS
    elif tool.strict and toolset.choice == "required" and "type" in tool.parameters:
        schema = tool.parameters
    else:
        schema = loosened(tool.parameters)
    return {
        "type": "json_schema",
        "json_schema": schema,
        "style": "qwen_xml" if syntax.tag_patterns else "json",
        "max_whitespace_cnt": _LONGEST_WHITESPACE,
    }
