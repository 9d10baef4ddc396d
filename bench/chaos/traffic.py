"""Clients that send cases without a break, and what became of each request."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.chaos.cases import Case
from bench.chaos.client import Client, Exchange
from bench.chaos.transcript import Transcript, Verdict, has_error, judge, transcribe

REQUEST_ID = re.compile(rb"[0-9a-f]{32}")
_HANG_UP_SHARE = 0.03
_SLOW_SHARE = 0.03


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    reason: str
    # "plain", "slow" or "hung up".
    manner: str
    # Ollama's replies have none.
    id: bytes | None
    started: float
    ended: float
    # Only for a stream of one choice that was read promptly: elsewhere the gaps say nothing.
    pause: float | None


class Traffic:
    def __init__(
        self, urls: list[str], key: str, clients: int, cases: list[Case], chance: random.Random
    ) -> None:
        self._clients = [Client(urls[index % len(urls)], key) for index in range(clients)]
        self._cases = cases
        self._chance = chance
        self._expected: dict[Case, Transcript] = {}

    async def record(self) -> None:
        """Take the undisturbed reply to every case."""
        cases = iter(self._cases)
        await asyncio.gather(*(self._record(client, cases) for client in self._clients))

    async def send(self, is_enough: Callable[[int], bool]) -> list[Outcome]:
        """Send random cases until `is_enough` of the number answered."""
        outcomes: list[Outcome] = []

        async def keep_sending(client: Client) -> None:
            while not is_enough(len(outcomes)):
                outcomes.append(await self._send_one(client))
            client.close()

        await asyncio.gather(*map(keep_sending, self._clients))
        return outcomes

    async def _record(self, client: Client, cases: Iterator[Case]) -> None:
        for case in cases:
            exchange = await client.send(case)
            body = b"".join(exchange.chunks)
            if exchange.status != 200 or not exchange.is_whole or has_error(body):
                raise RuntimeError(
                    f"With no fault, {case.path} got {exchange.status} {exchange.failure} {body!r}"
                )
            self._expected[case] = transcribe(body)
        client.close()

    async def _send_one(self, client: Client) -> Outcome:
        case, draw, patience = self._chance.choice(self._cases), self._chance.random(), self._chance.random()
        hang_up_after = 0.01 + patience / 2 if draw < _HANG_UP_SHARE else None
        slow = draw > 1 - _SLOW_SHARE
        exchange = await client.send(case, hang_up_after=hang_up_after, slow=slow)
        body = b"".join(exchange.chunks)
        verdict, reason = self._judge(case, exchange, body)
        manner = "slow" if slow else "plain" if exchange.is_whole or exchange.failure else "hung up"
        id = REQUEST_ID.search(body, 0, 400)
        pause = exchange.pause if case.stream and case.has_one_choice and manner == "plain" else None
        reason = reason and f"{case.path}: {reason}"
        return Outcome(verdict, reason, manner, id and id[0], exchange.started, time.monotonic(), pause)

    def _judge(self, case: Case, exchange: Exchange, body: bytes) -> tuple[Verdict, str]:
        if exchange.failure:
            return "lost", exchange.failure
        if exchange.status not in (0, 200):
            return "lost", f"status {exchange.status}: {body!r}"
        return judge(self._expected[case], body, is_whole=exchange.is_whole)
