"""The metrics of `--request-memory-bytes`."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tokenbus_frontend.request.memory import Memory


def memory_gauges(memory: Memory) -> Iterator[Metric]:
    for name, help, value in (
        ("tokenbus_request_memory_bytes", "Memory that open requests have claimed", memory.used),
        ("tokenbus_request_memory_limit_bytes", "Memory that open requests may claim", memory.size),
        ("tokenbus_requests_waiting_for_memory", "Requests that wait for memory", len(memory.waiting)),
    ):
        yield GaugeMetricFamily(name, help, value)
    yield CounterMetricFamily(
        "tokenbus_memory_refusals", "Requests ended for lack of memory", memory.refusals
    )
