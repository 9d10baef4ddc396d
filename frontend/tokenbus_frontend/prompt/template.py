"""A chat template, rendered as transformers' `apply_chat_template` renders it."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import nodes

from tokenbus_frontend.prompt.guard import unsigned
from tokenbus_frontend.prompt.metering import joined, meter_template
from tokenbus_frontend.prompt.signing import sign_literals
from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.formats.sandbox import Sandbox

TemplateMessage = dict[str, Any]

# Fields of the request, and arguments of `apply_chat_template` that a client may take for variables.
_RESERVED = {"messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"}
_CUT = f"CUT{secrets.randbits(96)}"
_LONGEST_REASON = 500


class ChatTemplate:
    def __init__(
        self,
        source: str,
        special_tokens: Mapping[str, str],
        sign: Callable[[str], str] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        """`defaults` are the operator's variables, whose special tokens count as the template's own."""
        defaults = defaults or {}
        sandbox = Sandbox()
        tree = sandbox.parse(source)
        self.words = {node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)}
        if sign:
            sign_literals(tree, sandbox, sign)
            special_tokens = {name: sign(spelling) for name, spelling in special_tokens.items()}
            defaults = {name: sign(text) if type(text) is str else text for name, text in defaults.items()}
        meter_template(tree, sandbox)
        self._template = sandbox.from_string(tree)
        self._reserved = frozenset({*_RESERVED, *sandbox.globals, *special_tokens})
        self._variables = {**sandbox.globals, **special_tokens, "documents": None, **defaults}
        # They are among our variables, and each render would otherwise walk their ChainMap.
        self._template.globals = {}

    def render(
        self,
        messages: list[TemplateMessage],
        *,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        tools: list[dict[str, Any]] | None = None,
        thinking: Mapping[str, Any] | None = None,
        template_kwargs: Mapping[str, Any] | None = None,
    ) -> str:
        variables: dict[str, Any] = {
            **self._variables,
            **(thinking or {}),
            "messages": _with_cut(messages) if continue_final_message else messages,
            "tools": tools,
            "add_generation_prompt": add_generation_prompt and not continue_final_message,
        }
        if template_kwargs:
            if reserved := self._reserved.intersection(template_kwargs):
                raise invalid("chat_template_kwargs", f"may not set `{min(reserved)}`")
            variables.update(template_kwargs)
        try:
            context = self._template.new_context(variables, shared=True)
            rendered = joined(self._template.root_render_func(context))
        except Exception as error:  # A template is a program: it can fail in any way on unexpected data.
            reason = unsigned(str(error))[:_LONGEST_REASON].encode(errors="replace").decode()
            extras = {"tools": tools, "thinking options": thinking, "`chat_template_kwargs`": template_kwargs}
            names = " and ".join(name for name, value in extras.items() if value)
            given = names and f" with these {names}"
            problem = f"was refused by the model's chat template{given}: {reason or type(error).__name__}"
            raise invalid("messages", problem) from None
        return _up_to_cut(rendered) if continue_final_message else rendered


def _with_cut(messages: list[TemplateMessage]) -> list[TemplateMessage]:
    """Tag the end of the final text. The space after the tag shows whether the template trims."""
    content = messages[-1]["content"]
    if isinstance(content, str):
        content = f"{content}{_CUT} "
    elif "text" in content[-1]:
        content = [*content[:-1], {"type": "text", "text": f"{content[-1]['text']}{_CUT} "}]
    else:
        content = [*content, {"type": "text", "text": f"{_CUT} "}]
    return [*messages[:-1], {**messages[-1], "content": content}]


def _up_to_cut(rendered: str) -> str:
    kept, cut, rest = rendered.rpartition(_CUT)
    if not cut:
        raise invalid("messages", "cannot be continued: the model's chat template drops the final message")
    kept = kept.replace(_CUT + " ", "").replace(_CUT, "")
    return kept if rest.startswith(" ") else kept.rstrip()
