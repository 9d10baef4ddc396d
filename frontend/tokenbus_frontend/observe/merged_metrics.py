"""The metrics of a frontend's several processes, as those of one."""

import operator
from collections.abc import Callable, Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families

# The gauges of which each process sees the whole. Everything else is summed.
_COMBINE: dict[str, Callable[[float, float], float]] = {
    "tokenbus_workers": max,
    "tokenbus_capacity_jobs": max,
    "tokenbus_key_file_rejected": max,
    "tokenbus_routes_file_rejected": max,
    "tokenbus_bus_connected": min,
    "tokenbus_spending_unsaved_seconds": max,
    "process_start_time_seconds": min,
}

# A family's name, a sample's name, and its labels.
_Series = tuple[str, str, tuple[tuple[str, str], ...]]


class MergedMetrics:
    def __init__(self, processes: int) -> None:
        self._kinds: dict[str, tuple[str, str]] = {}
        # The highest seen of each process. A sum that fell would read as a restart, and be counted twice.
        self._counts: list[dict[_Series, float]] = [{} for _ in range(processes)]

    def merge(self, scrapes: Sequence[bytes | None]) -> Iterator[Metric]:
        """A process that did not answer keeps its counters, and adds nothing to the gauges."""
        totals: dict[_Series, float] = {}
        for scrape, counts in zip(scrapes, self._counts, strict=True):
            gauges = {} if scrape is None else self._read(scrape, counts)
            for series, value in (counts | gauges).items():
                combine = _COMBINE.get(series[0], operator.add)
                totals[series] = combine(totals[series], value) if series in totals else value
        families = {name: Metric(name, help, kind) for name, (help, kind) in self._kinds.items()}
        for (family, name, labels), value in totals.items():
            families[family].add_sample(name, dict(labels), value)
        yield from families.values()
        help = "Processes of this frontend that did not answer this scrape"
        yield GaugeMetricFamily("tokenbus_silent_processes", help, scrapes.count(None))

    def _read(self, scrape: bytes, counts: dict[_Series, float]) -> dict[_Series, float]:
        """Brings `counts` up to date, and returns the gauges."""
        gauges = {}
        for family in text_string_to_metric_families(scrape.decode()):
            self._kinds[family.name] = (family.documentation, family.type)
            for sample in family.samples:
                series = (family.name, sample.name, tuple(sample.labels.items()))
                if family.type == "gauge":
                    gauges[series] = sample.value
                else:
                    counts[series] = max(sample.value, counts.get(series, 0))
        return gauges
