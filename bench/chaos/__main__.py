"""The command line of `make chaos`."""

import argparse
import dataclasses
import os
import shutil
import sys
import time

import uvloop

from bench.chaos.run import Plan, run_chaos
from tests.support.cluster import Cluster


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.chaos")
    for name, default in dataclasses.asdict(Plan()).items():
        parser.add_argument(f"--{name}", type=_positive, default=default, help="default: %(default)s")
    plan, started = Plan(**vars(parser.parse_args())), time.monotonic()
    with Cluster(jetstream=True) as cluster:
        print(f"{plan}\nThe logs are in {cluster.folder}, and are kept if the run fails.\n", flush=True)
        report = uvloop.run(run_chaos(cluster, plan))
    seconds, load = time.monotonic() - started, os.getloadavg()[0]
    print(f"{report}\nIt took {seconds:.0f} s on {os.cpu_count()} cores, at a load average of {load:.1f}.")
    if report.problems():
        return 1
    shutil.rmtree(cluster.folder)
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, at least 1")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
