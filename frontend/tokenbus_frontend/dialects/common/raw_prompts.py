"""A field that holds a text, token ids, or a list of either."""

from typing import cast

from tokenbus_frontend.request import PromptSource
from tokenbus_frontend.request.errors import invalid


def raw_prompts(prompt: str | list[int | str | list[int]], field: str) -> list[PromptSource]:
    if isinstance(prompt, str):
        return [prompt]
    kinds = set(map(type, prompt))
    if int not in kinds:
        return cast(list[PromptSource], prompt)
    if len(kinds) > 1:
        raise invalid(field, "must be a string, a list of token ids, or a list of either")
    return [cast(list[int], prompt)]
