"""Intervals and rules that both sides must agree on."""

from typing import Protocol

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_protocol.messages import Message

TICK_SECONDS = 0.05
HEARTBEAT_SECONDS = 1.0
LEASE_SECONDS = 1.0
# A worker that holds requests but says nothing gets a lease after this long. If it was killed, that bounces.
QUICKEST_PROBE_SECONDS = 0.03
PROBE_SECONDS = 0.2
WORKER_SILENCE_SECONDS = 3.0
FRONTEND_SILENCE_SECONDS = 4.0


class Send(Protocol):
    """Queue a message without waiting. It may be lost. `bounce` hears of it if nobody listens."""

    def __call__(self, subject: str, message: Message, bounce: str = "") -> None: ...


def has_room(capacity: int, own_jobs: int, other_jobs: int, other_frontends: int) -> bool:
    """Whether a worker takes one more job from a frontend.

    A frontend below its equal share gets in even so. Otherwise those that hold the slots would refill
    each one as it frees, and a newcomer would starve.
    """
    return own_jobs + other_jobs < capacity or own_jobs < max(1, capacity // (other_frontends + 1))


def has_room_for_flex(spare_slots: int, own_jobs: int, other_jobs: int, other_frontends: int) -> bool:
    """As `has_room`, among flex jobs and the slots that others leave. An equal share may be none."""
    return own_jobs + other_jobs < spare_slots or own_jobs < spare_slots // (other_frontends + 1)


def can_be_set_aside(job: Job) -> bool:
    """A sampler with state would have to repeat every token first, which not every engine can do exactly."""
    has_state = job.grammar or job.presence_penalty or job.frequency_penalty or job.bad_words
    return job.task != "generate" or not (has_state or (job.seed is not None and job.temperature > 0))


def covers(card: ModelCard, other: ModelCard) -> bool:
    """Whether a worker with `card` can run every job that `other` allows."""
    return card is other or (
        card.lineage == other.lineage
        and card.max_model_len >= other.max_model_len
        and card.max_images >= other.max_images
        and card.max_logprobs >= other.max_logprobs
        and set(card.abilities) >= set(other.abilities)
        and set(card.job_options) >= set(other.job_options)
    )
