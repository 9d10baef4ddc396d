"""The command line of `make bench-routing`."""

import argparse
import os
import platform
import shutil
import sys
from pathlib import Path

import uvloop

from bench.routing.report import POLICIES, cost_table, routing_table
from bench.routing.scenes import Plan, Scenes
from tests.support.cluster import Cluster

_DOCS = Path(__file__).parents[2] / "docs" / "routing.md"
_BEGIN, _END = "<!-- begin: make bench-routing -->\n", "<!-- end: make bench-routing -->\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.routing")
    parser.add_argument("--write-docs", action="store_true", help="put the figures into docs/routing.md")
    arguments, load = parser.parse_args(), os.getloadavg()[0]
    with Cluster() as cluster:
        print(f"This takes about a minute. The logs are in {cluster.folder}.\n", flush=True)
        lines, missed = uvloop.run(routing_table(Scenes(cluster, Plan(), POLICIES)))
    shutil.rmtree(cluster.folder)
    machine = (
        f"Measured on {os.cpu_count()} {platform.machine()} cores with Python {platform.python_version()}, "
        f"at a load average of {load:.1f} beforehand."
    )
    verdict = f"Missed their targets: {', '.join(missed)}." if missed else "Every target was met."
    figures = "\n".join([*lines, "", *cost_table(), "", f"{machine} {verdict}", ""])
    print(figures)
    if arguments.write_docs:
        before, _, rest = _DOCS.read_text().partition(_BEGIN)
        _DOCS.write_text(before + _BEGIN + figures + _END + rest.partition(_END)[2])
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
