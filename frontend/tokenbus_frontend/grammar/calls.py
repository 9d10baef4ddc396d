"""Tool calls, as a part of a grammar."""

from typing import Any

from msgspec.structs import replace

from tokenbus_frontend.grammar.arguments import arguments_tag
from tokenbus_frontend.grammar.loosening import loosened
from tokenbus_frontend.grammar.tags import BLANK, GAP, Tag, one_of, repeated, sequence
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_protocol.formats.call_syntax import CallSyntax
from tokenbus_protocol.formats.writing import HOLE, Writing, lead_of

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_LONGEST_WHITESPACE = 16
_FILLINGS = {"id": "[A-Za-z0-9_-]{1,40}", "index": "[0-9]{1,4}"}


def calls_tag(syntaxes: tuple[CallSyntax, ...], toolset: Toolset) -> Tag:
    """One call or more, and nothing else."""
    forms = [_calls(syntax.writing, toolset) for syntax in syntaxes if syntax.writing]
    if not forms:
        problem = "cannot be enforced, since this model's format has no `write`; see --tool-call-parser"
        raise unsupported("tool_choice", problem)
    return sequence(BLANK, one_of(forms), BLANK)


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
            rest = replace(writing, begin=writing.head.removeprefix(writing.trigger), separator=None)
        forms.setdefault(writing.trigger, []).append(_calls(rest, toolset))
    rules = [[trigger, one_of(tags)] for trigger, tags in forms.items()]
    others = [start for start in call_starts(syntaxes) if not any(trigger in start for trigger in forms)]
    return {"type": "dispatch", "rules": rules, "excludes": others}


def call_starts(syntaxes: tuple[CallSyntax, ...]) -> list[str]:
    """Each text at which the reader begins a marked call, with its outer marker or without."""
    writings = [syntax.writing for syntax in syntaxes if syntax.writing and syntax.writing.trigger]
    starts = (start for writing in writings for start in (writing.trigger, lead_of(writing.inner_head)))
    return list(dict.fromkeys(filter(None, starts)))


def _calls(writing: Writing, toolset: Toolset) -> Tag:
    tools = [tool for tool in toolset.tools if toolset.named in (None, tool.name)]
    if not tools:
        raise invalid("tool_choice", f"names {toolset.named!r}, which is not among the tools")
    call = one_of(_call(writing, tool, toolset) for tool in tools)
    before, after = _loosely(writing.before), _loosely(writing.after)
    if writing.separator is None or toolset.named or not toolset.parallel:
        return sequence(*before, call, *after)
    return sequence(*before, call, repeated(sequence(*_loosely(writing.separator), call)), *after)


def _call(writing: Writing, tool: Tool, toolset: Toolset) -> Tag:
    ends = one_of(_filled(end, tool) for end in writing.ends) if any(writing.ends) else ""
    return sequence(_filled(writing.head, tool), _arguments(writing, tool, toolset), ends)


def _filled(spelling: str, tool: Tool) -> Tag:
    parts: list[Tag | str] = list(HOLE.split(spelling))
    for place, hole in list(enumerate(HOLE.split(spelling)))[1::2]:
        parts[place] = {"type": "regex", "pattern": _FILLINGS[hole]} if hole in _FILLINGS else tool.name
    return sequence(*parts)


def _loosely(spelling: str) -> list[Tag | str]:
    """Whitespace at its edges may be any."""
    solid = spelling.strip()
    return [GAP if spelling[:1].isspace() else "", solid, GAP if solid and spelling[-1].isspace() else ""]


def _arguments(writing: Writing, tool: Tool, toolset: Toolset) -> Tag:
    schema: dict[str, Any] = tool.parameters or _NO_PARAMETERS
    if writing.codec != "json":
        return arguments_tag(loosened(schema), writing)
    if tool.parameters and not (tool.strict and toolset.choice == "required" and "type" in schema):
        schema = loosened(schema)
    return {"type": "json_schema", "json_schema": schema, "max_whitespace_cnt": _LONGEST_WHITESPACE}
