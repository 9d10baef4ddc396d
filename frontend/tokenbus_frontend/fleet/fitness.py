"""The one test of whether a worker can run a job. It is made anew for each attempt."""

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_protocol.rules import covers


def has_what_it_needs(peer: Peer, ticket: Ticket) -> bool:
    """Its adapter, and the weights that its request began with or else the latest."""
    adapter, weights = ticket.order.adapter, ticket.order.weights
    if adapter and adapter not in peer.adapters:
        return False
    return not peer.is_behind if weights is None else peer.heartbeat.weights == weights


def is_open_to(peer: Peer, ticket: Ticket) -> bool:
    """A worker that is pausing finishes the requests that have begun."""
    state = peer.heartbeat.state
    is_open = state == "serving" or (state == "pausing" and ticket.order.weights is not None)
    return is_open and has_what_it_needs(peer, ticket)


class Fitness:
    """Workers of one lineage can differ in their limits and abilities, by their options or their release."""

    def __init__(self, card: ModelCard) -> None:
        # Those that cannot do all that the card allows. Usually none, and then no job need be looked at.
        self.lesser: dict[Peer, ModelCard] = {}
        self._card = card
        self._has_equal = False
        self._equal_left_at = 0.0

    def note(self, peers: list[Peer], cards: dict[Peer, ModelCard], now: float) -> None:
        if self._has_equal:
            self._equal_left_at = now
        self.lesser = {peer: cards[peer] for peer in peers if not covers(cards[peer], self._card)}
        self._has_equal = len(self.lesser) < len(peers)

    def among(
        self, peers: list[Peer], job: Job, prompt_tokens: int | None = None, answered: int = 0
    ) -> list[Peer]:
        """Those that can take the job on from its first `answered` tokens."""
        if not self.lesser:
            return peers
        context = self._context_for(job, prompt_tokens, answered)
        images = sum(each.kind == "image" for each in job.media())
        logprobs = max(job.logprobs or 0, job.prompt_logprobs or 0)
        options = set(job.options())

        def can_run(card: ModelCard) -> bool:
            is_within = images <= card.max_images and logprobs <= card.max_logprobs
            is_able = job.task in card.abilities and options.issubset(card.job_options)
            return is_within and is_able and context <= card.max_model_len

        return [peer for peer in peers if peer not in self.lesser or can_run(self.lesser[peer])]

    def strands(self, order: Order, since: float) -> bool:
        """Whether there are workers, but since that time none that could finish the order."""
        if not self.lesser or self._has_equal or self._equal_left_at > since:
            return False
        peers, waiting = list(self.lesser), (each for each in order.tickets if each.is_open and not each.peer)
        return not all(self.among(peers, each.job, each.prompt_tokens, len(each.tokens)) for each in waiting)

    def _context_for(self, job: Job, prompt_tokens: int | None, answered: int) -> int:
        longest = self._card.max_model_len
        if prompt_tokens is None or job.task != "generate":
            # Only a worker can count media.
            prompt_tokens = sum(len(part) if isinstance(part, list) else longest for part in job.prompt)
        if self._has_equal and prompt_tokens + job.max_tokens < longest:
            return prompt_tokens + job.max_tokens
        # Few answers reach the end of a context. One that does moves on: see `Tracker._take_slice`.
        return min(longest, prompt_tokens + min(job.max_tokens, max(job.min_tokens, answered + 1)))
