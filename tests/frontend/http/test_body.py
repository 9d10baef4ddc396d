import json
import re

from hypothesis import given
from hypothesis import strategies as st

from tokenbus_frontend.http.body import parse_json

PIECES = [r"\ud83e", r"\uD83E", r"\udda9", r"\uDDA9", r"\\", r"\"", r"\u0041", "ud83e", "udda9", "a", "🦩"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_lone_surrogate_becomes_the_replacement_character_and_all_else_is_kept(text):
    expected = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(f'"{text}"'))
    assert parse_json(f'{{"{text}": "{text}"}}'.encode()) == {expected: expected}
