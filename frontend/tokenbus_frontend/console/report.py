"""The fleet as one frontend sees it: the content of `/fleet.json`."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_protocol.marks import MARK_ENDS

# By depth, the tokens that a mark adds to the one before it.
_MARK_TOKENS = [end - start for start, end in pairwise((0, *MARK_ENDS))]
# Streams wait while a report is made, so a large cache is sampled.
_MOST_MARKS_READ = 2048


def report_fleet(fleet: Fleet) -> Json:
    workers = [
        _describe_worker(peer, peer.card in fleet.roster.pools) for peer in fleet.roster.peers.values()
    ]
    workers.sort(key=lambda worker: (worker["names"], worker["worker"]))
    offered, queued = fleet.models(), _queued_by_name(fleet)
    models = [
        {
            "name": name,
            **_add_up([worker for worker in workers if name in worker["names"]]),
            "queued": queued[name],
            "can_chat": name in offered and offered[name].can_chat,
            "abilities": offered[name].card.abilities if name in offered else [],
        }
        for name in sorted(fleet.first_names)
    ]
    return {"bus_connected": fleet.bus.client.is_connected, "models": models, "workers": workers}


def merge_reports(reports: Sequence[Json]) -> Json:
    """A frontend's processes all see the same fleet, but each counts only its own requests."""
    return {
        "bus_connected": all(report["bus_connected"] for report in reports),
        "models": _merge([report["models"] for report in reports], "name", ["queued"]),
        "workers": _merge(
            [report["workers"] for report in reports], "worker", ["prompt_tokens", "hit_tokens"]
        ),
    }


def _merge(tables: list[list[Json]], key: str, counts: list[str]) -> list[Json]:
    merged: dict[str, Json] = {}
    for table in tables:
        for row in table:
            if (first := merged.setdefault(row[key], row)) is not row:
                first.update({name: first[name] + row[name] for name in counts})
    return list(merged.values())


def _queued_by_name(fleet: Fleet) -> Counter[str]:
    queued = fleet.waiters + fleet.flex_waiters
    for pool in fleet.roster.pools.values():
        waiting = sum(order.is_waiting for order in pool.open_orders)
        queued.update(dict.fromkeys(pool.card.names, waiting))
    return queued


def _describe_worker(peer: Peer, has_card: bool) -> Json:
    heartbeat = peer.heartbeat
    state = "prefilling" if (heartbeat.role, heartbeat.state) == ("prefill", "serving") else heartbeat.state
    return {
        "worker": peer.id,
        "names": heartbeat.names + [each.name for each in peer.applied.values() if each.name and each.value],
        "state": "draining" if not peer.is_serving else state if has_card else "joining",
        "running": len(peer.tickets) + peer.other_jobs + peer.other_flex_jobs,
        "capacity": peer.capacity,
        "host": heartbeat.host,
        "engine": heartbeat.engine,
        "cache_tokens": None if peer.cache is None else tokens_under(peer.cache.marks.depths()),
        "prompt_tokens": peer.prompt_tokens,
        "hit_tokens": peer.hit_tokens,
    }


def tokens_under(depths: bytes) -> int:
    sample = depths[:: len(depths) // _MOST_MARKS_READ + 1]
    return sum([_MARK_TOKENS[depth] for depth in sample]) * len(depths) // max(len(sample), 1)


def _add_up(workers: list[Json]) -> Json:
    serving = [worker for worker in workers if worker["state"] in ("serving", "pausing", "paused")]
    return {
        "workers": len(serving),
        "draining": sum(worker["state"] == "draining" for worker in workers),
        "running": sum(worker["running"] for worker in workers),
        "capacity": sum(worker["capacity"] for worker in serving),
    }
