"""What a choice of format means for a model's card, and in words for its operator."""

from typing import Any

from msgspec.structs import replace

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.catalog import Choice
from tokenbus_protocol.formats.template import ResponseTemplate, parts_of

_FIRST_WRITING_KEYS = {"begin", "end", "separator", "before", "after", "trigger"}


def with_format(card: ModelCard, choice: Choice) -> ModelCard:
    """The first release's frontends read the two older fields, and refuse a card with more than they know."""
    older = choice.description(is_spelled=False)
    for name, spec in parts_of(older, "tool-call").items():
        if not _is_of_first_release(spec):
            del older["fields"][name]
    return replace(
        card, response_format=choice.description(), reasoning_template=older, tool_call_template=older
    )


def _is_of_first_release(spec: dict[str, Any]) -> bool:
    writing = spec.get("tokenbus", {}).get("write") or {"begin": "NAME"}
    arguments = spec.get("content_args", {})
    is_lax = arguments.get("unquoted_keys") or arguments.get("string_delims")
    return (
        "write" not in spec
        and not is_lax
        and writing.keys() <= _FIRST_WRITING_KEYS
        and "NAME" in writing["begin"]
    )


def describe_reasoning(choice: Choice) -> str:
    template, found = ResponseTemplate.read(choice.description()), choice.reasoning
    markers = filter(None, (template.reasoning_opening, template.reasoning_closing))
    spelled = " to ".join(
        repr(marker.literals[0] if marker.literals else marker.pattern) for marker in markers
    )
    return f"{spelled} ({found.origin}; {found.proof})" if spelled else "none found, so all output is answer"


def describe_calls(choice: Choice) -> str:
    if not parts_of(choice.calls.source, "tool-call"):
        return "no format fits, so requests with tools are refused; see --tool-call-parser"
    return f"{choice.calls.origin}; {choice.calls.proof}"
