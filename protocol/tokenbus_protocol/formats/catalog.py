"""Chooses a model's response format: the operator's, else the model's own, else one that surely fits.

A worker chooses, and puts the description on its card. So a frontend needs no catalogue of its own,
except for a worker of an earlier release, whose card has only names.
"""

from collections.abc import Set
from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.template import (
    Purpose,
    ResponseTemplate,
    built_in_sources,
    built_in_template,
    built_in_templates,
    parts_of,
    readable,
)

Source = dict[str, Any]


def response_template_of(card: ModelCard, added_tokens: Set[str]) -> ResponseTemplate:
    return ResponseTemplate.read(describe_format(card, added_tokens))


def describe_format(card: ModelCard, added_tokens: Set[str]) -> Source:
    """Reasoning and calls together. Raises ValueError if the card names a format that is unknown."""
    # Jinja strings may escape their quotes.
    chat_template = "".join(card.chat_templates.values()).replace('\\"', '"')
    reasoning = _chosen(card.reasoning_parser, card.reasoning_template, "reasoning")
    if reasoning is None and card.response_template is not None:
        reasoning = readable(card.response_template)
    calling = _chosen(card.tool_call_parser, card.tool_call_template, "tool-call")
    calling = calling or _detect_calls(chat_template) or _own_calls(card)
    has_channels = ResponseTemplate.read(calling).answer_opening is not None
    reasoning = reasoning or (calling if has_channels else _detect_reasoning(chat_template, added_tokens))
    turn = calling if has_channels and not ResponseTemplate.read(reasoning).answer_opening else reasoning
    fields = parts_of(reasoning, "reasoning") | parts_of(turn, "answer") | parts_of(calling, "tool-call")
    return {key: turn[key] for key in turn if key.startswith("start_anchor")} | {"fields": fields}


def _chosen(name: str | None, source: Source | None, purpose: Purpose) -> Source | None:
    if source is not None:
        return readable(source)
    return built_in_sources()[name] if name and built_in_template(name, purpose) else None


def _own_calls(card: ModelCard) -> Source:
    try:
        return readable(card.response_template or {})
    except ValueError:
        return {"fields": {}}


def _detect_calls(chat_template: str) -> Source | None:
    fitting = []
    for name in built_in_templates("tool-call"):
        extension = built_in_sources()[name]["tokenbus"]
        signs = extension["detect"]
        if name in extension.get("aliases", ()) or any(one in chat_template for one in signs.get("none", ())):
            continue
        if all(sign in chat_template for sign in signs["all"]):
            fitting.append(built_in_sources()[name])
    return fitting[0] if len(fitting) == 1 else None


def _detect_reasoning(chat_template: str, added_tokens: Set[str]) -> Source:
    known = built_in_templates("reasoning")
    fitting = [name for name in known if _fits(known[name], chat_template, added_tokens)]

    def starts_turns_otherwise(name: str) -> bool:
        anchor = known[name].anchor
        return not (anchor and any(literal in chat_template for literal in anchor.literals))

    # Families share markers, so prefer the one whose turns start as this model's do.
    return built_in_sources()[min(fitting, key=starts_turns_otherwise)] if fitting else {"fields": {}}


def _fits(template: ResponseTemplate, chat_template: str, added_tokens: Set[str]) -> bool:
    markers = [one.literals[0] for one in (template.reasoning_opening, template.reasoning_closing) if one]
    if template.answer_opening:
        # A channel's closing marker is one that other families end their turns with.
        return markers[0] in chat_template
    return any(marker in chat_template for marker in markers) or all(m in added_tokens for m in markers)
