"""The routes file, and the choice among a route's models."""

from collections import Counter

import pytest

from tokenbus_frontend.edge.followed_file import BadFileError
from tokenbus_frontend.edge.routes import ModelRoute, parse_routes
from tokenbus_frontend.pipeline.names import choose
from tokenbus_frontend.request import Conversation, GenerationRequest, Message, Sampling

FILE = """# Café
[routes."claude-*"]
models = { big = 9, canary = 1, off = 0 }
fallbacks = ["small"]

[routes."claude-haiku*"]
models = { small = 1 }
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_longest_pattern_wins_however_the_file_was_saved(encoding, newline):
    table = parse_routes(FILE.replace("\n", newline).encode(encoding))
    assert table.match("claude-opus") == ModelRoute("claude-*", {"big": 9, "canary": 1}, ("small",))
    assert (table.match("claude-haiku-4").weights, table.match("gpt")) == ({"small": 1}, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[route.a]\nmodels = { b = 1 }", "out of place"),
        ("[routes.a]\nmodels = { b = 1 }\nfallback = []", "unknown field `fallback`"),
        ("[routes.gpt-4.1]\nmodels = { b = 1 }", "dot needs quotes"),
        ("[routes.a]\nmodels = { qwen2.5 = 1 }", 'quotes, as in "qwen2.5"'),
        ("[routes.a]\nmodels = { b = 0 }", "weight above 0"),
        ("[routes.a]\nmodels = { b = nan }", "must be a number"),
        ('[routes."*a"]\nmodels = { b = 1 }', "only end a name"),
        ("[routes.a]\nmodels = { b = 1 }\n[routes.b]\nmodels = { c = 1 }", "is an alias"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(BadFileError, match=cause):
        parse_routes(text.encode())


def chat(*texts):
    messages = [Message("assistant" if at % 2 else "user", [text]) for at, text in enumerate(texts)]
    return GenerationRequest(id="", model="a", prompts=[Conversation(messages)], sampling=Sampling())


def test_conversations_follow_the_weights_and_each_stays_with_its_model():
    route = ModelRoute("a", {"big": 9, "canary": 1}, ("small",))
    first = [choose(route, "key", chat(str(number))) for number in range(2000)]
    assert first == [choose(route, "key", chat(str(number), "Yes", "More")) for number in range(2000)]
    assert Counter(map(tuple, first))["canary", "small"] == pytest.approx(200, abs=40)
