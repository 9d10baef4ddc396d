"""The pause that streams see when their worker is killed, on a machine that does little else."""

import asyncio
import itertools
import random
import time

from bench.cost.client import Connection, Exchange
from bench.cost.scenes import STEP_MS, Session
from bench.cost.stacks import MODEL, Launcher

_STREAMS, _TOKENS = 16, 160
_GRAMMAR = {"structured_outputs": {"regex": "[a-z ]+"}}


async def measure_failover(session: Session, launcher: Launcher, kills: int) -> list[float]:
    """The longest gap of each stream that was moved. Half of the streams have a grammar."""
    stack, chance, pauses = launcher.frontend(launcher.versions[0]), random.Random(1), list[float]()
    launcher.add_workers(stack, 1, MODEL, "--sim-step-ms", STEP_MS)
    for kill in range(kills):
        launcher.add_workers(stack, 1, MODEL, "--sim-step-ms", STEP_MS)
        stack.wait_ready()
        stack.frontend.wait_until(lambda n=kill: stack.frontend.log.count(" joined with ") == n + 2, "both")
        asks = session.streams(_STREAMS // 2, _TOKENS) + session.streams(_STREAMS // 2, _TOKENS, **_GRAMMAR)
        connections = [await Connection.open(stack.port) for _ in asks]
        sending = asyncio.gather(*map(Connection.send_each, connections, asks))
        await asyncio.sleep(chance.uniform(0.8, 1.2))
        killing = asyncio.to_thread(stack.workers.pop(0)[0].kill)
        began, (replies, _) = time.perf_counter(), await asyncio.gather(sending, killing)
        log = stack.frontend.log
        for connection, [exchange] in zip(connections, replies, strict=True):
            connection.close()
            exchange.check()
            if f"Failover of {_id_of(exchange)}" in log:
                gaps = itertools.pairwise(exchange.text_arrivals())
                pauses.append(max(last - first for first, last in gaps if last > began))
    return pauses


def _id_of(exchange: Exchange) -> str:
    return exchange.parts[0].partition(b'"id":"')[2].partition(b'"')[0].decode()
