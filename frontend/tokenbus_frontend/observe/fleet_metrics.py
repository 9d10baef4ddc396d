"""The gauges of the fleet, read from its state at each scrape."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_protocol.process.metrics import bus_metrics


def model_labels(fleet: Fleet) -> list[str]:
    pools = fleet.roster.pools.values()
    return sorted({*fleet.first_names.values(), *(pool.card.names[0] for pool in pools)})


def fleet_gauges(fleet: Fleet, models: list[str]) -> Iterator[Metric]:
    queued, running, prefilling, workers, capacity = (Counter[str]() for _ in range(5))
    # Apart, since autoscalers and alerts take the others for demand that must be met now.
    flex_queued, flex_running = Counter[str](), Counter[str]()
    for waiters, counts in ((fleet.waiters, queued), (fleet.flex_waiters, flex_queued)):
        for name, count in waiters.items():
            counts[fleet.first_names.get(name, "")] += count
    pools = fleet.roster.pools
    for pool in pools.values():
        model = pool.card.names[0]
        for order in pool.open_orders:
            is_running = any(ticket.peer is not None for ticket in order.tickets)
            (flex_queued if order.is_flex else queued)[model] += order.is_waiting
            (flex_running if order.is_flex else running)[model] += is_running
            prefilling[model] += not order.is_flex and any(ticket.is_prefilling for ticket in order.tickets)
    for peer in fleet.roster.peers.values():
        if peer.is_serving and peer.card in pools and peer.heartbeat.role == "whole":
            model = pools[peer.card].card.names[0]
            workers[model] += 1
            capacity[model] += peer.capacity
    for name, help, counts in (
        ("tokenbus_queued_requests", "Requests that wait for a worker, other than flex", queued),
        ("tokenbus_running_requests", "Requests that are on a worker, other than flex", running),
        ("tokenbus_queued_flex_requests", "Flex requests that wait for a spare slot", flex_queued),
        ("tokenbus_running_flex_requests", "Flex requests that are on a worker", flex_running),
        (
            "tokenbus_prefilling_requests",
            "Requests that are on a prefill worker, other than flex",
            prefilling,
        ),
        ("tokenbus_workers", "Workers that take requests", workers),
        ("tokenbus_capacity_jobs", "Jobs that those workers run at once", capacity),
    ):
        family = GaugeMetricFamily(name, help, labels=["model"])
        for model in models:
            family.add_metric([model], counts[model])
        yield family
    yield from bus_metrics(fleet.bus)
