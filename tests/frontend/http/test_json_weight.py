import json
import tracemalloc

import orjson
import pytest

from tokenbus_frontend.http.json_weight import MAX_STRUCTURES, MAX_VALUES, json_weight
from tokenbus_frontend.request.errors import ApiError

SHAPES = {
    "text": lambda count: "word " * count,
    "text with one emoji": lambda count: "word " * count + "🦩",
    "text with one accent": lambda count: "word " * count + "ā",
    "token ids": lambda count: list(range(1000, 1000 + count)),
    "short strings": lambda count: [f"s{each}" for each in range(count)],
    "empty arrays": lambda count: [[] for _ in range(count)],
    "empty objects": lambda count: [{} for _ in range(count)],
    "members": lambda count: {str(each): 0.5 for each in range(count)},
    "messages": lambda count: [{"role": "user", "content": f"{each}"} for each in range(count)],
}


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize("count", [1000, 50_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_body_weighs_at_least_what_it_takes_once_parsed(shape, count, ensure_ascii):
    body = json.dumps(SHAPES[shape](count), ensure_ascii=ensure_ascii, separators=",:").encode()
    tracemalloc.start()
    try:
        parsed = orjson.loads(body)
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert parsed
    assert 0.99 * taken <= json_weight(body) <= 8 * taken
    assert 0.99 * taken <= json_weight(body, slight=2**30) <= 8 * taken


def test_a_rough_weight_is_given_only_while_it_is_slight():
    body = orjson.dumps("a, b " * 20_000)
    rough = json_weight(body, slight=2**30)
    assert json_weight(body) == json_weight(body, rough - 1) < json_weight(body, rough) == rough


@pytest.mark.parametrize("shift", range(4))
@pytest.mark.parametrize("text", ['[{"a":1},', '\\",', '\\\\",[', "\\"])
def test_marks_inside_a_string_are_only_text_wherever_its_escapes_fall(text, shift):
    body = orjson.dumps(["x" * shift, text * 100_000, "end"])
    assert json_weight(body) <= len(body) + 1000


@pytest.mark.parametrize("part", [b"1," * MAX_VALUES, b"[]," * MAX_STRUCTURES], ids=["values", "structures"])
def test_too_many_parts_are_refused_unparsed(part):
    json_weight(b"[" + part[6:] + b"1]")
    with pytest.raises(ApiError) as refusal:
        json_weight(b"[" + part + b"1,[]]", slight=2**40)
    assert refusal.value.status == 413
