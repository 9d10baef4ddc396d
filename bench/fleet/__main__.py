"""The command line of `make bench-fleet`."""

import argparse
import os
import shutil
import statistics
from collections.abc import Callable, Coroutine
from typing import TypeVar

import uvloop
from tokenizers import Tokenizer

from bench.cost.environments import Peers, Version, deployed_python, describe_python, install_tokenbus
from bench.cost.prompts import Prompts
from bench.cost.scenes import Session
from bench.cost.stacks import Launcher
from bench.fleet.failover import measure_failover
from bench.fleet.scale import measure_scale
from tests.support.cluster import Cluster
from tests.support.hub import download_model

T = TypeVar("T")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fleet")
    parser.add_argument("--workers", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="and as many kills; default: %(default)s")
    parser.add_argument(
        "--clock-ms", type=float, default=2, help="most error of a worker's clock; default: 2"
    )
    options, load = parser.parse_args(), os.getloadavg()[0]
    if options.workers < 3 or options.rounds < 1:
        parser.error("it takes at least 3 workers and 1 round")
    folder, python = download_model(), install_tokenbus(deployed_python())
    session = Session(Prompts(Tokenizer.from_file(str(folder / "tokenizer.json"))), set(), options.rounds)

    def play(scene: Callable[[Launcher], Coroutine[None, None, T]]) -> T:
        with Cluster(nats=False) as cluster:
            print(f"The logs are in {cluster.folder}, and are kept on failure.", flush=True)
            result = uvloop.run(
                scene(Launcher(cluster, folder, [Version("tokenbus", python)], Peers(None, None)))
            )
        shutil.rmtree(cluster.folder)
        return result

    scale = play(
        lambda launcher: measure_scale(session, launcher, (2, options.workers), options.clock_ms / 1000)
    )
    pauses = play(lambda launcher: measure_failover(session, launcher, options.rounds))
    print("\n| Workers | Idle frontend | CPU per request | Ratio | Sent a second | Heard a second | NATS |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for workers, each in scale.items():
        sent, heard = (
            f"{each[f'{way}_msgs']:,.0f} ({each[f'{way}_bytes'] / 1e6:.2f} MB)" for way in ("in", "out")
        )
        print(
            f"| {workers:,} | {each['idle_cores']:.1%} of a core | {each['cpu_us']:,.0f} µs "
            f"| {each['cpu_us'] / scale[2]['cpu_us']:.2f} | {sent} | {heard} | {each['nats_cores']:.1%} |"
        )
    print(
        f"\nAfter {options.rounds} kills, {len(pauses)} streams paused for a median of "
        f"{statistics.median(pauses):.3f} s, and at most {max(pauses):.3f} s.\n"
        f"{describe_python(python)} on {os.cpu_count()} cores, at a load average of {load:.1f} beforehand."
    )


if __name__ == "__main__":
    main()
