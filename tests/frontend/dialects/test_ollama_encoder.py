import codecs
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.offline import respond
from tests.support.ollama_replies import CHAT, GENERATE, body_for, fold, lines_of, text_of
from tests.support.tokenizers import EOS, KINDS, small_card, small_tokenizer
from tokenbus_frontend.dialects.ollama import ROUTES
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.model import Model
from tokenbus_frontend.request.events import (
    Alternative,
    CallArguments,
    CallBroken,
    CallEnd,
    CallStart,
    Finish,
    Reasoning,
    Text,
    TokenLogprob,
    Usage,
)

ROUTE = {path: route for route in ROUTES for path in route.paths}
PIECES = ["hello", " world", "a", "b", "鱻", "🦩", "é", "\n\n", '"', "%b"]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@cache
def model_of(kind):
    return Model(small_card(kind))


def encode(events, path=CHAT, **fields):
    """The streamed lines, having checked that they fold to the unstreamed reply."""
    call = ROUTE[path].parse(body_for(path, "hi", **fields))
    streaming, unstreamed = (
        call.encoder(SimpleNamespace(request=call.request, first_token_at=None)) for _ in range(2)
    )
    lines = lines_of(path, b"".join(map(streaming.event, events)) + streaming.end(Usage()))
    answer = Answer(1)
    answer.add(events)
    assert fold(lines) == fold(lines_of(path, orjson.dumps(unstreamed.whole(answer, Usage()))))
    return lines


def finish(reason="stop", logprobs=None):
    return Finish(0, "", [], logprobs, reason)


def opened_call(index, *pieces):
    return [
        CallStart(0, "", [], None, index, "f"),
        *(CallArguments(0, one, [], None, index) for one in pieces),
    ]


@given(
    kind=st.sampled_from(KINDS),
    path=st.sampled_from([CHAT, GENERATE]),
    text=texts,
    stops=st.lists(st.sampled_from(["o w", "ab", "🦩a", "鱻", "lo"]), max_size=2),
    per_step=st.integers(1, 5),
    count=st.integers(0, 3),
)
def test_integer_logprobs_give_each_answer_token_its_own_line(kind, path, text, stops, per_step, count):
    tokenizer, model = small_tokenizer(kind), model_of(kind)
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    generated = [*ids, tokenizer.token_to_id(EOS)]
    groups = [generated[start : start + per_step] for start in range(0, len(generated), per_step)]
    raw = {"raw": True} if path == GENERATE else {}
    body = body_for(path, "hi", logprobs=count, options={"stop": stops}, **raw)

    lines = lines_of(path, respond(ROUTE[path], model, body, groups))
    whole = respond(ROUTE[path], model, {**body, "stream": False}, [generated])

    assert fold(lines) == fold([whole])
    shares = [model.outputs.vocabulary.raw(token) for token in ids]
    if path == CHAT and kind == "sentencepiece":
        shares[0] = shares[0].removeprefix(b" ")
    left, decoder, expected = text_of(whole).encode(), codecs.getincrementaldecoder("utf-8")(), []
    for token, share in zip(ids, shares, strict=True):
        if share and left:
            expected.append((token, decoder.decode(left[: len(share)]), max(count, 1)))
            left = left[len(share) :]
    assert [
        (line["logprobs"][0]["id"], text_of(line), len(line["logprobs"])) for line in lines[:-1]
    ] == expected
    assert "logprobs" not in lines[-1]
    assert not any(stop in text_of(whole) for stop in stops)


def test_the_chosen_token_is_appended_only_if_it_is_not_among_the_likeliest():
    top = [Alternative(1, b"a", -0.5), Alternative(2, b"b", -1.0)]
    chosen = [TokenLogprob(2, b"b", -1.0, top, 0), TokenLogprob(3, b"c", -4.0, top, 1)]
    first, second, _ = encode([Text(0, "bc", [2, 3], chosen), finish(logprobs=[])], logprobs=2)
    likeliest = [{"id": 1, "logprob": -0.5, "token": "a"}, {"id": 2, "logprob": -1.0, "token": "b"}]
    assert first["logprobs"] == likeliest
    assert second["logprobs"] == [*likeliest, {"id": 3, "logprob": -4.0, "token": "c"}]


@pytest.mark.parametrize("path", [CHAT, GENERATE])
def test_awkward_text_and_model_names_stay_valid_json_with_the_present_time(path):
    awkward, before = '"\\\n\n\x00%b%d🦩}', datetime.now(UTC)
    lines = encode(
        [Reasoning(0, awkward, [], None), Text(0, awkward, [], None), finish()], path, model=awkward
    )
    assert fold(lines)["text"] == fold(lines)["thinking"] == lines[0]["model"] == awkward
    assert before <= datetime.fromisoformat(lines[1]["created_at"]) <= datetime.now(UTC)


def test_a_call_is_sent_whole_on_one_line_with_its_numbers_intact():
    events = [*opened_call(0, '{\n"n": 1234567890', "12345678901234567890\n}"), CallEnd(0, "", [], None, 0)]
    call, last = encode([*events, finish("tool_calls")])
    assert call["message"]["tool_calls"][0]["function"]["arguments"] == {"n": 123456789012345678901234567890}
    assert last["done_reason"] == "stop"


def test_broken_and_cut_calls_come_back_as_text_and_leave_no_gap_in_the_indices():
    broken = [*opened_call(0, '{"a"'), CallBroken(0, "", [], None, 0), Text(0, "oops ", [], None)]
    whole = [*opened_call(1, "{}"), CallEnd(0, "", [], None, 1)]
    reply = fold(encode([*broken, *whole, *opened_call(2, '{"ci'), finish("length")]))
    assert reply["calls"] == [{"index": 0, "name": "f", "arguments": {}}]
    assert (reply["text"], reply["done_reason"]) == ('oops {"name": "f", "arguments": {"ci', "length")
