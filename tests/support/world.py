"""The real frontend and worker logic on a made-up bus and clock, with no sockets."""

import heapq
import itertools
import random

from tokenbus_frontend.fleet.order import Order
from tokenbus_frontend.fleet.placement import Placement
from tokenbus_frontend.fleet.roster import Roster
from tokenbus_frontend.fleet.routing import LeastLoaded
from tokenbus_frontend.fleet.tracker import Tracker
from tokenbus_protocol.card import ModelCard, encode_card
from tokenbus_protocol.job import Job, PromptReport, Scores
from tokenbus_protocol.messages import Heartbeat
from tokenbus_protocol.subjects import Subjects
from tokenbus_worker.desk import Desk
from tokenbus_worker.holdings import Holdings

SUBJECTS = Subjects("test")
STEP_SECONDS = 0.05
TICK_SECONDS = 0.1


def card(**changes):
    fields = {"names": ["m"], "lineage": "a", "max_model_len": 1_000_000, "vocab_size": 10}
    return ModelCard(**{**fields, "tokenizer": "", "eos_token_ids": [], **changes})


def _seal(prompt, earlier):
    return hash((*prompt, *earlier)) & 0xFFFF


def is_one_answer(ticket):
    """Each token is sealed to all before it, so a lost, repeated or spliced one shows."""
    prompt, tokens = ticket.job.prompt_token_ids(), ticket.tokens
    is_sealed = all(token & 0xFFFF == _seal(prompt, tokens[:at]) for at, token in enumerate(tokens))
    scored = [] if ticket.job.logprobs is None else [-token for token in tokens]
    has_scores = [scores.logprob for scores in ticket.scores] == scored
    return is_sealed and has_scores and len(tokens) == ticket.job.max_tokens


class ChainEngine:
    """Never gives the same answer twice, like sampling on a GPU."""

    def __init__(self, world, context):
        self.context = context
        self.jobs = {}
        self.holdings = Holdings()
        self.on_submit = lambda job, sink: None
        self.before_step = lambda: None
        self._random = world.random

    def submit(self, job, resumed, sink):
        if len(job.prompt[0]) >= self.context:
            return sink.refuse("The prompt is too long", "prompt")
        cached = len(job.prompt[0]) if job.handoff else len(resumed)
        self.jobs[sink] = (job, list(resumed), [PromptReport(len(job.prompt[0]), cached)])
        self.on_submit(job, sink)
        sink.accept(len(job.prompt[0]))
        return lambda: self.jobs.pop(sink, None)

    def step(self):
        self.before_step()
        for sink, (job, tokens, report) in list(self.jobs.items()):
            if job.task == "prefill":
                del self.jobs[sink]
                sink.emit([], None, "length", PromptReport(len(job.prompt[0]), handoff=b"handoff"))
                continue
            token = self._random.getrandbits(8) << 16 | _seal(job.prompt[0], tokens)
            tokens.append(token)
            finish = (
                "length" if len(tokens) >= min(job.max_tokens, self.context - len(job.prompt[0])) else None
            )
            scores = None if job.logprobs is None else [Scores(-token)]
            sink.emit([token], scores, finish, report.pop() if report else None)
            if finish or not sink.is_open:
                del self.jobs[sink]


class Node:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.is_alive = True
        self.frozen_until = 0.0

    def send(self, subject, message, bounce=""):
        if self.is_alive:
            self.world.transmit(self, subject, message, bounce)

    def later(self, delay, action, *arguments):
        self.world.at(self.world.now + delay, self, action, *arguments)

    def every(self, interval, action):
        def again():
            action()
            self.later(interval, again)

        self.later(interval * self.world.random.random(), again)

    def kill(self):
        self.is_alive = False

    def freeze(self, seconds):
        self.frozen_until = self.world.now + seconds


class Worker(Node):
    def __init__(self, world, name, digest, capacity, **identity):
        super().__init__(world, name)
        own = world.cards[digest]
        self.engine = ChainEngine(world, own.max_model_len)
        heartbeat = Heartbeat(name, own.names, digest, capacity, "serving", 0, **identity)
        self.desk = Desk(
            self.engine, heartbeat, encode_card(own), SUBJECTS, self.send, world.clock, self._call_soon
        )
        self.receive = self.desk.receive
        self.every(STEP_SECONDS, self.engine.step)
        self.every(TICK_SECONDS, self.desk.tick)
        self.desk.announce()

    def _call_soon(self, action):
        self.later(0, action)


class Frontend(Node):
    def __init__(self, world, name, wait_seconds=30, max_queue=None, router=None, **options):
        super().__init__(world, name)
        self.roster = Roster(name, SUBJECTS, world.clock)
        self.placement = Placement(
            name,
            SUBJECTS,
            self.send,
            world.clock,
            router or LeastLoaded(),
            wait_seconds=wait_seconds,
            max_queue=max_queue,
            **options,
        )
        self.tracker = Tracker(self.roster, self.placement, world.clock)
        self.receive = self.tracker.receive
        for digest, each in world.cards.items():
            self.roster.add_card(digest, each)
        self.every(TICK_SECONDS, self.tracker.tick)

    def order(
        self,
        tokens=10,
        n=1,
        prompt=(1, 2, 3),
        batch=1,
        digest="card",
        owner="",
        is_flex=False,
        priority=0,
        **fields,
    ):
        prompts = [[list(prompt)] for _ in range(batch)]
        jobs = [Job(prompt=each, max_tokens=tokens, **fields) for each in prompts for _ in range(n)]
        order = Order("request", jobs)
        order.owner, order.is_flex, order.priority = owner, is_flex, priority
        self.placement.open(order, self.roster.pools[digest], self.world.now)
        return order


class World:
    """`delays(sender, receiver, message)` gives the delay of each copy that arrives."""

    def __init__(self, seed=0, cards=None):
        self.random = random.Random(seed)
        self.cards = cards or {"card": card()}
        self.now = 0.0
        self.frontends, self.workers = [], []
        self.delays = lambda sender, receiver, message: [0.001]
        self._listeners = {}
        self._agenda = []
        self._numbers = itertools.count()

    def clock(self):
        return self.now

    def add_frontend(self, **limits):
        frontend = Frontend(self, f"f{len(self.frontends)}", **limits)
        self.frontends.append(frontend)
        self._listeners[SUBJECTS.frontend(frontend.name)] = frontend
        return frontend

    def add_worker(self, digest="card", capacity=8, **identity):
        worker = Worker(self, f"w{len(self.workers)}", digest, capacity, **identity)
        self.workers.append(worker)
        self._listeners[SUBJECTS.worker(worker.name)] = worker
        return worker

    def at(self, time, node, action, *arguments):
        heapq.heappush(self._agenda, (time, next(self._numbers), node, action, arguments))

    def transmit(self, sender, subject, message, bounce):
        is_broadcast = subject in (SUBJECTS.heartbeats, SUBJECTS.cache_updates)
        for receiver in self.frontends if is_broadcast else [self._listeners[subject]]:
            for delay in self.delays(sender, receiver, message):
                if receiver.is_alive:
                    receiver.later(delay, receiver.receive, message)
                elif bounce:
                    sender.later(delay, sender.tracker.bounced, *SUBJECTS.parse_bounce(bounce))

    def run(self, seconds, until=lambda: False):
        """Advance the clock, and return whether `until` came true."""
        end = self.now + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, node, action, arguments = heapq.heappop(self._agenda)
            if node is None or (node.is_alive and node.frozen_until <= self.now):
                action(*arguments)
                if until():
                    return True
            elif node.is_alive:
                self.at(node.frozen_until, node, action, *arguments)
        self.now = end
        return until()


def is_over(order):
    return order.error is not None or all(ticket.finish for ticket in order.tickets)


def is_whole(order):
    return order.error is None and all(map(is_one_answer, order.tickets))
