"""Any text, stops and tokenization, against an oracle that sees the whole output at once."""

import re
from itertools import accumulate

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.frontend.output.harness import HEADER, logprob_bytes, raw_prompt, script_for
from tests.support.tokenizers import KINDS, MARKERS
from tokenbus_frontend.request.events import Finish, Text

FRAGMENTS = ["a", "b", "ab", " ", "\n", "\n\n", "hello", " world", "鱻", "🦩", "é", "<", "</", ">"]
seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)


def joined(fragments, least=0, most=10):
    return st.lists(st.sampled_from(fragments), min_size=least, max_size=most).map("".join)


def tokenize(script, data, chance):
    """One of the many ways to spell these bytes."""
    ids = []
    while data:
        lengths = [n for n in range(1, min(len(data), 9) + 1) if data[:n] in script.id_of]
        length = chance.choice([*lengths, lengths[-1]])
        ids.append(script.id_of[data[:length]])
        data = data[length:]
    return ids


def split(output, opened):
    """The reasoning, the span of its block, and where the answer starts."""
    opening = re.match(rb"()" if opened else rb"\s*(<think>)", output)
    if not opening:
        return b"", (0, 0), 0
    body, closing, rest = output[opening.end() :].partition(b"</think>")
    reasoning = body.strip() if closing else body.lstrip()
    return reasoning, (opening.start(1), len(output) - len(rest)), len(output) - len(rest.lstrip())


def first_stop(text, stops, after):
    """The end and start of the first stop to be complete beyond `after`, and the stop."""
    for end in range(max(after, 0) + 1, len(text) + 1):
        if matches := [stop for stop in stops if text[:end].endswith(stop.encode())]:
            stop = max(matches, key=len)
            return end, end - len(stop.encode()), stop
    return None


def assert_well_formed(answer, ids, cover, script):
    assert answer.token_ids == ids
    assert [type(event) is Finish for event in answer.events] == [False] * (len(answer.events) - 1) + [True]
    assert all(event.text for event in answer.events[:-1])
    if cover == "all":
        for event in answer.events:
            assert [(e.id, e.raw) for e in event.logprobs] == [(t, script.raw(t)) for t in event.token_ids]
        assert [entry.logprob for entry in answer.logprobs] == [-n - 0.5 for n in range(len(ids))]
        return
    assert b"".join(logprob_bytes(answer)) == answer.text.encode()
    assert all(type(event) is Text for event in answer.events if event.logprobs)
    before = b""
    for entry in answer.logprobs:
        assert entry.offset == len(before.decode(errors="ignore"))
        before += entry.raw


@seeded
@given(
    kind=st.sampled_from(KINDS),
    markers=st.sampled_from(MARKERS[:2]),
    opened=st.booleans(),
    parts=st.tuples(
        st.sampled_from(["", "<think>", "\n<think>", " <think>", "<thi"]),
        joined(FRAGMENTS, most=5),
        st.sampled_from(["</think>", "", "</think>\n\n"]),
        joined([*FRAGMENTS, "<think>", "</think>"]),
    ),
    stops=st.lists(joined([*"ab \n<o鱻🦩"], 1, 3), max_size=4),
    include=st.booleans(),
    min_tokens=st.sampled_from([0, 0, 3, 12]),
    cover=st.sampled_from(["answer", "all"]),
    chance=st.randoms(use_true_random=True),
)
def test_any_chat_output_equals_the_oracle(
    kind, markers, opened, parts, stops, include, min_tokens, cover, chance
):
    script, output = script_for(kind, markers, "qwen3"), "".join(parts).encode()
    ids = tokenize(script, output, chance)
    ends = list(accumulate(len(script.raw(token)) for token in ids))
    reasoning, (block_start, block_end), start = split(output, opened)
    if kind == "sentencepiece" and start == 0 and output.startswith(b" "):
        start = 1
    text, stop, count = output[start:], None, len(ids) + 1
    if found := first_stop(text, stops, [0, *ends][min(min_tokens, len(ids))] - start):
        end, begin, stop = found
        text, count = text[: end if include else begin], 1 + sum(one < start + end for one in ends)

    options = {"stop": stops, "include_stop_str_in_output": include, "job": {"min_tokens": min_tokens}}
    prompt = HEADER + "<think>\n" * opened
    answer, choice = script.run([*ids, script.eos], prompt=prompt, cover=cover, **options)

    assert (answer.reasoning, answer.text) == (reasoning.decode(), text.decode())
    assert (answer.finish.reason, answer.finish.stop, choice.completion_tokens) == ("stop", stop, count)
    spans = zip([0, *ends], ends, strict=False)
    assert choice.reasoning_tokens == sum(left < block_end and right > block_start for left, right in spans)
    assert_well_formed(answer, [*ids, script.eos][:count], cover, script)


@seeded
@given(
    kind=st.sampled_from(KINDS),
    fragments=st.lists(
        st.sampled_from([b"a", *(bytes([b]) for b in "鱻🦩\ufffd".encode()), b"\xff", b"a\xe9"])
    ),
    stops=st.lists(joined([*"a鱻\ufffd"], 1, 3), max_size=2),
    cover=st.sampled_from(["answer", "all"]),
    chance=st.randoms(use_true_random=True),
)
def test_any_bytes_decode_as_they_would_all_at_once(kind, fragments, stops, cover, chance):
    script, output = script_for(kind), b"".join(fragments)
    ids = tokenize(script, output, chance)
    text = output.decode(errors="replace").encode()
    found = first_stop(text, stops, 0)
    answer, choice = script.run(ids, prompt=raw_prompt(), stop=stops, cover=cover)
    assert answer.text == text[: found[1] if found else None].decode()
    assert_well_formed(answer, ids[: choice.completion_tokens] if found else ids, cover, script)


@seeded
@given(text=st.text("ab", max_size=40), stops=st.lists(st.text("ab", min_size=3, max_size=9), max_size=3))
def test_overlapping_stops_are_found_and_hold_back_no_more_than_they_must(text, stops):
    script = script_for()
    choice, events = script.start(stop=stops), []
    for end, token in enumerate(script.ids(*text), 1):
        choice.feed(token, None, events)
        seen, sent = text[:end], "".join(event.text for event in events)
        if found := first_stop(seen.encode(), stops, 0):
            assert (choice.done, sent) == (True, seen[: found[1]])
            return
        safe = next((n for n in range(end) if any(stop.startswith(seen[n:]) for stop in stops)), end)
        assert (choice.done, sent) == (False, seen[:safe])
