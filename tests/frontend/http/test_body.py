import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenbus_frontend.http.body import MAX_NESTING, parse_json
from tokenbus_frontend.request.errors import ApiError

PIECES = [r"\ud83e", r"\uD83E", r"\udda9", r"\uDDA9", r"\\", r"\"", r"\u0041", "ud83e", "udda9", "a", "🦩"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_lone_surrogate_becomes_the_replacement_character_and_all_else_is_kept(text):
    expected = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(f'"{text}"'))
    assert parse_json(f'{{"{text}": "{text}"}}'.encode()) == {expected: expected}


def test_deep_nesting_is_found_behind_many_shallow_values_of_a_large_body():
    def body(levels):
        return b'{"field":[%b%b]}' % (b"[0]," * 50_000, b"[" * (levels - 2) + b"]" * (levels - 2))

    assert len(parse_json(body(MAX_NESTING))["field"]) == 50_001
    with pytest.raises(ApiError, match="`field` nests deeper"):
        parse_json(body(MAX_NESTING + 1))


@pytest.mark.parametrize("innermost", ["[]", "{}", "[1]", '{"a":"[["}'])
@pytest.mark.parametrize(("opening", "closing"), [("[0,", "]"), ('{"a":', "}")])
def test_a_body_may_nest_to_the_limit_and_no_deeper(opening, closing, innermost):
    def body(levels):
        return f'{{"field":{opening * (levels - 2)}{innermost}{closing * (levels - 2)}}}'.encode()

    assert "field" in parse_json(body(MAX_NESTING))
    with pytest.raises(ApiError, match="`field` nests deeper"):
        parse_json(body(MAX_NESTING + 1))
