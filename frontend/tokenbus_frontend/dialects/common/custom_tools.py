"""OpenAI's custom tools take free text. The model sees each as a function with one argument."""

import msgspec

from tokenbus_frontend.pipeline.dialect import Json

CUSTOM_ARGUMENT = "input"


def custom_parameters(syntax: str | None, grammar: str | None) -> Json:
    description = "The tool's whole input, as plain text."
    if grammar:
        description += f" It must match this {syntax or 'lark'} grammar:\n{grammar}"
    properties = {CUSTOM_ARGUMENT: {"type": "string", "description": description}}
    return {"type": "object", "properties": properties, "required": [CUSTOM_ARGUMENT]}


def custom_input(arguments: str) -> str:
    """If the model did not keep to the one argument, the tool gets all that it wrote."""
    try:
        parsed = msgspec.json.decode(arguments, type=dict[str, str])
    except msgspec.DecodeError:
        return arguments
    return next(iter(parsed.values())) if len(parsed) == 1 else arguments
