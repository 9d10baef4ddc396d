"""The command line of `make bench-pools`."""

import os
import shutil
import sys

import uvloop

from bench.pools import adapters, split
from tests.support.cluster import Cluster

MOST_GAP = 1 / 2
MOST_LOADS = 1 / 3
# The four workers can then just about hold all the adapters between them.
JUDGED_SLOTS = 12


def main() -> int:
    print(f"This takes about three minutes. The load average is {os.getloadavg()[0]:.1f}.\n")
    print("| Four workers | Gap, median | Gap, 99th percentile | Long prompt's first token, median |")
    print("|---|--:|--:|--:|")
    gaps = []
    for name, roles in split.LAYOUTS.items():
        with Cluster() as cluster:
            timing = uvloop.run(split.measure(split.start(cluster, roles)))
        shutil.rmtree(cluster.folder)
        gaps.append(timing.high_gap)
        figures = (timing.median_gap, timing.high_gap, timing.first_token)
        print(f"| {name} | {' | '.join(f'{seconds * 1000:.0f} ms' for seconds in figures)} |", flush=True)
    print(f"\nThe split's 99th percentile is {gaps[1] / gaps[0]:.2f} of the other's.\n")

    print("| Adapters in a worker's memory | Loads, round-robin | Loads, cache-aware | Ratio |")
    print("|--:|--:|--:|--:|")
    ratios = {}
    for slots in adapters.SLOTS:
        with Cluster() as cluster:
            urls = adapters.start(cluster, slots)
            plain, aware = (uvloop.run(adapters.loads(cluster, urls[each])) for each in adapters.POLICIES)
        shutil.rmtree(cluster.folder)
        ratios[slots] = aware / plain
        print(f"| {slots} | {plain} | {aware} | {ratios[slots]:.2f} |", flush=True)
    return int(gaps[1] > MOST_GAP * gaps[0] or ratios[JUDGED_SLOTS] > MOST_LOADS)


if __name__ == "__main__":
    sys.exit(main())
