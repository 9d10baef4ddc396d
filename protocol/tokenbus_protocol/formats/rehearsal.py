"""Has a model's chat template write sample turns, which show how the model itself writes."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from jinja2 import Template, TemplateError

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.pieces import Pieces
from tokenbus_protocol.formats.sandbox import Sandbox
from tokenbus_protocol.formats.schemas import TYPE_NAMES

QUESTION, THOUGHT, ANSWER = "Qqquestion", "Rrreason", "Aaanswer"
NAME, OTHER_NAME = "nnname", "ooother"
IDS = ("iiidentiA", "iiidentiB")
PLAIN = {"kkkey": "Vvvalue"}
# Not in alphabetical order, which shows whether a template sorts them.
HARD = PLAIN | {
    "zzzip": "007",
    "hhhard": "if a < b:\n  say(\"é\", '\\')",
    "cccount": 37,
    "ffflag": True,
    "lllist": [6, "x"],
    "mmmap": {"lang": "fr"},
}
Call = tuple[str, dict[str, Any]]


class SampleTool(NamedTuple):
    parameters: dict[str, Any]


def _schema_of(value: object) -> dict[str, Any]:
    name = "integer" if type(value) is int else TYPE_NAMES[type(value)]
    return {"type": name, "description": "A value."} | (
        {"items": {"type": "string"}} if name == "array" else {}
    )


_PARAMETERS = {"type": "object", "properties": {key: _schema_of(HARD[key]) for key in HARD}, "required": []}
TOOLS = dict.fromkeys((NAME, OTHER_NAME), SampleTool(_PARAMETERS))
_OFFERED = [
    {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": _PARAMETERS}}
    for name in TOOLS
]


class _Token(msgspec.Struct):
    id: int
    content: str


class _Tokenizer(msgspec.Struct):
    added_tokens: list[_Token] = []


class Rehearsal:
    """Each text is what follows the turn's header, up to its end. It is "" if the template fails."""

    def __init__(self, card: ModelCard) -> None:
        tokens = msgspec.json.decode(card.tokenizer, type=_Tokenizer).added_tokens
        self.added_tokens = {token.content for token in tokens}
        self.source = "".join(card.chat_templates.values())
        self.pieces = Pieces(token for token in self.added_tokens if token in self.source)
        self._variables = card.special_tokens
        endings = {token.content for token in tokens if token.id in card.eos_token_ids}
        self._ending = _any_of(endings | {card.special_tokens.get("eos_token", "")})
        self._template = _compiled(
            card.chat_templates.get("tool_use") or card.chat_templates.get("default", "")
        )
        self._takes_parts = False
        self._takes_parts = not self._render([], is_prompt=True) and not self._render([self._said(ANSWER)])
        prompt = self.prompt(thinking=True)
        rest = self.pieces.after(self.past_turn(ANSWER), prompt)
        # What precedes every turn of the model's, from the end of the question on.
        self.header = prompt.removesuffix(rest)

    def prompt(self, *, thinking: bool) -> str:
        """From the end of the question on."""
        return self._render([], is_prompt=True, thinking=thinking)

    def past_turn(self, content: str) -> str:
        """From the end of the question on. Templates drop the reasoning of such turns."""
        return self._render([self._said(content), self._said("And?", "user")])

    def last_marker(self) -> str:
        return "".join(self.pieces.solid(self.header)[-1:])

    @property
    def anchor(self) -> str:
        """The header, without the end of the user's turn."""
        return self._ending.split(self.header)[-1].strip()

    @cached_property
    def answer(self) -> str:
        """With reasoning, if the template shows that."""
        parts = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]
        as_field = self._turn(self._said(ANSWER) | _thinking())
        as_part = self._turn({"role": "assistant", "content": parts})
        is_part = THOUGHT not in as_field and THOUGHT in as_part and "'thinking'" not in as_part
        return self._without_turn_end(as_part if is_part else as_field)

    @cached_property
    def reasoned(self) -> str:
        """A turn with reasoning. Some templates show it only beside calls."""
        turns = (self.answer, self.calls([(NAME, PLAIN)], is_reasoned=True))
        return next((turn for turn in turns if THOUGHT in turn), "")

    def calls(self, calls: Sequence[Call], *, is_reasoned: bool = False) -> str:
        return self._without_turn_end(self._calls(calls, is_reasoned))

    def _calls(self, calls: Sequence[Call], is_reasoned: bool) -> str:
        # Kimi's template prints the id alone, and its ids have the name in them.
        named_ids = [f"functions.{name}:{index}" for index, (name, _) in enumerate(calls)]
        for ids in (IDS, named_ids):
            for spell in (dict, _as_text):
                for content in (self._said("")["content"], None):
                    made = [
                        {
                            "id": id,
                            "type": "function",
                            "function": {"name": name, "arguments": spell(arguments)},
                        }
                        for id, (name, arguments) in zip(ids, calls, strict=False)
                    ]
                    message = {"role": "assistant", "content": content, "tool_calls": made}
                    turn = self._turn(message | _thinking() if is_reasoned else message)
                    if all(name in turn and all(key in turn for key in keys) for name, keys in calls):
                        return turn
        return ""

    @cached_property
    def _turn_end(self) -> str:
        """Not empty if turns end with a marker that is no EOS."""
        end = self._turn(self._said(ANSWER)).partition(ANSWER)[2].strip()
        call = self._calls([(NAME, PLAIN)], False).rstrip()
        return end if call.endswith(end) or not call else ""

    def _without_turn_end(self, turn: str) -> str:
        return turn.rstrip().removesuffix(self._turn_end).rstrip()

    def _turn(self, message: dict[str, Any]) -> str:
        return self._ending.split(self.pieces.after(self.header, self._render([message])))[0]

    def _said(self, text: str, role: str = "assistant") -> dict[str, Any]:
        return {"role": role, "content": [{"type": "text", "text": text}] if self._takes_parts else text}

    def _render(self, turns: list[dict[str, Any]], *, is_prompt: bool = False, thinking: bool = True) -> str:
        for tools in (_OFFERED, None):
            try:
                rendered = self._template.render(
                    self._variables,
                    messages=[self._said(QUESTION, "user"), *turns],
                    tools=tools,
                    documents=None,
                    add_generation_prompt=is_prompt,
                    enable_thinking=thinking,
                    thinking=thinking,
                )
            except Exception:  # A template is a program: it can fail in any way on unexpected data.
                continue
            return rendered.rpartition(QUESTION)[2] if QUESTION in rendered else ""
        return ""


def _thinking() -> dict[str, str]:
    return dict.fromkeys(("reasoning_content", "reasoning", "thinking"), THOUGHT)


def _as_text(arguments: dict[str, Any]) -> str:
    return msgspec.json.format(msgspec.json.encode(arguments), indent=0).decode()


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, filter(None, texts))) or "(?!)")


def _compiled(source: str) -> Template:
    """A template that does not compile shows nothing. The frontend says why, to whoever sends a chat."""
    try:
        return Sandbox().from_string(source)
    except (TemplateError, SyntaxError):
        return Sandbox().from_string("")
