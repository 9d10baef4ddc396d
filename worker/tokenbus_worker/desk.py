"""A worker's side of the protocol, with no I/O: messages and time in, jobs and messages out."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from tokenbus_protocol import rules
from tokenbus_protocol.card import ModelCard, card_digest, decode_card, encode_card
from tokenbus_protocol.messages import (
    CacheRequest,
    Cancel,
    CardReply,
    CardRequest,
    Fault,
    Heartbeat,
    Hello,
    Lease,
    Ledger,
    Message,
    Slice,
    Step,
    Submit,
)
from tokenbus_protocol.subjects import Subjects
from tokenbus_worker.adapters import Adapters
from tokenbus_worker.cache_reporter import CacheReporter
from tokenbus_worker.engines.base import Engine
from tokenbus_worker.precedence import gives_way_to
from tokenbus_worker.run import Run

if TYPE_CHECKING:
    from tokenbus_worker.spans import Spans

logger = logging.getLogger(__name__)

# Far longer than a message can be under way, so a stale one still meets the serial that outdates it.
_FORGET_FRONTEND_SECONDS = 600.0


class _Account:
    """What the worker holds for one frontend."""

    def __init__(self, desk: "Desk", frontend: str) -> None:
        self.frontend = frontend
        self.serial = 0
        self.heard = 0.0
        self.expects_jobs_until = 0.0
        self.runs: dict[int, Run] = {}
        self.flex_jobs = 0
        self.slices: list[Slice] = []
        self._desk = desk

    @property
    def ordinary_jobs(self) -> int:
        return len(self.runs) - self.flex_jobs

    def post(self, news: Slice) -> None:
        if not self.slices:
            self._desk.flush_soon(self)
        self.slices.append(news)

    def release(self, run: Run) -> None:
        del self.runs[run.request]
        self.flex_jobs -= run.is_flex
        self._desk.count_end(run)


class Desk:
    def __init__(
        self,
        engine: Engine,
        identity: Heartbeat,
        card: bytes,
        subjects: Subjects,
        send: rules.Send,
        clock: Callable[[], float],
        call_soon: Callable[[Callable[[], None]], object],
    ) -> None:
        self.running = 0
        # Of those that are running.
        self.flex_jobs = 0
        self.is_serving = True
        self.outcomes = Counter[str]()
        self.adapters = Adapters()
        self.spans: Spans | None = None
        self._tokens_of_ended = 0
        self._engine = engine
        self.identity = identity
        self._card = card
        # The cards whose jobs it can still run. A frontend that names none never notices a change of card.
        self._honoured = {"", identity.card}
        self._subjects = subjects
        self._send = send
        self._clock = clock
        self._call_soon = call_soon
        self._cache = CacheReporter(identity.worker, engine.holdings, subjects, send, call_soon)
        self._accounts: dict[str, _Account] = {}
        self._unflushed: list[_Account] = []
        self._announced = -rules.HEARTBEAT_SECONDS
        # The highest `_fullness` since the last heartbeat.
        self._fullest = 0

    @property
    def generated_tokens(self) -> int:
        runs = (run for account in self._accounts.values() for run in account.runs.values())
        return self._tokens_of_ended + sum(run.generated for run in runs)

    @property
    def has_work(self) -> bool:
        now = self._clock()
        return bool(self.running) or any(now < each.expects_jobs_until for each in self._accounts.values())

    def receive(self, message: Message) -> None:
        match message:
            case Submit() | Lease():
                account = self._accounts.get(message.frontend)
                if account is None:
                    account = self._accounts[message.frontend] = _Account(self, message.frontend)
                if message.serial <= account.serial:
                    return
                account.serial, account.heard = message.serial, self._clock()
                if isinstance(message, Submit):
                    self._start(account, message)
                else:
                    self._renew(account, message)
            case Cancel():
                account = self._accounts.get(message.frontend)
                run = account.runs.get(message.request) if account else None
                if run is not None and run.attempt <= message.attempt:
                    run.abort()
            case CardRequest():
                self._send(self._subjects.frontend(message.frontend), CardReply(self._card))
            case CacheRequest():
                self._cache.request(message)
            case Hello():
                self.announce()

    def tick(self) -> None:
        now = self._clock()
        for account in list(self._accounts.values()):
            silence = now - account.heard
            if account.runs and silence > rules.FRONTEND_SILENCE_SECONDS:
                logger.warning(
                    "Frontend %s is silent: freeing %d requests", account.frontend, len(account.runs)
                )
                for run in list(account.runs.values()):
                    run.abort()
            elif silence > _FORGET_FRONTEND_SECONDS:
                del self._accounts[account.frontend]
        self._cache.tick()
        has_opened = self._fullness() < self._fullest
        if has_opened or now - self._announced >= rules.HEARTBEAT_SECONDS:
            self.announce()

    def offer(self, card: ModelCard, capacity: int) -> None:
        """Announce what the engine serves from now on. The jobs that it has keep running."""
        if self._card:
            earlier = decode_card(self._card)
            if not (rules.covers(card, earlier) and set(card.names) >= set(earlier.names)):
                self._honoured.clear()
        self._card = encode_card(card)
        digest = card_digest(self._card)
        self._honoured.add(digest)
        self.identity = msgspec.structs.replace(
            self.identity, names=card.names, card=digest, capacity=capacity
        )
        self.announce()

    def announce(self) -> None:
        self._announced = self._clock()
        self._fullest = self._fullness()
        accounts = self._accounts.items()
        heartbeat = msgspec.structs.replace(
            self.identity,
            state=self.identity.state if self.is_serving else "draining",
            warm=list(self.adapters.warm),
            running=self.running - self.flex_jobs,
            cache_serial=self._cache.serial,
            running_by_frontend={name: each.ordinary_jobs for name, each in accounts if each.ordinary_jobs},
            flex_by_frontend={name: each.flex_jobs for name, each in accounts if each.flex_jobs},
        )
        self._send(self._subjects.heartbeats, heartbeat)

    def enter(self, state: str) -> None:
        self.identity = msgspec.structs.replace(self.identity, state=state)
        self.announce()

    def stop_taking_work(self) -> None:
        self.is_serving = False
        self.announce()

    def hand_back(self, fault: Fault) -> None:
        """Give up every job, for its frontend to place elsewhere."""
        for account in self._accounts.values():
            for run in list(account.runs.values()):
                run.abort(fault)
        self._flush()

    def flush_soon(self, account: _Account) -> None:
        if not self._unflushed:
            self._call_soon(self._flush)
        self._unflushed.append(account)

    def count_end(self, run: Run) -> None:
        self.running -= 1
        self.flex_jobs -= run.is_flex
        self.outcomes[run.outcome] += 1
        self._tokens_of_ended += run.generated
        if run.adapter:
            self.adapters.job_ended(run.adapter)
        if self.spans is not None:
            self.spans.ended(run)

    def _start(self, account: _Account, submit: Submit) -> None:
        if earlier := account.runs.get(submit.request):
            earlier.abort()
        has_room = self._has_room(account, submit)
        run = account.runs[submit.request] = Run(submit, account.post, account.release)
        self.running += 1
        if run.is_flex:
            self.flex_jobs += 1
            account.flex_jobs += 1
        if self.spans is not None:
            self.spans.started(run, submit)
        if self.running >= self.identity.capacity:
            self._fullest = max(self._fullest, self._fullness())
        if not self._is_meant_for_now(submit):
            run.end(Fault("draining"))
        elif not (self._make_way(run, has_room) or has_room):
            run.end(Fault("busy"))
        else:
            if submit.job.adapter:
                run.adapter = submit.job.adapter
                self.adapters.job_began(run.adapter)
            try:
                run.cancel = self._engine.submit(submit.job, submit.resumed, run)
            except Exception as error:
                logger.exception("The engine could not take a job")
                run.fail(type(error).__name__)

    def _has_room(self, account: _Account, submit: Submit) -> bool:
        capacity = self.identity.capacity
        if submit.is_flex:
            spare_slots = capacity - (self.running - self.flex_jobs)
            return rules.has_room_for_flex(spare_slots, account.flex_jobs, *self._other_flex(account))
        return submit.admitted or rules.has_room(capacity, account.ordinary_jobs, *self._others(account))

    def _make_way(self, newcomer: Run, is_within_share: bool) -> bool:
        """Hand back the jobs that it should not wait for in the engine. Returns whether there were any."""
        before = self.running
        while self.running > self.identity.capacity:
            by_frontend = [account.runs.values() for account in self._accounts.values()]
            if (run := gives_way_to(newcomer, by_frontend, is_within_share)) is None:
                break
            run.abort(Fault("busy"))
        return self.running < before

    def _fullness(self) -> int:
        """1 with no free slot, and 2 if flex jobs hold none of them either."""
        capacity = self.identity.capacity
        return (self.running >= capacity) + (self.running - self.flex_jobs >= capacity)

    def _is_meant_for_now(self, submit: Submit) -> bool:
        """The frontend chose this worker by what it last heard."""
        identity, adapter = self.identity, submit.job.adapter
        if not self.is_serving or identity.state == "paused" or submit.card not in self._honoured:
            return False
        return submit.weights in (None, identity.weights.stamp) and (
            not adapter or adapter in self.adapters.copies
        )

    def _renew(self, account: _Account, lease: Lease) -> None:
        account.expects_jobs_until = account.heard + 2 * rules.LEASE_SECONDS if lease.expected else 0.0
        for run in list(account.runs.values()):
            if lease.attempts.get(run.request) != run.attempt:
                run.abort()
        # The ledger must not count tokens that are still to be sent.
        self._flush()
        positions = {request: run.position for request, run in account.runs.items()}
        ledger = Ledger(self.identity.worker, lease.serial, positions)
        self._send(self._subjects.frontend(account.frontend), ledger)

    def _flush(self) -> None:
        accounts, self._unflushed = self._unflushed, []
        for account in accounts:
            slices, account.slices = account.slices, []
            step = Step(self.identity.worker, slices, *self._others(account))
            if self.flex_jobs:
                step.other_flex_jobs, step.other_flex_frontends = self._other_flex(account)
            self._send(self._subjects.frontend(account.frontend), step)

    def _others(self, account: _Account) -> tuple[int, int]:
        jobs = self.running - self.flex_jobs - len(account.runs) + account.flex_jobs
        if not jobs:
            return 0, 0
        accounts = self._accounts.values()
        return jobs, sum(
            1 for other in accounts if len(other.runs) > other.flex_jobs and other is not account
        )

    def _other_flex(self, account: _Account) -> tuple[int, int]:
        frontends = sum(1 for other in self._accounts.values() if other.flex_jobs and other is not account)
        return self.flex_jobs - account.flex_jobs, frontends
