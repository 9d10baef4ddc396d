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
from bench.cost.measure import cpu_seconds, longest_gap
from bench.cost.prompts import Ask, Prompts
from bench.cost.report import render, render_against, with_figures
from bench.cost.rows import judge
from tests.support.hub import download_model


def rounds(*cpu_us):
    others = ("bus_messages", "bus_bytes", "nats_cpu_us", "ms_per_token")
    return [{"cpu_us": each, "resident_mb": 160, **dict.fromkeys(others, 1)} for each in cpu_us]


RESULTS = {
    "streams-64": {"tokenbus": rounds(30, 900, 20), "Dynamo tcp": rounds(100), "Dynamo nats": rounds(40)},
    "streams-512": {"tokenbus": rounds(20)},
    "long": {"tokenbus": rounds(10), "Dynamo tcp": rounds(100)},
    "streams-x10": {"tokenbus": rounds(15)},
}


def test_rows_compare_medians_with_dynamos_cheaper_plane_and_show_losses():
    assert [(each.row.label, each.share, each.is_met) for each in judge(RESULTS)] == [
        ("64 streams, CPU per token", 0.75, False),
        ("512 streams, CPU per token", None, None),
        ("6,000-token prompt, CPU per request", 0.1, True),
        ("512 streams, resident memory", None, False),
        ("640 streams", 0.5, True),
    ]
    assert render(RESULTS, "").count("**missed**") == 2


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


def test_bars_are_as_long_as_their_figures():
    bars = [each for each in ElementTree.fromstring(draw(judge(RESULTS))) if each.get("class") != "page"]
    widths = [float(each.get("width")) for each in bars if each.tag.endswith("rect")][2:]
    shares = [ours / other for ours, other in zip(widths[::2], widths[1::2], strict=True)]
    assert shares == pytest.approx([0.75, 0.1])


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
