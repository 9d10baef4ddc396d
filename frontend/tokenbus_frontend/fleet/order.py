"""What a frontend asks of the fleet: an order per client request, with a ticket per choice."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.directive import Weights
from tokenbus_protocol.job import Job, PromptReport, Scores

if TYPE_CHECKING:
    from tokenbus_frontend.fleet.peer import Peer
    from tokenbus_frontend.fleet.pool import Pool

_NONE: frozenset[Any] = frozenset()


@dataclass(slots=True)
class Prefill:
    """A ticket's first stage. See `prefill`."""

    source: "Peer"
    # Keeps a slot for the ticket while the source has it.
    decoder: "Peer | None"
    # To the decoder, all of the prompt seems cached.
    cached_tokens: int | None = None


class Ticket:
    """One job and the tokens received for it, over however many attempts and workers."""

    __slots__ = (
        "attempt",
        "choice",
        "failures",
        "finish",
        "id",
        "is_open",
        "job",
        "order",
        "peer",
        "prefill",
        "prompt_tokens",
        "report",
        "resumed",
        "scores",
        "serial",
        "since",
        "tokens",
    )

    def __init__(self, order: "Order", choice: int, job: Job) -> None:
        self.order = order
        self.choice = choice
        self.job = job
        self.tokens: list[int] = []
        self.scores: list[Scores] = []
        self.finish: str | None = None
        # Set once a worker has accepted the job.
        self.prompt_tokens: int | None = None
        self.report: PromptReport | None = None
        self.prefill: Prefill | None = None
        self.is_open = True
        self.id = 0
        # Attempts in a row that an engine gave up on, or that vanished.
        self.failures = 0
        # Of the latest attempt: its number, worker, message, start, and the tokens that it began with.
        self.attempt = 0
        self.peer: Peer | None = None
        self.serial = 0
        self.since = 0.0
        self.resumed = 0

    @property
    def is_prefilling(self) -> bool:
        return self.prefill is not None and self.prefill.decoder is not None

    @property
    def has_advanced(self) -> bool:
        """Whether the latest attempt has given a token."""
        return len(self.tokens) > self.resumed


def _ignore(_: Ticket) -> None:
    pass


class Order:
    __slots__ = (
        "adapter",
        "adapter_name",
        "conversation",
        "crashed",
        "deadline",
        "earlier_weights",
        "error",
        "failovers",
        "first_token_at",
        "held",
        "home",
        "id",
        "is_admitted",
        "is_behind",
        "is_flex",
        "is_suspect",
        "notify",
        "opened_at",
        "owner",
        "passed_by",
        "placed_at",
        "pool",
        "priority",
        "request_id",
        "running",
        "stranded_at",
        "tickets",
        "trace",
        "unplaced",
        "weights",
        "width",
    )

    def __init__(self, id: str, jobs: list[Job]) -> None:
        self.id = id
        # The name of its API key. Owners take turns in line.
        self.owner = ""
        # As in its request.
        self.is_flex = False
        self.priority = 0
        # A hash that its other turns share. Only in a fleet that is routed by it.
        self.conversation = 0
        self.tickets = [Ticket(self, choice, job) for choice, job in enumerate(jobs)]
        self.unplaced = deque(self.tickets)
        # Its tickets that are on a worker, and how many may be if its key has a limit.
        self.running = 0
        self.width: Callable[[], int] | None = None
        # Its logprobs come faster than they are rendered or read. It then runs one choice at a time.
        self.is_behind = False
        # The tickets that each owner has on the workers of its model. Flex ones are counted apart.
        self.held: Counter[str]
        # Called whenever a ticket has news: acceptance, tokens, its end, or the order's error.
        self.notify: Callable[[Ticket], None] = _ignore
        # True from the first acceptance on. The 200 is sent then, and the order no longer times out in line.
        self.is_admitted = False
        self.first_token_at: float | None = None
        # When it joined the line, and when it sent the first job that a worker accepted.
        self.opened_at: float | None = None
        self.placed_at: float | None = None
        self.failovers = 0
        self.error: ApiError | None = None
        self.pool: Pool | None = None
        self.deadline = 0.0
        # Workers that cannot run its next ticket, so that a long line is not tested again and again.
        self.passed_by: frozenset[Peer] = _NONE
        # The worker that got the latest ticket, and that ticket's job.
        self.home: tuple[Peer, Job] | None = None
        # The workers whose crash counts against this order. See `blame`.
        self.crashed: frozenset[str] = _NONE
        self.is_suspect = False
        # Its jobs run only on workers with these, and ran on others before a pause that kept them.
        self.weights: Weights | None = None
        self.earlier_weights: tuple[Weights, ...] = ()
        # The digest of its adapter's files, which each job gets as it is placed.
        self.adapter = self.adapter_name = ""
        # Since when no worker has had its weights and adapter.
        self.stranded_at: float | None = None
        # For the log, and for the workers' spans.
        self.request_id = ""
        self.trace: dict[str, str] | None = None

    @property
    def has_begun(self) -> bool:
        return self.is_admitted or len(self.unplaced) < len(self.tickets)

    @property
    def is_waiting(self) -> bool:
        """Whether a choice waits for a worker. Others may be running."""
        return any(ticket.is_open and ticket.peer is None for ticket in self.tickets)

    @property
    def most_running(self) -> int:
        return 1 if self.is_behind else len(self.tickets) if self.width is None else self.width()

    @property
    def weight_version(self) -> str | None:
        """None if all of it ran on the weights that its workers started with."""
        if not (self.earlier_weights or (self.weights and self.weights.stamp)):
            return None
        used = [each for each in dict.fromkeys((*self.earlier_weights, self.weights)) if each]
        return ", ".join(each.version for each in used) if used[-1].stamp else None

    def let_weights_change(self) -> None:
        if self.weights is not None:
            self.earlier_weights += (self.weights,)
            self.weights = None

    def untie_if_unstarted(self) -> None:
        if not (self.is_admitted or self.running):
            self.weights = None

    def seconds_in_line(self, now: float) -> float:
        if self.opened_at is None:
            return 0.0
        return (now if self.placed_at is None else self.placed_at) - self.opened_at

    def forget(self) -> None:
        """Break the reference cycles, so that memory is freed now and not by a collector's pause."""
        self.tickets = []
        self.unplaced.clear()
        self.notify = _ignore
