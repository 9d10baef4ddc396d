"""One job's way through vLLM."""

import asyncio
import re
import uuid
from collections.abc import Callable
from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.checks import Refusal, checked_prompt, end_if_spent
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.engines.vllm.forcing import FORCED_TOKENS
from tokenbus_worker.engines.vllm.kv_transfer import decline, handoff_of, transfer_arguments
from tokenbus_worker.engines.vllm.outputs import alternatives_of, answer_scores, prompt_report
from tokenbus_worker.engines.vllm.sampling import check_limits, continued, grammar_fields, sampling_fields

# xgrammar's messages hold a time and a line of its own source, which mean nothing to a client.
_SOURCE_LOCATION = re.compile(r"\[[\d:]+\] \S+:\d+: ")


async def generate(
    llm: Any,
    card: ModelCard,
    job: Job,
    resumed: list[int],
    sink: Sink,
    *,
    replay: bool = False,
    on_queued: Callable[[], None] = lambda: None,
    media: dict[str, Any] | None = None,
    adapter: Any = None,
) -> None:
    """`replay` takes `resumed` through the sampler again. Otherwise it is appended to the prompt.

    `media` is what vLLM's processor made of the prompt's images, whose tokens `job` already has.
    """
    if end_if_spent(job, resumed, card, sink):
        return
    request_id = uuid.uuid4().hex
    finished, outputs = False, None
    try:
        with reporting(sink, lambda: llm.errored):
            prompt = checked_prompt(job, resumed, card)
            check_limits(job, card)
            job, replayed = (job, resumed) if replay else (continued(job, resumed), [])
            outputs = await _enqueue(llm, card, job, request_id, replayed, media, adapter, on_full=sink.busy)
            on_queued()
            sink.accept(len(prompt))
            finished = await _relay(outputs, job, prompt, replayed, sink)
    finally:
        if not finished and not llm.errored:
            await llm.abort(request_id)
            if outputs is None and job.handoff:
                await decline(llm, request_id, job)


async def _enqueue(
    llm: Any,
    card: ModelCard,
    job: Job,
    request_id: str,
    replayed: list[int],
    media: dict[str, Any] | None,
    adapter: Any,
    on_full: Callable[[], None],
) -> Any:
    """Uses `add_request`, because `generate` does not tell when a request has passed validation."""
    from vllm.exceptions import VLLMValidationError
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    from tokenbus_worker.engines.vllm.queueing import add_request, verified_parameters

    tokens = job.prompt_token_ids()
    prompt: Any = {"type": "token", **(media or {}), "prompt_token_ids": tokens}
    if job.cache_salt:
        prompt["cache_salt"] = job.cache_salt
    fields = sampling_fields(job, len(tokens), card)
    fields |= {"detokenize": False, "output_kind": RequestOutputKind.DELTA}
    fields["extra_args"] = {FORCED_TOKENS: replayed} if replayed else transfer_arguments(job) or None
    try:
        if job.grammar:
            grammar = await asyncio.to_thread(grammar_fields, job.grammar)
            fields["structured_outputs"] = StructuredOutputsParams(**grammar)
            parameters = await asyncio.to_thread(verified_parameters, llm, fields)
        else:
            parameters = SamplingParams(**fields)
        options = {} if adapter is None else {"lora_request": adapter}
        return await add_request(llm, request_id, prompt, parameters, on_full, **options)
    except Exception as error:
        # Grammar compilers raise all kinds of errors.
        if llm.errored or not (job.grammar or isinstance(error, ValueError | VLLMValidationError)):
            raise
        field = getattr(error, "parameter", None)
        if field not in Job.__struct_fields__:
            field = "grammar" if job.grammar else None
        raise Refusal(_SOURCE_LOCATION.sub("", str(error)).strip(), field) from error


async def _relay(outputs: Any, job: Job, prompt: list[int], replayed: list[int], sink: Sink) -> bool:
    """Pass on what follows `replayed`, and say whether vLLM has ended the request."""
    report = None
    is_first = True
    checked = 0
    while True:
        output = outputs.get_nowait() or await outputs.get()
        completion = output.outputs[0]
        tokens, finish = list(completion.token_ids), completion.finish_reason
        if finish == "error" and job.grammar and not (replayed or job.handoff):
            raise Refusal("The grammar cannot be compiled, or no text satisfies it", "grammar")
        if finish not in (None, "stop", "length"):
            sink.fail(f"vLLM ended the request with {finish!r}")
            return True
        if is_first:
            report, is_first = prompt_report(output, prompt, job.prompt_logprobs), False
        if job.max_tokens == 0:
            if report is not None and job.task == "prefill":
                report.handoff = handoff_of(output)
            sink.emit([], None if job.logprobs is None else [], "length", report)
            return True
        scores = answer_scores(completion, alternatives_of(job))
        if checked < len(replayed):
            expected = replayed[checked : checked + len(tokens)]
            checked += len(expected)
            if tokens[: len(expected)] != expected or (finish and checked < len(replayed)):
                sink.fail("The answer was interrupted, and its beginning could not be reproduced")
                return bool(finish)
            tokens, scores = tokens[len(expected) :], scores and scores[len(expected) :]
        if tokens or finish:
            sink.emit(tokens, scores, finish, report)
            report = None
        if finish:
            return True
