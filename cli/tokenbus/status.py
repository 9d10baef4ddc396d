"""`tokenbus status`: the models, workers and unfinished work on a bus."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from tokenbus.settings import StatusSettings
from tokenbus.table import table
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.store.journals import survey_work
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.messages import Heartbeat
from tokenbus_protocol.process.survey import connected, survey

Report = dict[str, Any]

# Listed here so that the output stays the same when the heartbeat's wire format changes.
WORKER_FIELDS = ("worker", "names", "card", "state", "running", "capacity", "host", "engine", "role")


def run_status(settings: StatusSettings) -> int:
    heartbeats = asyncio.run(survey(settings))
    report = build_report([_describe(heartbeat) for heartbeat in heartbeats])
    if work := asyncio.run(_work(settings)):
        report["work"] = work
    print(json.dumps(report, indent=2) if settings.json else format_report(report, settings.namespace))
    return 0


def _describe(heartbeat: Heartbeat) -> dict[str, Any]:
    fields = {field: getattr(heartbeat, field) for field in WORKER_FIELDS}
    return fields | {"running": heartbeat.running + heartbeat.flex_jobs}


async def _work(settings: StatusSettings) -> Report | None:
    """None until somebody has left some."""
    async with connected(settings, "tokenbus status") as bus:
        try:
            return await survey_work(bus)
        except ApiError as error:
            raise StartupError(error.message) from None


def build_report(workers: Sequence[dict[str, Any]]) -> Report:
    models: dict[str, dict[str, int]] = {}
    for worker in workers:
        for name in worker["names"]:
            model = models.setdefault(name, {"workers": 0, "draining": 0, "running": 0, "capacity": 0})
            model["running"] += worker["running"]
            if worker["state"] == "draining":
                model["draining"] += 1
            elif worker.get("role") != "prefill":
                model["workers"] += 1
                model["capacity"] += worker["capacity"]
    ordered = sorted(workers, key=lambda worker: (worker["names"], worker["worker"]))
    return {"models": dict(sorted(models.items())), "workers": ordered}


def format_report(report: Report, namespace: str) -> str:
    text, work = _format_workers(report, namespace), report.get("work")
    return f"{text}\n\n{table(list(work), [work])}" if work else text


def _format_workers(report: Report, namespace: str) -> str:
    if not report["workers"]:
        return f"No workers in namespace {namespace!r}."
    models = [{"model": name, **counts} for name, counts in report["models"].items()]
    workers = [{**worker, "models": ",".join(worker["names"])} for worker in report["workers"]]
    model_columns = ("model", "workers", "draining", "running", "capacity")
    worker_columns: tuple[str, ...] = ("worker", "models", "state", "running", "capacity", "engine", "host")
    if any(worker.get("role") == "prefill" for worker in workers):
        worker_columns += ("role",)
    return table(model_columns, models) + "\n\n" + table(worker_columns, workers)
