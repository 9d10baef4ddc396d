"""A cluster in which a test decides which worker holds the requests when a fault comes."""

import asyncio
import json
import re

from tests.support import tool_model
from tests.support.traffic import Exchange, completion, send
from tokenbus_protocol.process.settings import BusSettings
from tokenbus_protocol.process.survey import survey


def add_worker(cluster, *arguments, step_ms, **details):
    """Not waited for. It has no cache, so that usage does not depend on earlier requests."""
    pace = ["--sim-step-ms", step_ms, "--sim-cache-tokens", 0]
    return cluster.add_worker(
        *tool_model.worker_arguments(cluster.folder), *pace, *arguments, wait=False, **details
    )


def add_frontend(cluster, *arguments, **details):
    """Not waited for."""
    template = cluster.folder / f"defaults-{len(cluster.processes)}.json"
    template.write_text(json.dumps({"max_completion_tokens": 1000, "temperature": 0}))
    options = ["--request-template", template, "--enable-log-requests", "--expect-model", "agent"]
    return cluster.add_frontend(*options, *arguments, wait=False, **details)


def worker_id(worker):
    return worker.wait_until(lambda: re.search(r"Worker (\w+) is serving", worker.log), "its id")[1]


def wait_until_joined(frontend, worker):
    name = worker_id(worker)
    frontend.wait_ready().wait_until(lambda: _is_known(frontend, name), f"worker {name} to join")


def wait_until_missed(frontend, worker):
    name = worker_id(worker)
    frontend.wait_until(lambda: not _is_known(frontend, name), f"worker {name} to be missed")


def _is_known(frontend, name):
    return re.findall(rf"fleet\.\w+: Worker {name} (\w+)", frontend.log)[-1:] == ["joined"]


def running_jobs(cluster):
    """By worker id, as the workers themselves report it."""
    return {each.worker: each.running for each in asyncio.run(survey(BusSettings(nats=cluster.nats_url)))}


def place(frontend, requests):
    """Send the requests, and return once the frontend has taken them all."""
    expected = frontend.log.count("Received request") + len(requests)
    exchanges = send(frontend.url, requests)
    frontend.wait_until(lambda: frontend.log.count("Received request") >= expected, "the requests")
    return exchanges


def get_under_way(frontend, requests, tokens=3):
    """Return once each has had `tokens` tokens: a later request for that many has then ended."""
    exchanges = place(frontend, requests)
    Exchange(frontend.url, completion(tokens)).answer()
    assert_all_open(exchanges)
    return exchanges


def assert_all_open(exchanges):
    assert not [(each.request.path, each.text[-300:]) for each in exchanges if not each.is_alive()]


def failovers(log, cause=""):
    """The token at which each request first failed over for this cause, by request id."""
    found = re.findall(rf"Failover of (\S+) at token (\d+): .*{re.escape(cause)}", log)
    return {request: int(token) for request, token in reversed(found)}


class Stage:
    """A frontend and an unpaced spare worker, which is kept frozen while other workers take the requests."""

    def __init__(self, cluster, frontend, spare):
        self.cluster = cluster
        self.frontend = frontend
        self.spare = spare
        self._first_process = len(cluster.processes)
        self._logged_before = len(frontend.log)

    @property
    def log(self):
        """What the frontend has logged during this test."""
        return self.frontend.log[self._logged_before :]

    def victims(self, count, *arguments, step_ms=100):
        """Workers that are the only ones serving, until `bring_spare`."""
        self.spare.freeze()
        workers = [add_worker(self.cluster, *arguments, step_ms=step_ms) for _ in range(count)]
        for worker in workers:
            wait_until_joined(self.frontend, worker)
        wait_until_missed(self.frontend, self.spare)
        return workers

    def victim(self, *arguments, step_ms=100):
        return self.victims(1, *arguments, step_ms=step_ms)[0]

    def bring_spare(self):
        self.spare.thaw()
        wait_until_joined(self.frontend, self.spare)

    def clear(self):
        for process in self.cluster.processes[self._first_process :]:
            if process.running:
                process.close()
        self.bring_spare()
