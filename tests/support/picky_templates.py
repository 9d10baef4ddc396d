"""Chat templates that are as strict, or as careless, as real ones, each in its own way."""

_CALLS = (
    "{% for c in m.tool_calls or [] %}({{ c.function.name }} {{ c.function.arguments | tojson }}){% endfor %}"
)
_PARTS = "{% for part in m.content %}{{ part['text'] }}{% endfor %}"
_TURN = "{{ m.role }}:{{ m.content }}" + _CALLS + ";"


def _each(body, start=""):
    prompt = "{% if add_generation_prompt %}assistant:{% endif %}"
    return start + "{% for m in messages %}" + body + "{% endfor %}" + prompt


def _refuse(condition):
    return "{% if " + condition + " %}{{ raise_exception('Refused') }}{% endif %}"


_FIRST_SYSTEM = _refuse("m.role == 'system' and not loop.first")
_COUNT = "{% set seen = namespace(turns=0, call=false) %}"
_IN_TURN = _refuse("(m.role == 'user') != (seen.turns % 2 == 0)") + "{% set seen.turns = seen.turns + 1 %}"

TEMPLATES = {
    "takes anything": _each(_TURN),
    "wants a mapping": _each(
        "{{ m.role }}:{{ m.content }}{% for c in m.tool_calls or [] %}({{ c.function.name }}"
        "{% for key, value in c.function.arguments.items() %} {{ key }}={{ value }}{% endfor %}){% endfor %};"
    ),
    "alternates around tool use": _each(
        _FIRST_SYSTEM
        + "{% if m.role in ('user', 'assistant') and not m.tool_calls %}" + _IN_TURN + "{% endif %}"
        + _refuse("m.role == 'assistant' and not m.content and not m.tool_calls")
        + _TURN,
        _COUNT,
    ),
    "alternates and knows no tools": _each(
        _FIRST_SYSTEM
        + _refuse("m.role == 'tool'")
        + "{% if m.role != 'system' %}" + _IN_TURN + "{% endif %}{{ m.role }}:{{ m.content }};",
        _COUNT,
    ),
    "counts results as turns": _each(
        _FIRST_SYSTEM
        + "{% if m.role != 'system' %}" + _IN_TURN.replace("== 'user'", "!= 'assistant'") + "{% endif %}"
        + _TURN,
        _COUNT,
    ),
    "wants a call before a result": _each(
        _refuse("m.role == 'tool' and not seen.call")
        + _refuse("(m.tool_calls or []) | length > 1")
        + "{% if m.role != 'tool' %}{% set seen.call = m.tool_calls %}{% endif %}"
        + _TURN,
        _COUNT,
    ),
    "ignores tool use": _each("{% if m.role != 'tool' %}{{ m.role }}:{{ m.content }};{% endif %}"),
    "wants parts": _each(_TURN.replace("{{ m.content }}", _PARTS)),
}  # fmt: skip
