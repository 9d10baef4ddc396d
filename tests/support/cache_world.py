"""The made-up bus and clock, with the simulator's prefix cache in every worker and cache-aware frontends."""

import random

from tests.support.world import TICK_SECONDS, World
from tokenbus_frontend.fleet.cache.index import CacheIndex
from tokenbus_frontend.fleet.routing import ROUTERS
from tokenbus_protocol.marks import marks_of
from tokenbus_protocol.messages import CacheSnapshot, CacheUpdate, Heartbeat
from tokenbus_worker.engines.sim.prefix_cache import PrefixCache, block_hashes


class CacheWorld(World):
    def __init__(self, workers=4, frontends=2, cache_tokens=100_000, routing="cache-aware", seed=0):
        super().__init__(seed)
        random.seed(seed)
        self.routing = routing
        self.prompt_tokens = self.cached_tokens = 0
        for _ in range(frontends):
            self.add_frontend()
        for _ in range(workers):
            self.add_caching_worker(cache_tokens)
        self.run(0.1)

    def add_frontend(self, index_bytes=2**24):
        chance = [random.Random(len(self.frontends))] if self.routing == "cache-aware" else []
        frontend = super().add_frontend(router=ROUTERS[self.routing](*chance))
        index = CacheIndex(frontend.name, frontend.roster, frontend.send, self.clock, index_bytes)

        def receive(message):
            if isinstance(message, CacheUpdate | CacheSnapshot):
                return index.receive(message)
            frontend.tracker.receive(message)
            return isinstance(message, Heartbeat) and index.note(message)

        frontend.receive = receive
        frontend.every(TICK_SECONDS, index.tick)
        return frontend

    def add_caching_worker(self, cache_tokens):
        worker = self.add_worker(capacity=256)
        worker.jobs, cache = [], PrefixCache(cache_tokens, worker.engine.holdings)

        def read_prompt(job, sink):
            tokens = job.prompt_token_ids()
            blocks = block_hashes(tokens, job.cache_salt)
            self.prompt_tokens += len(tokens)
            self.cached_tokens += cache.cached_tokens(blocks)
            cache.store(blocks, marks_of(tokens, job.cache_salt))
            worker.jobs.append(job)

        worker.engine.on_submit = read_prompt
        return worker

    def text(self, length):
        return [self.random.randrange(50_000) for _ in range(length)]

    def ask(self, frontend, prompt, **fields):
        """Run one request to its end, and return its cached tokens."""
        before, order = self.cached_tokens, frontend.order(prompt=prompt, tokens=1, **fields)
        assert self.run(5, until=lambda: order.tickets[0].finish)
        return self.cached_tokens - before

    def serve(self, conversations, at_once):
        """Each conversation is its prompts. Every turn goes through a frontend chosen by chance."""
        waiting, active = [iter(each) for each in conversations], {}
        while waiting or active:
            for turns in [*active, *(waiting.pop() for _ in range(min(len(waiting), at_once - len(active))))]:
                if turns not in active or active[turns].finish:
                    active.pop(turns, None)
                    if prompt := next(turns, None):
                        frontend, tokens = self.random.choice(self.frontends), self.random.randint(1, 8)
                        active[turns] = frontend.order(prompt=prompt, tokens=tokens).tickets[0]
            self.run(0.02)
        return self.cached_tokens / self.prompt_tokens

    @property
    def imbalance(self):
        counts = [len(worker.jobs) for worker in self.workers]
        return max(counts) * len(counts) / sum(counts)

    def knows_every_cache(self, frontend):
        def marks(mark_set):
            packed = b"".join(mark_set.pack(2**20))
            return sorted(packed[start : start + 8] for start in range(0, len(packed), 8))

        views = [frontend.roster.peers[worker.name].cache for worker in self.workers]
        held = [marks(worker.engine.holdings.marks) for worker in self.workers]
        return all(held) and [view and marks(view.marks) for view in views] == held
