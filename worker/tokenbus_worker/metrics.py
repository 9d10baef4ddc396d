"""A worker's own metrics, which are the same for every engine."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tokenbus_worker.desk import Desk
from tokenbus_worker.run import OUTCOMES


def desk_metrics(desk: Desk) -> Iterator[Metric]:
    model = desk.identity.names[0]
    for name, help, value in (
        ("tokenbus_worker_running_jobs", "Jobs that the engine holds", desk.running),
        ("tokenbus_worker_capacity_jobs", "Jobs that the engine runs at once", desk.identity.capacity),
    ):
        gauge = GaugeMetricFamily(name, help, labels=["model"])
        gauge.add_metric([model], value)
        yield gauge
    tokens = CounterMetricFamily("tokenbus_worker_generated_tokens", "Tokens generated", labels=["model"])
    tokens.add_metric([model], desk.generated_tokens)
    yield tokens
    help = "Times that an adapter was read into the engine's memory"
    loads = CounterMetricFamily("tokenbus_worker_adapter_loads", help, labels=["model"])
    loads.add_metric([model], desk.adapters.loads)
    yield loads
    jobs = CounterMetricFamily("tokenbus_worker_jobs", "Jobs that have ended", labels=["model", "outcome"])
    for outcome in OUTCOMES:
        jobs.add_metric([model, outcome], desk.outcomes[outcome])
    yield jobs
