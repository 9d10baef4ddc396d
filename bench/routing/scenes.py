"""Four simulators with limited caches, beside one that has as much cache as all four."""

import contextlib
import dataclasses
import secrets
from dataclasses import dataclass

from bench.routing.chats import Chat, Talk, Tally, new_chats
from bench.routing.observer import Observer
from tests.support.cluster import Cluster
from tests.support.lossy_proxy import LossyProxy
from tokenbus_protocol.messages import CacheUpdate

WORKERS = 4
# What cache-aware routing does in a large fleet.
BY_CONVERSATION = "by conversation"


@dataclass(frozen=True)
class Plan:
    chats: int = 64
    at_once: int = 16
    turns: int = 8
    system_tokens: int = 256
    turn_tokens: int = 200
    shared_prefix_requests: int = 256
    cache_tokens: int = 12_000
    step_ms: int = 15
    prefill_us: int = 100


@dataclass(frozen=True)
class Outcome:
    tally: Tally
    # The busiest worker's jobs, over the mean.
    imbalance: float | None = None
    update_bytes: int = 0


def _options_for(policy: str) -> tuple[str, str]:
    return ("--cache-index-workers", "1") if policy == BY_CONVERSATION else ("--routing", policy)


class Scenes:
    def __init__(self, cluster: Cluster, plan: Plan, policies: list[str]) -> None:
        self._cluster = cluster
        self._plan = plan
        pace = ["--sim-step-ms", plan.step_ms, "--sim-prefill-us", plan.prefill_us]
        for name, shares in [("smol", 1)] * WORKERS + [("pooled", WORKERS)]:
            cluster.add_worker(*pace, "--sim-cache-tokens", shares * plan.cache_tokens, name=name, wait=False)
        self._urls = {
            policy: [cluster.add_frontend(*_options_for(policy), wait=False).url for _ in range(2)]
            for policy in policies
        }
        for process in cluster.workers + cluster.frontends:
            process.wait_ready()
        for name in ("smol", "pooled"):
            cluster.wait_for_model(name)

    async def chats(self, policy: str = "cache-aware", model: str = "smol") -> Outcome:
        chats = new_chats(self._plan.chats, self._plan.system_tokens)
        return await self._observe(self._talk(policy, model), chats)

    async def shared_prefix(self, policy: str = "cache-aware") -> Outcome:
        talk = dataclasses.replace(self._talk(policy), turns=1, turn_tokens=50)
        return await self._observe(talk, new_chats(self._plan.shared_prefix_requests, 2000))

    async def second_turns(self, model: str = "smol") -> Outcome:
        talk, chats = await self._first_turns(model)
        return Outcome(await talk.run(chats))

    async def second_turns_with_another_salt(self) -> Outcome:
        """Each chat has a salt of its own, so that no hit can come from a neighbour either."""
        talk, chats = await self._first_turns()
        tally = Tally()
        for chat in chats:
            one = await dataclasses.replace(talk, salt=secrets.token_hex(), at_once=1).run([chat])
            tally.prompt_tokens += one.prompt_tokens
            tally.cached_tokens += one.cached_tokens
        return Outcome(tally)

    async def second_turns_through_a_late_frontend(self) -> Outcome:
        observer = Observer()
        async with observer.listening(self._cluster.nats_url, for_snapshots=True):
            talk, chats = await self._first_turns()
            late = self._cluster.add_frontend()
            await observer.wait_for_snapshots()
        with contextlib.closing(late):
            return Outcome(await dataclasses.replace(talk, urls=[late.url]).run(chats))

    async def second_turns_after_lost_updates(self) -> Outcome:
        observer = Observer()
        with (
            contextlib.closing(LossyProxy(self._cluster.nats_port)) as proxy,
            contextlib.closing(self._cluster.add_frontend("--nats", proxy.url)) as deaf,
        ):
            proxy.drops = lambda message: isinstance(message, CacheUpdate)
            async with observer.listening(self._cluster.nats_url, for_snapshots=True):
                talk, chats = await self._first_turns()
                await observer.wait_for_snapshots()
            return Outcome(await dataclasses.replace(talk, urls=[deaf.url]).run(chats))

    async def _first_turns(self, model: str = "smol") -> tuple[Talk, list[Chat]]:
        talk = dataclasses.replace(self._talk("cache-aware", model), turns=1, turn_tokens=600)
        # A common opening could draw all chats to one worker, too busy then to take every second turn.
        chats = [new_chats(1, self._plan.system_tokens, seed)[0] for seed in range(self._plan.at_once)]
        await talk.run(chats)
        return dataclasses.replace(talk, turn_tokens=50), chats

    def _talk(self, policy: str, model: str = "smol") -> Talk:
        plan = self._plan
        return Talk(
            self._urls[policy], model, secrets.token_hex(), plan.turns, plan.turn_tokens, plan.at_once
        )

    async def _observe(self, talk: Talk, chats: list[Chat]) -> Outcome:
        observer = Observer()
        async with observer.listening(self._cluster.nats_url):
            tally = await talk.run(chats)
        imbalance = WORKERS * max(observer.jobs.values()) / observer.jobs.total()
        return Outcome(tally, imbalance if talk.model == "smol" else None, observer.update_bytes)
