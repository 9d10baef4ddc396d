"""The command line of `make bench-batch`."""

import argparse
import os
import shutil
import sys

import uvloop

from bench.batch import scenes
from tests.support.cluster import Cluster

LEAST_BUSY = 0.9
MOST_SLOWDOWN = 1.5


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-batch")
    parser.add_argument("--seconds", type=float, default=60, help="of interactive requests in each scene")
    seconds = parser.parse_args().seconds
    print(f"This takes about {2.5 * seconds + 30:.0f} s. The load average is {os.getloadavg()[0]:.1f}.\n")
    with Cluster(jetstream=True) as cluster:
        scenes.start(cluster)
        quiet, alone, both = uvloop.run(scenes.measure(cluster, seconds))
    shutil.rmtree(cluster.folder)

    print("| Load | Slots busy | Tokens a second | First token, median | First token, 99th percentile |")
    print("|---|--:|--:|--:|--:|")
    for name, scene in (("Interactive alone", quiet), ("Batch alone", alone), ("Both", both)):
        waits = [
            f"{scene.percentile(rank) * 1000:.0f} ms" if scene.first_token_seconds else ""
            for rank in (50, 99)
        ]
        print(f"| {name} | {scene.busy:.1%} | {scene.tokens_per_second:,.0f} | {' | '.join(waits)} |")
    slowdown = both.percentile(99) / quiet.percentile(99)
    print(f"\nAlone, the batch keeps {alone.busy:.3f} of the slots busy (at least {LEAST_BUSY}).")
    print(f"Beside it, the 99th percentile is {slowdown:.2f} of the quiet one (at most {MOST_SLOWDOWN}).")
    return int(alone.busy < LEAST_BUSY or slowdown > MOST_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
