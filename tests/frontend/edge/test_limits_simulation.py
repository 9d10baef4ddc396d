"""Several frontends' accounts on a made-up clock, joined by a bus that delays, loses and repeats."""

import heapq
import itertools
import random

import pytest

from tokenbus_frontend.edge.accounts import Accounts
from tokenbus_frontend.edge.keys import Key
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.framing import Assembler, to_frames
from tokenbus_protocol.rules import TICK_SECONDS


class Site:
    def __init__(self, frontends, seed=1, loss=0.0, **limits):
        self.random, self.loss, self.now = random.Random(seed), loss, 0.0
        self.key = Key("a", **limits)
        self.frontends, self.served, self.refusals = [], [], []
        self.running = self.most_running = self.reports = 0
        self._events, self._numbers = [], itertools.count()
        for _ in range(frontends):
            self.add_frontend()
        self.run(0.3)

    def later(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._numbers), action, arguments))

    def run(self, seconds):
        end = self.now + seconds
        while self._events and self._events[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        self.now = end

    def add_frontend(self):
        accounts = Accounts(f"frontend-{next(self._numbers)}")
        accounts.set_keys([self.key], self.now)
        self.frontends.append(accounts)
        self.later(self.random.uniform(0, TICK_SECONDS), self._tick, accounts)
        return accounts

    def set_limits(self, **limits):
        for accounts in self.frontends:
            accounts.set_keys([Key("a", **limits)], self.now)

    def offer(self, count, over=0.0, at=None, tokens=0, lasting=0.0):
        for _ in range(count):
            delay, accounts = self.random.uniform(0, over), at or self.random.choice(self.frontends)
            self.later(delay, self._request, accounts, self.now + delay, tokens, lasting)

    def serves(self, count, **details):
        before = len(self.served)
        self.offer(count, **details)
        self.run(details.get("over", 0) + 0.6)
        return len(self.served) - before

    def _request(self, accounts, arrived, tokens, lasting):
        account, others, now = accounts.use("a", self.now), accounts.others, self.now
        try:
            is_in = (
                account.hold_tokens(tokens, others, now)
                if tokens
                else account.open(others, now, now - arrived)
            )
        except ApiError as error:
            self.refusals.append(error)
            return
        if not is_in:
            self.later(TICK_SECONDS, self._request, accounts, arrived, tokens, lasting)
            return
        self.served.append(now - arrived)
        if not tokens:
            self.running += 1
            self.most_running = max(self.most_running, self.running)
            self.later(lasting, self._end, account)

    def _end(self, account):
        account.running -= 1
        self.running -= 1

    def _tick(self, accounts):
        if accounts not in self.frontends:
            return
        self.later(TICK_SECONDS, self._tick, accounts)
        if (report := accounts.tick(self.now)) is None:
            return
        self.reports += 1
        report = Assembler().feed(*to_frames(report, 2**20))
        for other in self.frontends:
            for _ in range(2 if self.random.random() < self.loss else 1):
                if self.random.random() >= self.loss:
                    delay = self.random.uniform(0.001, 0.08 if self.loss else 0.005)
                    self.later(delay, lambda other=other: other.hear(report, self.now))


@pytest.mark.parametrize("frontends", [1, 2, 8])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", [40, 600])
def test_a_burst_at_every_frontend_in_one_instant_gets_one_minutes_allowance(frontends, seed, limit):
    site = Site(frontends, seed, requests_per_minute=limit)
    site.offer(limit * 8)
    site.run(3)
    assert limit <= len(site.served) <= 1.25 * limit
    assert len(site.served) + len(site.refusals) == limit * 8


def test_a_burst_at_one_frontend_of_many_gets_the_whole_allowance():
    site = Site(8, requests_per_minute=600)
    site.offer(600, at=site.frontends[0])
    site.run(3)
    assert (len(site.served), site.refusals) == (600, [])


@pytest.mark.parametrize("loss", [0, 0.2])
@pytest.mark.parametrize(("limit", "tokens"), [("requests_per_minute", 0), ("tokens_per_minute", 500)])
def test_a_steady_flood_gets_the_rate_although_reports_are_lost_repeated_and_late(loss, limit, tokens):
    site = Site(4, loss=loss, **{limit: 120 * (tokens or 1)})
    assert site.serves(3000, over=120, tokens=tokens) == pytest.approx(120 + 2 * 120, rel=0.05)


def test_traffic_well_within_its_limits_never_waits_and_costs_one_report_a_second():
    site = Site(4, requests_per_minute=60000, max_concurrent=10000)
    assert site.serves(2000, over=20, lasting=0.5) == 2000
    assert max(site.served) == 0
    assert site.reports <= 4 * 23


@pytest.mark.parametrize("seed", range(3))
def test_concurrency_holds_across_frontends(seed):
    site = Site(4, seed, max_concurrent=32)
    site.offer(200, lasting=1)
    site.serves(2000, over=10, lasting=1)
    assert 32 <= site.most_running <= 40


def test_a_slot_freed_on_one_frontend_can_be_taken_on_another_at_once():
    site = Site(2, max_concurrent=1)
    for turn in range(20):
        site.offer(1, at=site.frontends[turn % 2], lasting=0.3)
        site.run(0.001)
        while len(site.served) + len(site.refusals) <= turn or site.running:
            site.run(0.001)
    assert (len(site.served), site.most_running) == (20, 1)


def test_a_dead_frontends_requests_stop_counting():
    site = Site(2, max_concurrent=4)
    assert site.serves(4, at=site.frontends[0], lasting=1000) == 4
    del site.frontends[0]
    assert site.serves(1) == 0
    site.run(5)
    assert site.serves(5, lasting=1) == 4


def test_what_was_spent_outlives_a_restart_of_every_frontend_in_turn():
    site = Site(2, requests_per_minute=20)
    assert site.serves(15, at=site.frontends[0]) == 15
    for _ in range(2):
        del site.frontends[0]
        site.add_frontend()
        site.run(0.3)
    assert site.serves(20, at=site.frontends[1]) == 5


def test_an_outage_leaves_no_more_debt_than_is_still_owed():
    site = Site(2, requests_per_minute=60)
    site.serves(2, at=site.frontends[0])
    site.loss = 1
    assert site.serves(50, over=100, at=site.frontends[0]) == 50
    site.loss = 0
    site.run(2)
    assert site.serves(55, at=site.frontends[1], over=1) == 55


@pytest.mark.parametrize(("limit", "tokens"), [("requests_per_minute", 0), ("tokens_per_minute", 100)])
def test_retry_after_is_long_enough_and_no_longer(limit, tokens):
    site = Site(2, **{limit: 5 * (tokens or 1)})
    first, second = site.frontends
    assert site.serves(5, at=first, tokens=tokens) == 5
    assert site.serves(1, at=second, tokens=tokens) == 0
    site.run(site.refusals[0].retry_after - 2)
    assert site.serves(1, at=first, tokens=tokens) == 0
    site.run(0.8)
    assert site.serves(1, at=first, tokens=tokens) == 1


def test_a_request_larger_than_the_limit_is_served_and_then_paid_off():
    site = Site(1, tokens_per_minute=100)
    assert site.serves(2, tokens=300) == 1
    site.run(110)
    assert site.serves(1, tokens=1) == 0
    site.run(15)
    assert site.serves(1, tokens=1) == 1


def test_a_refund_reaches_the_other_frontends():
    site = Site(2, requests_per_minute=10)
    assert site.serves(10, at=site.frontends[0]) == 10
    site.frontends[0].use("a", site.now).requests.spend(-4, site.now)
    site.run(2)
    assert site.serves(10, at=site.frontends[1]) == 4


def test_changing_a_limit_keeps_what_was_spent_but_a_lower_one_owes_at_most_a_minute():
    site = Site(1, requests_per_minute=10)
    assert site.serves(10) == 10
    site.set_limits(requests_per_minute=15)
    assert site.serves(10) == 5
    site.set_limits(requests_per_minute=2)
    assert site.serves(1) == 0
    assert site.refusals[-1].retry_after == 30
