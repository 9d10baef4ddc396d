"""A format that may be a model's, with where it comes from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tokenbus_protocol.formats.template import Purpose, built_in_sources, built_in_templates

Source = dict[str, Any]

OWN = "the model's response_template"
DERIVED = "derived from the chat template"


class Found(NamedTuple):
    source: Source
    # Where it comes from, and how far the chat template bears it out, in words for the operator.
    origin: str
    proof: str = "not proved"


NOTHING = Found({"fields": {}}, "")


def catalogue(purpose: Purpose) -> Iterator[Found]:
    for name in built_in_templates(purpose):
        source = built_in_sources()[name]
        if name not in source.get("tokenbus", {}).get("aliases", ()):
            yield Found(source, f"{name} in the catalogue")
