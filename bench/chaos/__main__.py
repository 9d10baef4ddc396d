"""The command line of `make chaos`."""

import argparse
import contextlib
import dataclasses
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import uvloop

from bench.chaos.containers import Containers
from bench.chaos.processes import Processes
from bench.chaos.run import Plan, run_chaos
from bench.chaos.site import Site
from tests.support.cluster import Cluster
from tests.support.compose_cluster import ComposeCluster
from tests.support.images import Images


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.chaos")
    parser.add_argument("--containers", action="store_true", help="in the compose cluster; takes root")
    for name, default in dataclasses.asdict(Plan()).items():
        parser.add_argument(f"--{name}", type=_positive, default=default, help="default: %(default)s")
    options = vars(parser.parse_args())
    open_site = _containers if options.pop("containers") else _processes
    plan, started, folder = Plan(**options), time.monotonic(), Path(tempfile.mkdtemp(prefix="tokenbus-"))
    print(f"{plan}\nThe logs go to {folder}, and are kept if the run fails.\n", flush=True)
    with open_site(folder, plan) as site:
        report = uvloop.run(run_chaos(site, plan))
    seconds, load = time.monotonic() - started, os.getloadavg()[0]
    print(f"{report}\nIt took {seconds:.0f} s on {os.cpu_count()} cores, at a load average of {load:.1f}.")
    if report.problems():
        return 1
    shutil.rmtree(folder)
    return 0


@contextlib.contextmanager
def _processes(folder: Path, plan: Plan) -> Iterator[Site]:
    with Cluster(folder, jetstream=True) as cluster:
        yield Processes(cluster, plan.workers, random.Random(plan.seed))


@contextlib.contextmanager
def _containers(folder: Path, plan: Plan) -> Iterator[Site]:
    with ComposeCluster(folder, Images(), workers=plan.workers) as cluster:
        try:
            yield Containers(cluster, random.Random(plan.seed))
        finally:
            (folder / "containers.log").write_text(cluster.run("logs", "--no-color", check=False).stdout)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, at least 1")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
