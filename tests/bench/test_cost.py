import os
import threading
import time
from xml.etree import ElementTree

import orjson
import pytest
from tokenizers import Tokenizer

from bench.cost.chart import draw
from bench.cost.client import Connection, Exchange, WrongReply
from bench.cost.environments import ROOT
from bench.cost.measure import cpu_seconds, longest_gap, measure_pace
from bench.cost.prompts import Ask, Prompts
from bench.cost.report import render, render_against, with_figures
from bench.cost.rows import judge
from tests.support.hub import download_model


def rounds(*cpu_us):
    others = ("bus_messages", "bus_bytes", "nats_cpu_us", "ms_per_token", "first_token_ms", "gap_p99_ms")
    return [{"cpu_us": each, "resident_mb": 160, **dict.fromkeys(others, 1)} for each in cpu_us]


RESULTS = {
    "streams-64": {"tokenbus": rounds(30, 900, 20), "vLLM": rounds(40), "Dynamo tcp": rounds(10)},
    "streams-512": {"tokenbus": rounds(20), "vLLM": rounds(100)},
    "conversation": {"tokenbus": rounds(10), "Dynamo tcp": rounds(100), "Dynamo nats": rounds(50)},
    "agent": {"tokenbus": rounds(60), "vLLM": rounds(50), "Dynamo tcp": rounds(30)},
    "streams-x10": {"tokenbus": rounds(15)},
}
CPU_OUTCOMES = [each for each in judge(RESULTS) if each.row.figure == "cpu_us"]


def test_rows_compare_medians_with_their_stated_peer_or_the_better_and_show_losses():
    assert [(each.row.load, each.peer, each.share, each.is_met) for each in CPU_OUTCOMES] == [
        ("streams-64", "vLLM", 0.75, False),
        ("streams-512", None, None, None),
        ("conversation", "Dynamo", 0.2, True),
        ("agent", "Dynamo", 2, False),
        ("streams-x10", None, 0.5, True),
    ]


def test_the_table_shows_each_peer_that_was_measured():
    lines = [[cell.strip() for cell in line.split("|")[2:-1]] for line in render(RESULTS, "").splitlines()]
    assert lines[0] == ["tokenbus", "vLLM", "Dynamo", "Share", "Of", "At most", "Target"]
    assert lines[2] == ["30.0 µs", "40.0 µs", "10.0 µs", "0.75", "vLLM", "0.6", "**missed**"]
    assert lines[3] == ["20.0 µs", "100 µs", "", "", "", "0.4", ""]


def test_an_absolute_target_is_judged_with_no_peer():
    *_, memory = judge({"streams-512": {"tokenbus": rounds(20)}})
    assert (memory.row.figure, memory.share, memory.is_met) == ("resident_mb", None, False)


def test_against_a_commit_each_row_has_the_median_and_the_spread_of_its_rounds_ratios():
    results = {"short": {"tokenbus": rounds(11, 60, 90), "abc1234": rounds(10, 50, 30)}}
    header, _, row = (
        [cell.strip() for cell in line.split("|")[2:-1]]
        for line in render_against(results, "abc1234").splitlines()
    )
    assert dict(zip(header, row, strict=True)) == {
        "Today": "60.0 µs",
        "abc1234": "30.0 µs",
        "Ratio": "1.20",
        "Rounds": "1.10 to 3.00",
    }
    assert judge(results)[0].share is None


@pytest.mark.parametrize(
    ("row", "shares"),
    [(0, {"vLLM": 0.75, "Dynamo": 3}), (1, {"vLLM": 0.2}), (3, {"vLLM": 1.2, "Dynamo": 2})],
)
def test_bars_are_as_long_as_their_figures_and_each_peer_has_its_share(row, shares):
    chart = ElementTree.fromstring(draw([CPU_OUTCOMES[row]]))
    page_and_legend = 4
    ours, *peers = [each for each in chart if each.tag.endswith("rect")][page_and_legend:]
    drawn = {each.get("class"): float(ours.get("width")) / float(each.get("width")) for each in peers}
    assert drawn == pytest.approx(shares, rel=0.01)
    assert {f"{share:.2f} of {peer}'s" for peer, share in shares.items()} <= set(chart.itertext())


def test_writing_figures_replaces_only_their_block():
    page = (ROOT / "docs" / "performance.md").read_text()
    rewritten = with_figures(with_figures(page, "OLD FIGURES"), "NEW FIGURES")
    assert rewritten == with_figures(page, "NEW FIGURES")
    assert "NEW FIGURES" in rewritten
    assert rewritten.startswith(page[:100]) and rewritten.endswith(page[-100:])


def reply(events=4, completion_tokens=4, end=b"data: [DONE]\n\n"):
    usage = orjson.dumps({"usage": {"prompt_tokens": 9, "completion_tokens": completion_tokens}})
    return [b"data: {}\n\n" * events, b"data: %b\n\n" % usage, end]


@pytest.mark.parametrize("parts", [reply(completion_tokens=3), reply(events=1), reply(end=b"")])
def test_a_reply_that_did_less_work_than_asked_ends_the_run(parts):
    Exchange(Ask(b"", 9, 4), status=200, parts=reply()).check()
    with pytest.raises(WrongReply):
        Exchange(Ask(b"", 9, 4), status=200, parts=parts).check()


def test_a_prompts_length_must_be_exact_unless_its_load_has_a_tolerance():
    Exchange(Ask(b"", 10, 4, tolerance=0.15), status=200, parts=reply()).check()
    for ask in (Ask(b"", 10, 4), Ask(b"", 11, 4, tolerance=0.15), Ask(b"", 7, 4, tolerance=0.15)):
        with pytest.raises(WrongReply):
            Exchange(ask, status=200, parts=reply()).check()


def test_the_first_token_and_the_gaps_count_only_events_with_text():
    arrivals = {
        1.001: b'data: {"delta":{"role":"assistant","content":""}}\n\n',
        1.002: b'data: {"delta":{"content":null}}\n\ndata: {"delta":{"cont',
        1.020: b'ent":"a"}}\n\n',
        1.050: b'data: {"delta":{"content":"\\""}}\n\ndata: {"delta":{"content":"c"}}\n\n',
        9.000: b'data: {"delta":{},"logprobs":{"content":[]}}\n\ndata: [DONE]\n\n',
    }
    exchange = Exchange(Ask(b"", 9, 3), sent=1, parts=list(arrivals.values()), arrivals=list(arrivals))
    assert exchange.text_arrivals() == [1.02, 1.05, 1.05]
    assert measure_pace([exchange]) == pytest.approx({"first_token_ms": 20, "gap_p99_ms": 30})


def test_a_gap_counts_if_it_overlaps_the_period_and_the_stream_must_span_it():
    assert longest_gap([0, 9, 10, 14, 15, 30], 11, 15) == 4
    with pytest.raises(RuntimeError):
        longest_gap([0, 1], 0, 2)


def test_cpu_time_includes_threads_that_have_ended():
    def work():
        while time.thread_time() < 0.02:
            pass

    before, thread = cpu_seconds(os.getpid()), threading.Thread(target=work)
    thread.start()
    thread.join()
    assert cpu_seconds(os.getpid()) - before >= 0.02


async def test_prompts_are_unique_and_as_long_as_a_frontend_counts_them(sim_cluster):
    prompts = Prompts(Tokenizer.from_file(str(download_model() / "tokenizer.json")))
    asks = [
        prompts.ask(128, 3),
        prompts.ask(128, 3),
        prompts.reasoning(8),
        *prompts.conversation(500, 250, 4),
    ]
    assert asks[0].body[:150] != asks[1].body[:150]
    connection = await Connection.open(int(sim_cluster.url.rpartition(":")[2]))
    for exchange in await connection.send_each(asks):
        exchange.check()
    connection.close()
