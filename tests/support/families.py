"""Made-up model families. Each has the traits of real ones, and markers that no catalogue entry has."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from tokenizers import AddedToken, Tokenizer

from tests.support.tokenizers import card_of, small_tokenizer

_TEMPLATE = """\
{%- macro literal(v) -%}
  {%- if v is string -%}<'>{{ v }}<'>
  {%- elif v is mapping -%}
    { {%- for k, x in v | dictsort %}{{ k }}:{{ literal(x) }}{{ "," if not loop.last }}{% endfor -%} }
  {%- elif v is sequence -%}[{% for x in v %}{{ literal(x) }}{{ "," if not loop.last }}{% endfor %}]
  {%- else -%}{{ v | tojson }}{%- endif -%}
{%- endmacro -%}
{%- if tools %}{{ "<|im_start|>system\\n" }}{{ tools | tojson }}<|im_end|>{% endif -%}
{%- for m in messages -%}
  {{- "<|im_start|>" + m.role + "\\n" -}}
  {%- if m.reasoning_content and loop.last %}REASONING{% endif -%}
  {%- if m.content and m.role == "assistant" %}ANSWER{% else %}{{ m.content or "" }}{% endif -%}
  {%- for call in m.tool_calls or [] -%}
    {%- set name, arguments = call.function.name, call.function.arguments -%}
    CALL
  {%- endfor %}<|im_end|>
{%- endfor -%}
{%- if add_generation_prompt %}{{ "<|im_start|>assistant\\n" }}PROMPT{% endif -%}
"""


@dataclass(frozen=True)
class Family:
    markers: tuple[str, ...]
    # Jinja for one call, and what the model writes for a list of (name, arguments).
    call: str
    write: Callable
    reasoning: tuple[str, str] = ("<mull>", "</mull>")
    answer: tuple[str, str] = ("", "")
    opens_reasoning: bool = False

    @property
    def template(self):
        parts = {
            "REASONING": "{{ m.reasoning_content }}".join(self.reasoning),
            "ANSWER": "{{ m.content }}".join(self.answer),
            "PROMPT": self.reasoning[0] * self.opens_reasoning,
            "CALL": self.call,
        }
        template = _TEMPLATE
        for hole, jinja in parts.items():
            template = template.replace(hole, jinja)
        return template

    def reasoned(self, text):
        return self.reasoning[0] * (not self.opens_reasoning) + text + self.reasoning[1]


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _text(value, spell=_json):
    return value if isinstance(value, str) else spell(value)


def _each(calls, write, separator=""):
    return separator.join(write(index, name, arguments) for index, (name, arguments) in enumerate(calls))


def _tags(arguments, write):
    return "".join(write(key, value) for key, value in arguments.items())


def _gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma, value)) + "]"
    return f"<'>{value}<'>" if isinstance(value, str) else _json(value)


def _section(before, call, separator, after):
    first, last = json.dumps(before), f"{json.dumps(after)} if loop.last else {json.dumps(separator)}"
    return f"{{{{ {first} if loop.first }}}}{call}{{{{ {last} }}}}"


_TEXT = "{{ v if v is string else v | tojson }}"

FAMILIES = {
    "object": Family(
        ("@@do@@", "@@done@@"),
        '@@do@@{"tool": "{{ name }}", "input": {{ arguments | tojson }}}@@done@@',
        lambda calls: _each(calls, lambda _, n, a: f'@@do@@{{"tool": "{n}", "input": {_json(a)}}}@@done@@'),
        reasoning=("«mull»", "«/mull»"),
    ),
    "list with ids and marked answers": Family(
        ("<|acts|>", "<|rest|>", "<|say|>", "<|said|>"),
        _section(
            "<|acts|>[",
            '{"name": "{{ name }}", "arguments": {{ arguments | tojson }}, "ref": "{{ call.id }}"}',
            ", ",
            "]<|rest|>",
        ),
        lambda calls: "<|acts|>[{}]<|rest|>".format(
            _each(calls, lambda i, n, a: f'{{"name": "{n}", "arguments": {_json(a)}, "ref": "r{i}"}}', ", ")
        ),
        answer=("<|say|>", "<|said|>"),
    ),
    "section with indexes": Family(
        ("<|all|>", "<|one|>", "<|with|>", "<|/one|>", "<|/all|>"),
        _section("<|all|>", "<|one|>{{ call.id }}<|with|>{{ arguments | tojson }}<|/one|>", "", "<|/all|>"),
        lambda calls: "<|all|>{}<|/all|>".format(
            _each(calls, lambda i, n, a: f"<|one|>functions.{n}:{i}<|with|>{_json(a)}<|/one|>")
        ),
        opens_reasoning=True,
    ),
    "typed tags": Family(
        ("<deeds>", "</deeds>"),
        _section(
            "<deeds>\n",
            '<deed of="{{ name }}">{{ "\\n" }}{% for k, v in arguments.items() %}'
            f'<arg of="{{{{ k }}}}" raw="{{{{ "yes" if v is string else "no" }}}}">{_TEXT}</arg>'
            '{{ "\\n" }}'
            "{% endfor %}</deed>",
            "\n",
            "\n</deeds>",
        ),
        lambda calls: "<deeds>\n{}\n</deeds>".format(
            _each(
                calls,
                lambda _, n, a: (
                    f'<deed of="{n}">\n'
                    + _tags(
                        a,
                        lambda k, v: (
                            f'<arg of="{k}" raw="{"yes" if type(v) is str else "no"}">{_text(v)}</arg>\n'
                        ),
                    )
                    + "</deed>"
                ),
                "\n",
            )
        ),
    ),
    "tags in a line with Python's values": Family(
        ("⟦do⟧", "⟦k⟧", "⟦v⟧", "⟦/v⟧", "⟦/do⟧"),
        "⟦do⟧{{ name }}{% for k, v in arguments.items() %}⟦k⟧{{ k }}⟦v⟧{{ v }}⟦/v⟧{% endfor %}⟦/do⟧",
        lambda calls: _each(
            calls, lambda _, n, a: f"⟦do⟧{n}{_tags(a, lambda k, v: f'⟦k⟧{k}⟦v⟧{v}⟦/v⟧')}⟦/do⟧"
        ),
        opens_reasoning=True,
    ),
    "python": Family(
        ("<|run|>", "<|ran|>"),
        _section(
            "<|run|>[",
            "{{ name }}({% for k, v in arguments.items() %}{{ k }}={{ ([v] | string)[1:-1] }}"
            '{{ ", " if not loop.last }}{% endfor %})',
            ", ",
            "]<|ran|>",
        ),
        lambda calls: "<|run|>[{}]<|ran|>".format(
            _each(calls, lambda _, n, a: f"{n}({', '.join(f'{k}={v!r}' for k, v in a.items())})", ", ")
        ),
    ),
    "bare keys": Family(
        ("<|go>", "<go|>", "<'>"),
        "<|go>use:{{ name }}{{ literal(arguments) }}<go|>",
        lambda calls: _each(calls, lambda _, n, a: f"<|go>use:{n}{_gemma(a)}<go|>"),
    ),
}


@cache
def tokenizer_for(name, markers):
    family, tokenizer = FAMILIES[name], Tokenizer.from_str(small_tokenizer().to_str())
    if markers != "several":
        texts = (*family.markers, *family.reasoning)
        tokenizer.add_tokens(
            [AddedToken(text, special=markers == "special", normalized=False) for text in texts]
        )
    return tokenizer


def family_card(name, markers="added", **fields):
    templates = {"default": FAMILIES[name].template}
    return card_of(tokenizer_for(name, markers), **{"chat_templates": templates} | fields)
