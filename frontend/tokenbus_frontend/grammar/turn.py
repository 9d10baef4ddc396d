"""The grammar of a whole turn: free reasoning, then the calls or the answer that the request demands."""

import orjson

from tokenbus_frontend.grammar.answers import answer_tag
from tokenbus_frontend.grammar.calls import call_starts, calls_tag, text_and_calls_tag
from tokenbus_frontend.grammar.tags import (
    BLANK,
    Tag,
    anything_until,
    one_of,
    optional,
    sequence,
    written_size,
)
from tokenbus_frontend.output.decoder import active_toolset
from tokenbus_frontend.output.opening import first_region, may_open_reasoning, prefill_of
from tokenbus_frontend.output.piece import Role
from tokenbus_frontend.request import Conversation, Toolset
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.request.meter import spend
from tokenbus_protocol.formats.marker import Marker
from tokenbus_protocol.formats.reading.regions import Region, ResponseFormat
from tokenbus_protocol.formats.template import ResponseTemplate
from tokenbus_protocol.job import Grammar

MAX_TURN_GRAMMAR_BYTES = 32 * 2**20


def turn_grammar(
    response_format: ResponseFormat, conversation: Conversation, prompt: str, grammar: Grammar | None
) -> Grammar | None:
    """`grammar` is the request's own, which is for the answer alone."""
    template, toolset = response_format.template, active_toolset(conversation)
    if toolset and toolset.is_from_history and not template.calls:
        toolset = None
    if toolset is None and grammar is None:
        return None
    if toolset and not template.calls:
        problem = (
            "cannot be used: this model's tool-call format is unknown. Give its worker --tool-call-parser"
        )
        raise unsupported("tools", problem)
    region, _ = first_region(response_format, prompt, prefill_of(conversation))
    # In a format of channels, the prompt may already be inside the answer's.
    needs_channel = bool(template.answer_opening) and (
        region.role is Role.REASONING or bool(region.otherwise)
    )
    body = _body(template, toolset, grammar, needs_channel)
    if body is None:
        return None
    reasoning = _reasoning(response_format, region, prompt, bool(toolset))
    # Only a grammar of its own can forbid whitespace, which is worth more than reasoning that is optional.
    skips_reasoning = grammar and grammar.disable_any_whitespace and region.role is not Role.REASONING
    if not (toolset or needs_channel) and (reasoning is None or skips_reasoning):
        return grammar
    source = _written(sequence(reasoning or "", body), "tools" if toolset else "grammar")
    # The engine decides what it makes of a whitespace pattern.
    return Grammar(
        "structural_tag", source, whitespace_pattern=grammar.whitespace_pattern if grammar else None
    )


def _written(tag: Tag, field: str) -> str:
    try:
        if (size := written_size(tag, {})) > MAX_TURN_GRAMMAR_BYTES:
            raise invalid(field, f"would make a grammar of over {MAX_TURN_GRAMMAR_BYTES} bytes")
        spend(2 * size)
        return orjson.dumps({"type": "structural_tag", "format": tag}).decode()
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise invalid(field, f"has a schema that is unusable: {error}") from None


def _body(
    template: ResponseTemplate, toolset: Toolset | None, grammar: Grammar | None, needs_channel: bool
) -> Tag | None:
    if toolset and toolset.choice == "required":
        return calls_tag(template.calls, toolset)
    if grammar is None:
        is_strict = toolset and any(tool.strict for tool in toolset.tools)
        return text_and_calls_tag(template.calls, toolset) if toolset and is_strict else None
    answer = answer_tag(grammar)
    if needs_channel and template.answer_opening:
        closing = optional(one_of(_literals(template.answer_closing))) if template.answer_closing else ""
        answer = sequence(_literals(template.answer_opening)[0], answer, closing)
    return one_of([calls_tag(template.calls, toolset), answer]) if toolset else answer


def _reasoning(response_format: ResponseFormat, region: Region, prompt: str, has_tools: bool) -> Tag | None:
    template = response_format.template
    is_open = region.role is Role.REASONING
    if not (is_open or (region is response_format.start and may_open_reasoning(response_format, prompt))):
        return None
    # Each channel is a message of its own, with a new header.
    after = _literals(template.anchor)[0] if template.answer_opening and template.anchor else BLANK
    # A call would end the reasoning, and so escape the grammar.
    starts = call_starts(template.calls) if has_tools else []
    rest = sequence(anything_until(_literals(template.reasoning_closing), starts), after)
    return rest if is_open else optional(sequence(BLANK, one_of(_literals(template.reasoning_opening)), rest))


def _literals(marker: Marker | None) -> tuple[str, ...]:
    if marker is None or not marker.literals:
        problem = "cannot be enforced: this model's format has a pattern where a grammar needs a plain marker"
        raise unsupported("grammar", problem)
    return marker.literals
