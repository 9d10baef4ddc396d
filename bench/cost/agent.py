"""A coding agent's turns: about 100 KB each, with 20 tools, and 99% the same as the turn before."""

import json
import random
from pathlib import Path
from typing import Any

import jinja2

from bench.cost.agent_tools import TOOLS
from bench.cost.prompts import Ask, Message, Prompts, chat
from tests.support.tool_model import TEMPLATE

CONTEXT_TOKENS = 131_072
_FIRST_BYTES = 90_000
_SYSTEM_TOKENS = 2500
# Frontends may write a tool's JSON differently. This is less than a turn, so a lost one shows.
_TOLERANCE = 0.005


def copy_with_tools(model: Path, folder: Path) -> Path:
    """The model with a template that shows tools and a long context, in a form that every frontend reads."""
    changes = {
        "config.json": {"max_position_embeddings": CONTEXT_TOKENS},
        "tokenizer_config.json": {"model_max_length": CONTEXT_TOKENS, "chat_template": TEMPLATE},
    }
    folder.mkdir()
    for file in model.iterdir():
        if file.name in changes:
            (folder / file.name).write_text(json.dumps(json.loads(file.read_text()) | changes[file.name]))
        else:
            (folder / file.name).symlink_to(file.resolve())
    return folder


class Agent:
    """Its sessions share their tools and system message, and nothing else."""

    def __init__(self, prompts: Prompts, seed: int = 1) -> None:
        self._prompts = prompts
        self._chance = random.Random(seed)
        environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
        environment.filters["tojson"] = json.dumps
        self._template = environment.from_string(TEMPLATE)
        self._tools = [self._tool(name, parameters) for name, parameters in TOOLS.items()]
        self._system = {"role": "system", "content": "You are a coding agent." + prompts.text(_SYSTEM_TOKENS)}

    def session(self, turns: int) -> list[Ask]:
        """Each request repeats the one before it, and adds a tool call and its result."""
        messages: list[Message] = [self._system, {"role": "user", "content": "So" + self._prompts.text(100)}]
        while len(json.dumps([messages, self._tools])) < _FIRST_BYTES:
            messages += self._step(lines=self._chance.randint(2, 40))
        tokens, asks = self._count(messages, tools=self._tools, add_generation_prompt=True), []
        for _ in range(turns):
            asks.append(Ask(chat(messages, 1, tools=self._tools), tokens, 1, _TOLERANCE))
            step = self._step(lines=8)
            messages, tokens = messages + step, tokens + self._count(step)
        return asks

    def _tool(self, name: str, parameters: dict[str, dict[str, Any]]) -> dict[str, Any]:
        text = self._prompts.text
        described = {key: schema | {"description": f"The{text(14)}."} for key, schema in parameters.items()}
        schema = {"type": "object", "properties": described, "required": list(parameters)[:1]}
        function = {"name": name, "description": f"Use{text(90)}.", "parameters": schema}
        return {"type": "function", "function": function}

    def _step(self, lines: int) -> list[Message]:
        text, call_id = self._prompts.text, f"call_{self._chance.getrandbits(96):024x}"
        name = self._chance.choice(["read_file", "grep", "run_command"])
        function = {"name": name, "arguments": json.dumps({next(iter(TOOLS[name])): text(8).strip()})}
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": f"Now{text(20)}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": "\n".join(map(self._code, range(lines)))},
        ]

    def _code(self, number: int) -> str:
        """A numbered line, with the quotes and tabs that JSON must escape."""
        name, function = ("_".join(self._prompts.text(3).split()) for _ in range(2))
        indent = "    " * self._chance.randint(0, 3)
        return f'{number + 1}\t{indent}{name} = {function}("{self._prompts.text(5).strip()}")'

    def _count(self, messages: list[Message], **variables: object) -> int:
        """Special tokens part the messages, so their counts add up."""
        shown = [each | {"tool_calls": list(map(_parsed, each.get("tool_calls", ())))} for each in messages]
        return self._prompts.count(self._template.render(messages=shown, **variables))


def _parsed(call: dict[str, Any]) -> dict[str, Any]:
    return {"function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}}
