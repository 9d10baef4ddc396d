"""A conversation's tools and thinking controls, as chat templates read them."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tokenbus_frontend.request import Conversation, Tool, Toolset

TemplateTool = dict[str, Any]

# Qwen and GLM read the first, DeepSeek and Granite the second.
_THINKING_SWITCHES = ("enable_thinking", "thinking")
# As in vLLM, these values leave a variable to the operator's default.
_UNSET = (None, "auto")


def template_tools(toolset: Toolset | None) -> list[TemplateTool] | None:
    """Templates take `tools is not none` to mean that there are some."""
    return [_function(tool) for tool in toolset.tools] if toolset and toolset.tools else None


def _function(tool: Tool) -> TemplateTool:
    """Every key is there, because templates read them unchecked and dialects differ in what is optional."""
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def over_defaults(conversation: Conversation, defaults: Mapping[str, Any]) -> Conversation:
    """The conversation with just those variables that are to replace the operator's."""
    given = conversation.template_kwargs
    own = {name: value for name, value in given.items() if name not in defaults or value not in _UNSET}
    # A client's switch must not be outvoted by a default under the other name.
    switches = [own[name] for name in _THINKING_SWITCHES if own.get(name) not in _UNSET]
    followers = {name: switches[0] for name in _THINKING_SWITCHES if switches and name in defaults}
    return replace(conversation, template_kwargs=followers | own)


def thinking_variables(conversation: Conversation) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    thinking = conversation.thinking
    if (effort := conversation.reasoning_effort) is not None:
        variables["reasoning_effort"] = effort
        if thinking is None:
            thinking = effort != "none"
    if thinking is not None:
        # A template may read both names, so a client that sets one decides the other too.
        explicit = conversation.template_kwargs
        switch = next((explicit[name] for name in _THINKING_SWITCHES if name in explicit), thinking)
        variables.update(dict.fromkeys(_THINKING_SWITCHES, switch))
    return variables
