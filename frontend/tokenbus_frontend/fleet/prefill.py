"""Which prompts a prefill worker reads first, and the job that it gets. No I/O.

The prefill is the ticket's first attempt, and the decoder's is the second. After any fault the ticket goes on
as others do: a decoder gets the job with no handoff, and reads the prompt itself.
"""

from tokenbus_frontend.fleet.cache.router import deepest_holder
from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.job import Job
from tokenbus_protocol.marks import MARK_ENDS, leading_tokens, marks_of

# From the handoff to the first token. A connector can wait far longer for a worker that it cannot reach.
TRANSFER_SECONDS = 30.0


def is_worth_a_prefill(ticket: Ticket, decoder: Peer, min_tokens: int) -> bool:
    job = ticket.job
    if ticket.prefill or ticket.tokens or ticket.order.failovers or not decoder.heartbeat.takes_handoffs:
        return False
    # A prompt's scores are not in its KV cache, and only an engine knows the tokens of media.
    if job.task != "generate" or job.prompt_logprobs is not None or job.media():
        return False
    tokens = leading_tokens(job)
    if len(tokens) < min_tokens:
        return False
    _, mark = deepest_holder([decoder], marks_of(tokens, job.cache_salt))
    return len(tokens) - (0 if mark is None else MARK_ENDS[mark[0]]) >= min_tokens


def prefill_job(job: Job) -> Job:
    return Job(
        prompt=job.prompt, task="prefill", max_tokens=0, cache_salt=job.cache_salt, adapter=job.adapter
    )
