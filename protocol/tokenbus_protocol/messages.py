"""Every message on the bus.

Releases stay compatible by adding only: a field with a default (last, in an `array_like` struct) or a
message type. Readers skip the fields and the types that they do not know.
"""

from typing import Annotated

import msgspec

from tokenbus_protocol.directive import FIRST_WEIGHTS, Directive, Weights
from tokenbus_protocol.job import Job, PromptReport, Scores
from tokenbus_protocol.marks import MARK_BYTES

Mark = Annotated[bytes, msgspec.Meta(min_length=MARK_BYTES, max_length=MARK_BYTES)]


class Message(msgspec.Struct, tag=True, omit_defaults=True):
    pass


class Hello(Message):
    """To all workers: announce yourselves now."""


class Heartbeat(Message):
    """To all frontends: a worker's present state. All but `worker` may differ from the last one."""

    worker: str
    names: list[str]
    # The digest of its model card.
    card: str
    capacity: int
    # "serving", "pausing", "paused" or "draining". Only a worker that is serving gets new requests.
    state: str
    # These two leave out flex jobs, so that a frontend of any release sees their slots as free.
    running: int
    running_by_frontend: dict[str, int] = {}
    host: str = ""
    engine: str = ""
    # "whole" or "prefill". A frontend never picks a worker whose role or requirements it does not know.
    role: str = "whole"
    requires: list[str] = []
    # The serial of its latest `CacheUpdate`, by which a frontend sees that it missed the last ones.
    cache_serial: int = 0
    # A decoder is "whole" with this, so that every release sends it work.
    takes_handoffs: bool = False
    # The serial of its `Standing`. None if it takes no directives.
    standing: int | None = None
    weights: Weights = FIRST_WEIGHTS
    # The mode of the pause that it is under.
    pause: str | None = None
    # The digests of the adapters in its engine's memory.
    warm: list[str] = []
    # None if it cannot tell flex jobs from others.
    flex_by_frontend: dict[str, int] | None = None

    @property
    def flex_jobs(self) -> int:
        return sum((self.flex_by_frontend or {}).values())


class Direct(Message):
    """Carry these out, and send your `Standing` unless its serial is `known`."""

    frontend: str
    known: int
    directives: list[Directive] = []


class Standing(Message):
    """To all frontends as it changes: the directives that a worker has carried out."""

    worker: str = ""
    serial: int = 0
    directives: list[Directive] = []
    # By stamp, why it could not carry out others.
    failures: dict[int, str] = {}
    # The digests of the adapters that it can run, with those that only running answers still use.
    adapters: list[str] = []


class CardRequest(Message):
    frontend: str


class CardReply(Message):
    card: bytes


class Submit(Message):
    """Run a job. A later attempt at the same request replaces an earlier one."""

    frontend: str
    # Rises with each `Submit` and `Lease` of a frontend, so a worker can drop repeated and stale ones.
    serial: int
    request: int
    attempt: int
    job: Job
    resumed: list[int] = []
    # The fleet accepted this job before, so a full worker takes it too.
    admitted: bool = False
    # W3C's `traceparent` and `tracestate` for the frontend's span, if it makes traces.
    trace: dict[str, str] | None = None
    # The digest of the worker's card, as the frontend knew it when it chose the worker.
    card: str = ""
    # Likewise the stamp of its weights.
    weights: int | None = None
    # It gets only a spare slot, admitted or not, and is handed back as "busy" when another job needs that.
    is_flex: bool = False
    # A full worker likewise hands back a job of the same key whose `priority` is a higher number.
    owner: str = ""
    priority: int = 0


class Cancel(Message):
    frontend: str
    request: int
    attempt: int


class Lease(Message):
    """The attempt of each request that a frontend still wants. A worker frees the others, and answers."""

    frontend: str
    serial: int
    attempts: dict[int, int] = {}
    # How many more jobs will come from prefill workers.
    expected: int = 0


class Ledger(Message):
    """The answer to a `Lease`: how many tokens each live request has, by all that was sent before this."""

    worker: str
    serial: int
    positions: dict[int, int] = {}


class Fault(msgspec.Struct, omit_defaults=True):
    """Why an attempt ended early."""

    # "refused": the request is bad. "busy", "draining": try elsewhere. "failed": the engine gave up on this
    # job. "crashed": the engine died while it held this job. An unknown kind is treated as "failed".
    kind: str
    message: str = ""
    field: str | None = None


class Slice(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """News of one attempt. `position` counts the answer's tokens before these, resumed ones included."""

    request: int
    attempt: int
    position: int
    tokens: list[int]
    scores: list[Scores] | None = None
    finish: str | None = None
    # The prompt's true length, when the engine takes the job.
    accepted: int | None = None
    prompt: PromptReport | None = None
    fault: Fault | None = None


class Step(Message):
    """All of one frontend's news from one turn of a worker's event loop."""

    worker: str
    slices: list[Slice]
    # The jobs that the worker runs for other frontends, and how many frontends those are. Flex counts apart.
    other_jobs: int = 0
    other_frontends: int = 0
    other_flex_jobs: int = 0
    other_flex_frontends: int = 0


class CacheUpdate(Message):
    """To all frontends: how a worker's prefix cache has changed. Serials count up from 1."""

    worker: str
    serial: int
    stored: list[Mark] = []
    removed: list[Mark] = []


class CacheRequest(Message):
    """Send a snapshot, with at most this many marks in a bucket."""

    frontend: str
    bucket_marks: int


class CacheSnapshot(Message):
    """A worker's marks as of update `serial`: a packed `MarkSet`."""

    worker: str
    serial: int
    buckets: list[bytes]


class Spent(msgspec.Struct, array_like=True, gc=False):
    """Of one per-minute limit."""

    # By the sender since it started, and since it last reported this key. Refunds lower both.
    total: int
    new: int
    # How much of the allowance is used up, by all frontends that the sender has heard.
    debt: float


class Tally(msgspec.Struct, array_like=True, gc=False):
    requests: Spent
    tokens: Spent
    running: int


class Spending(Message):
    """To all frontends: what API keys have used, by their names."""

    frontend: str
    serial: int
    tallies: dict[str, Tally] = {}
    # Whether it has every key in use. If not, only those that changed much.
    is_full: bool = False


class Used(msgspec.Struct, array_like=True, gc=False):
    requests: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0


class UsagePage(Message):
    """To all frontends, and to JetStream: what one frontend has served some keys in one day of UTC.

    Its figures are totals, so a page replaces any earlier one of the same frontend, day and number.
    """

    frontend: str
    day: str
    number: int
    serial: int = 0
    # By key, and then by model.
    used: dict[str, dict[str, Used]] = {}
    # By key, the tokens that its open requests have taken, and those that they are still expected to.
    open: dict[str, tuple[int, int]] = {}


_CacheMessage = CacheUpdate | CacheRequest | CacheSnapshot
_JobMessage = Submit | Cancel | Lease | Ledger | Step
_KeyMessage = Spending | UsagePage
_WorkerMessage = Hello | Heartbeat | CardRequest | CardReply | Direct | Standing
AnyMessage = _WorkerMessage | _JobMessage | _CacheMessage | _KeyMessage
