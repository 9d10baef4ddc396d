"""The command line of `make bench`."""

import argparse
import gc
import json
import os
import platform
import re
import shutil
import sys
import time
from pathlib import Path

import uvloop
from tokenizers import Tokenizer

from bench.cost.chart import draw
from bench.cost.environments import (
    ROOT,
    VLLM_RELEASE,
    Peers,
    Version,
    deployed_python,
    describe_python,
    install_dynamo,
    install_earlier,
    install_tokenbus,
    install_vllm,
    version,
)
from bench.cost.prompts import Prompts
from bench.cost.report import render, render_against, with_figures
from bench.cost.rows import BASE_LOAD, OURS, ROWS, judge
from bench.cost.scenes import SCENES, Rounds, Session
from bench.cost.stacks import Launcher
from tests.support.cluster import Cluster
from tests.support.hub import download_model
from tests.support.releases import UnknownCommit

_LOADS = [load for loads in SCENES for load in loads]


def main() -> int:
    options = _parse_arguments()
    python = options.python or deployed_python()
    ours = install_tokenbus(python)
    peers = Peers(
        None if options.without_dynamo else install_dynamo(python),
        None if options.without_vllm else install_vllm(),
    )
    versions = [Version(OURS, ours)]
    if options.against:
        try:
            versions.append(install_earlier(options.against, python, ours))
        except UnknownCommit as error:
            sys.exit(str(error))
    wanted = set(options.rows)
    if any(row.against == "base" and row.load in wanted for row in ROWS):
        wanted.add(BASE_LOAD)
    setting, started = _describe_setting(ours, peers, options.rounds), time.monotonic()
    results = _run(wanted, options.rounds, versions, peers)
    if options.against:
        figures = f"{render_against(results, options.against)}\n\n{setting}"
    else:
        figures = render(results, setting)
    print(f"\n{figures}\n\nIt took {time.monotonic() - started:.0f} s. All rounds are in {options.out}.")
    _write(options.out, results, setting)
    if options.write_docs:
        page = ROOT / "docs" / "performance.md"
        page.write_text(with_figures(page.read_text(), figures))
        page.with_suffix(".svg").write_text(draw(judge(results)))
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.cost")
    add = parser.add_argument
    add("--rows", nargs="+", choices=_LOADS, default=_LOADS, metavar="ROW", help=f"of: {' '.join(_LOADS)}")
    add("--rounds", type=int, help="default: 5, or 4 with --against")
    add("--python", type=Path, help="path of the frontends' interpreter; default: one like the image's")
    add("--without-dynamo", action="store_true", help="leave out NVIDIA Dynamo")
    add("--without-vllm", action="store_true", help="leave out vLLM's Rust frontend")
    add("--without-peers", action="store_true", help="measure tokenbus alone")
    add("--against", metavar="COMMIT", help="compare with an earlier commit, in place of the peers")
    add("--out", type=Path, default=ROOT / ".tools" / "bench", help="folder for figures.json and chart.svg")
    add("--write-docs", action="store_true", help="rewrite the figures and the chart in docs/")
    options = parser.parse_args()
    if options.without_peers or options.against:
        options.without_dynamo = options.without_vllm = True
    if options.against:
        # An earlier commit may take all of the machine's memory.
        options.rows = [row for row in options.rows if row != "noise"]
    if options.rounds is None:
        # Of two versions, each then goes first equally often.
        options.rounds = 4 if options.against else 5
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.write_docs and (
        options.without_dynamo or options.without_vllm or set(options.rows) != set(_LOADS)
    ):
        parser.error("--write-docs needs a full run against both peers")
    if sys.platform != "linux":
        parser.error("this benchmark needs Linux")
    return options


def _run(wanted: set[str], rounds: int, versions: list[Version], peers: Peers) -> Rounds:
    folder = download_model()
    session = Session(Prompts(Tokenizer.from_file(str(folder / "tokenizer.json"))), wanted, rounds)
    # A collection in this process would be taken for a frontend's pause.
    gc.disable()
    for loads, scene in SCENES.items():
        if wanted.intersection(loads):
            with Cluster(nats=False) as cluster:
                print(f"Starting. The logs are in {cluster.folder}, and are kept on failure.", flush=True)
                uvloop.run(scene(session, Launcher(cluster, folder, versions, peers)))
            shutil.rmtree(cluster.folder)
            gc.collect()
    return session.results


def _describe_setting(ours: Path, peers: Peers, rounds: int) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    releases = [describe_python(ours), f"tokenizers {version(ours, 'tokenizers')}"]
    if peers.vllm_program:
        releases.append(f"vLLM {VLLM_RELEASE}")
    if peers.dynamo_python:
        releases.append(f"Dynamo {version(peers.dynamo_python, 'ai-dynamo')}")
    return (
        f"Medians of {rounds} rounds on {os.cpu_count()} cores ({processor}), "
        f"with a load average of {os.getloadavg()[0]:.1f} beforehand.\n"
        f"{', '.join(releases)}."
    )


def _write(folder: Path, results: Rounds, setting: str) -> None:
    outcomes = judge(results)
    table = [
        vars(each.row)
        | {
            "ours": each.ours,
            "peers": each.peers,
            "other": each.other,
            "share": each.share,
            "met": each.is_met,
        }
        for each in outcomes
    ]
    folder.mkdir(parents=True, exist_ok=True)
    figures = {"setting": setting, "table": table, "rounds": results}
    (folder / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")
    (folder / "chart.svg").write_text(draw(outcomes))


if __name__ == "__main__":
    sys.exit(main())
