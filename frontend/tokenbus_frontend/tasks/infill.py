"""Prompts for the text between a prefix and a suffix, which code models are trained to fill in."""

import sys

from tokenbus_frontend.request import PromptSource
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.meter import spend

# The tokens before the prefix, before the suffix, and before the middle.
_MARKERS = (
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),
    ("<\uff5cfim▁begin\uff5c>", "<\uff5cfim▁hole\uff5c>", "<\uff5cfim▁end\uff5c>"),
)


def infill_markers(added_tokens: frozenset[str]) -> tuple[str, str, str] | None:
    return next((markers for markers in _MARKERS if added_tokens.issuperset(markers)), None)


def infill_prompt(prefix: PromptSource, suffix: str, added_tokens: frozenset[str]) -> str:
    if (markers := infill_markers(added_tokens)) is None:
        problem = "cannot be used: this model has no known tokens for filling in the middle"
        raise invalid("suffix", problem, code="unsupported_by_model")
    if not isinstance(prefix, str):
        raise invalid("suffix", "needs a prompt of text")
    spend(sys.getsizeof(prefix) + sys.getsizeof(suffix))
    return f"{markers[0]}{prefix}{markers[1]}{suffix}{markers[2]}"
