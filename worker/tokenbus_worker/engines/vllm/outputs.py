"""Translates vLLM's outputs into what a sink takes."""

from collections.abc import Mapping
from typing import Any

from tokenbus_protocol.job import LOGPROB_FLOOR, Job, PromptReport, Scores


def scores_at(token: int, candidates: Mapping[int, Any], alternatives: int) -> Scores:
    """vLLM gives the best few, and the token itself even when it is not one of them."""
    # Written so that NaN is floored too.
    logprobs = {
        candidate: min(entry.logprob, 0.0) if entry.logprob > LOGPROB_FLOOR else LOGPROB_FLOOR
        for candidate, entry in candidates.items()
    }
    best = sorted(logprobs, key=logprobs.__getitem__, reverse=True)[:alternatives]
    return Scores(logprobs[token], best, [logprobs[candidate] for candidate in best])


def alternatives_of(job: Job) -> int | None:
    """With listed tokens, all that vLLM gives: those and the chosen one."""
    return len(job.logprob_token_ids) + 1 if job.logprob_token_ids else job.logprobs


def answer_scores(completion: Any, alternatives: int | None) -> list[Scores] | None:
    if alternatives is None:
        return None
    positions = zip(completion.token_ids, completion.logprobs or [], strict=True)
    return [scores_at(token, candidates, alternatives) for token, candidates in positions]


def prompt_report(output: Any, prompt: list[int], alternatives: int | None) -> PromptReport:
    """Of `prompt` alone, though vLLM's prompt may go on with resumed tokens."""
    report = PromptReport(len(prompt), min(output.num_cached_tokens or 0, len(prompt)))
    if alternatives is not None:
        positions = list(zip(prompt[1:], (output.prompt_logprobs or [])[1 : len(prompt)], strict=True))
        report.ranks = [None, *(found[token].rank for token, found in positions)]
        report.scores = [None, *(scores_at(token, found, alternatives) for token, found in positions)]
    return report
