"""Workers with no engine, on one connection, that broadcast what busy ones do. They answer with one token.

python -m bench.fleet.mocks COUNT CLOCK_ERROR_SECONDS [options of `tokenbus worker`]
"""

import asyncio
import itertools
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

import uvloop

from tokenbus.command_line import parse_command_line
from tokenbus_protocol.card import ModelCard, card_digest, encode_card
from tokenbus_protocol.job import PromptReport
from tokenbus_protocol.mark_set import BUCKETS
from tokenbus_protocol.marks import marks_of
from tokenbus_protocol.messages import (
    CacheRequest,
    CacheSnapshot,
    CacheUpdate,
    CardReply,
    CardRequest,
    Heartbeat,
    Lease,
    Ledger,
    Message,
    Slice,
    Step,
    Submit,
)
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.rules import TICK_SECONDS
from tokenbus_protocol.subjects import new_process_id
from tokenbus_worker.engines.load import make_engine

READY = "The mocks are serving"
# As in docs/sizing.md: each update stores one prompt, and evicts another.
UPDATES_PER_SECOND, _PROMPT_TOKENS = 10, 2400
_CAPACITY, _OTHER_FRONTENDS = 256, 56
_CACHED_PROMPTS = 20
_WORD = 260


class Mock:
    def __init__(self, bus: Bus, names: list[str], card: bytes, digest: str) -> None:
        self.id = new_process_id()
        self._bus = bus
        self._card = card
        self._cached: deque[list[bytes]] = deque()
        jobs = {new_process_id(): 1 for _ in range(_OTHER_FRONTENDS)}
        self._heartbeat = Heartbeat(self.id, names, digest, _CAPACITY, "serving", len(jobs), jobs)
        self._heartbeat.standing, self._heartbeat.flex_by_frontend = 0, {}

    def report_cache(self, prompts: Iterator[list[bytes]]) -> None:
        bus, heartbeat, cached = self._bus, self._heartbeat, self._cached
        heartbeat.cache_serial += 1
        cached.append(marks := next(prompts))
        removed = cached.popleft() if len(cached) > _CACHED_PROMPTS else []
        bus.send(bus.subjects.cache_updates, CacheUpdate(self.id, heartbeat.cache_serial, marks, removed))

    def announce(self) -> None:
        self._bus.send(self._bus.subjects.heartbeats, self._heartbeat)

    def receive(self, message: Message) -> None:
        reply: Message
        match message:
            case Submit():
                report = PromptReport(len(message.job.prompt_token_ids()))
                news = Slice(message.request, message.attempt, 0, [_WORD], finish="length", prompt=report)
                reply = Step(self.id, [news], _OTHER_FRONTENDS, _OTHER_FRONTENDS)
            case Lease():
                reply = Ledger(self.id, message.serial)
            case CardRequest():
                reply = CardReply(self._card)
            case CacheRequest():
                reply = CacheSnapshot(self.id, self._heartbeat.cache_serial, [b""] * BUCKETS)
            case _:
                return
        self._bus.send(self._bus.subjects.frontend(message.frontend), reply)


async def main(count: int, clock_error: float, arguments: list[str]) -> None:
    settings = parse_command_line(["worker", *arguments], {}).worker_settings()
    card: ModelCard = await make_engine(settings).start()
    encoded, bus = encode_card(card), Bus(settings, "mocks")
    digest = card_digest(encoded)
    await bus.connect()
    mocks = [Mock(bus, card.names, encoded, digest) for _ in range(count)]
    for mock in mocks:
        await bus.subscribe(bus.subjects.worker(mock.id), mock.receive)
    prompts = itertools.cycle([list(marks_of([number] * _PROMPT_TOKENS, None)) for number in range(1009)])
    print(READY, flush=True)
    agenda: list[tuple[float, Callable[[], None]]] = []
    for mock in mocks:
        # A worker sends its heartbeat on a tick of its own clock, and an update at any time.
        tick = random.randrange(round(1 / TICK_SECONDS)) * TICK_SECONDS
        agenda.append(((tick + random.uniform(-clock_error, clock_error)) % 1, mock.announce))
        report = partial(mock.report_cache, prompts)
        agenda += [(random.random(), report) for _ in range(UPDATES_PER_SECOND)]
    agenda.sort(key=itemgetter(0))
    for second in itertools.count(time.monotonic()):
        for offset, send in agenda:
            if (wait := second + offset - time.monotonic()) > 0:
                await asyncio.sleep(max(wait, 0.001))
            send()
        await asyncio.sleep(0)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
