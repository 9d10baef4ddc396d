"""Workers with no engine, on one connection, that broadcast what busy ones do. They answer with one token.

python -m bench.fleet.mocks COUNT [options of `tokenbus worker`]
"""

import asyncio
import itertools
import random
import sys
import time
from collections import deque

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
        self._turns = random.randrange(UPDATES_PER_SECOND)
        jobs = {new_process_id(): 1 for _ in range(_OTHER_FRONTENDS)}
        self._heartbeat = Heartbeat(self.id, names, digest, _CAPACITY, "serving", len(jobs), jobs)
        self._heartbeat.standing, self._heartbeat.flex_by_frontend = 0, {}

    def broadcast(self, marks: list[bytes]) -> None:
        bus, heartbeat, cached = self._bus, self._heartbeat, self._cached
        heartbeat.cache_serial += 1
        cached.append(marks)
        removed = cached.popleft() if len(cached) > _CACHED_PROMPTS else []
        bus.send(bus.subjects.cache_updates, CacheUpdate(self.id, heartbeat.cache_serial, marks, removed))
        self._turns += 1
        if self._turns % UPDATES_PER_SECOND == 0:
            bus.send(bus.subjects.heartbeats, heartbeat)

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


async def main(count: int, arguments: list[str]) -> None:
    settings = parse_command_line(["worker", *arguments], {}).worker_settings()
    card: ModelCard = await make_engine(settings).start()
    encoded, bus = encode_card(card), Bus(settings, "mocks")
    digest = card_digest(encoded)
    await bus.connect()
    mocks = [Mock(bus, card.names, encoded, digest) for _ in range(count)]
    for mock in mocks:
        await bus.subscribe(bus.subjects.worker(mock.id), mock.receive)
    # A prime number of them, so that no worker holds one twice.
    prompts = itertools.cycle([list(marks_of([number] * _PROMPT_TOKENS, None)) for number in range(1009)])
    print(READY, flush=True)
    # Evenly, since workers that start apart never share a frontend's wake-up by design.
    due = time.monotonic()
    for mock in itertools.cycle(mocks):
        mock.broadcast(next(prompts))
        due += 1 / (count * UPDATES_PER_SECOND)
        if due > (now := time.monotonic()) or mock is mocks[0]:
            await asyncio.sleep(max(due - now, 0.001))


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2:]))
