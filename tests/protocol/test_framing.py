import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.frames import MALFORMED, chunk, framed
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.framing import ABANDON_SECONDS, Assembler, to_frames
from tokenbus_protocol.job import Grammar, Job, Media
from tokenbus_protocol.messages import CardReply, Slice, Step, Submit
from tokenbus_protocol.process.bus_access import without_credentials
from tokenbus_protocol.subjects import Subjects


def received(frames, assembler=None):
    assembler = assembler or Assembler()
    return [message for frame in frames if (message := assembler.feed(frame)) is not None]


def test_a_job_survives_the_wire():
    job = Job(
        prompt=[[1, 2], Media("image", b"\0\xff"), [3]],
        max_tokens=0,
        temperature=0,
        seed=0,
        logit_bias={5: -1.5},
        grammar=Grammar("regex", "a+"),
    )
    submit = Submit("f", 1, 2, 3, job, [4])
    assert received(to_frames(submit, 1024)) == [submit]


@given(st.binary(max_size=600), st.binary(max_size=600), st.integers(32, 300), st.integers())
def test_interleaved_messages_of_any_size_arrive_within_the_payload_limit(first, second, limit, seed):
    frames = to_frames(CardReply(first), limit) + to_frames(CardReply(second), limit)
    random.Random(seed).shuffle(frames)
    assert max(map(len, frames)) <= limit
    assert sorted(message.card for message in received(frames)) == sorted([first, second])


def test_a_message_with_a_lost_chunk_is_dropped_and_forgotten():
    now = 0
    assembler = Assembler(lambda: now)
    first, _, *rest = to_frames(CardReply(bytes(500)), 100)
    assert received([first, first, *rest], assembler) == []
    now = ABANDON_SECONDS + 1
    assert received(to_frames(CardReply(b""), 100), assembler) == [CardReply(b"")]
    assert assembler.unfinished == 0


def test_fields_added_by_a_later_release_are_skipped():
    later_slice = [1, 1, 0, [7], None, None, None, None, None, "new"]
    later = {"type": "Step", "worker": "w", "slices": [later_slice], "new": {"a": 1}}
    assert received([framed(later)]) == [Step("w", [Slice(1, 1, 0, [7])])]


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_message_is_reported_once_and_harms_no_other(name):
    causes = []
    frames = [*MALFORMED[name], *to_frames(CardReply(bytes(99)), 50)]
    assert received(frames, Assembler(on_malformed=causes.append)) == [CardReply(bytes(99))]
    assert len(causes) == 1


def test_a_type_added_by_a_later_release_is_skipped_quietly():
    causes, later = [], framed({"type": "FromTheFuture", "slices": 1})
    frames = [later, chunk(0, 2, later[2:9]), chunk(1, 2, later[9:])]
    assert (received(frames, Assembler(on_malformed=causes.append)), causes) == ([], [])


@pytest.mark.parametrize("namespace", ["", "a.b", "a b", ">", "*"])
def test_a_namespace_that_would_break_subjects_stops_start_up(namespace):
    with pytest.raises(StartupError, match="--namespace"):
        Subjects(namespace)


def test_addresses_are_shown_without_credentials():
    assert without_credentials("nats://me:p@ss@a:1,token@b:2") == "nats://a:1,b:2"
