"""One real engine in this process, with the options that the shared one cannot have.

It speculates, has a limit on its queue, and starts from an environment that was not activated.
"""

import asyncio
import json
import logging
import os
import shutil
import threading
from unittest import mock

import pytest
import pytest_asyncio
from msgspec.structs import replace
from prometheus_client import REGISTRY

from tests.support.hub import download_model
from tests.worker.engines.recording import Recording
from tokenbus_protocol.job import Grammar, Job
from tokenbus_protocol.messages import Submit
from tokenbus_worker.engines.vllm.engine import VllmEngine
from tokenbus_worker.run import Run
from tokenbus_worker.settings import WorkerSettings

pytestmark = [pytest.mark.vllm, pytest.mark.asyncio(loop_scope="module")]

QUEUE = 3
SPECULATION = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
OPTIONS = ["--dtype=float32", "--max-model-len=256", "--max-num-seqs=4", f"--max-num-queued-reqs={QUEUE}"]
# It repeats itself, so that there are drafts at every step.
PLAIN = Job(prompt=[[2382, 28, 2654, 28, 4461, 28] * 3], max_tokens=24, temperature=0, ignore_eos=True)
COLOURS = replace(PLAIN, ignore_eos=False, grammar=Grammar("regex", "( red,| green,| blue,){9} end"))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine():
    arguments = (*OPTIONS, "--speculative-config", json.dumps(SPECULATION))
    engine = VllmEngine(WorkerSettings(model=str(download_model()), engine_args=arguments))
    # This also undoes the variables that an engine sets, which other tests' workers must not inherit.
    with mock.patch.dict(os.environ, PATH=os.defpath):
        try:
            await engine.start()
            yield engine
        finally:
            await engine.stop()


async def answer(engine, job, resumed=()):
    engine.submit(job, list(resumed), recording := Recording())
    await recording.ended()
    assert (recording.failure, recording.refusal) == (None, None)
    return recording.tokens


def drafts(kind):
    samples = (sample for metric in REGISTRY.collect() for sample in metric.samples)
    return sum(each.value for each in samples if each.name == f"vllm:spec_decode_num_{kind}_tokens_total")


@pytest.mark.parametrize(
    "job",
    [
        replace(COLOURS, temperature=1, seed=3),
        replace(PLAIN, temperature=1, seed=4),
        replace(PLAIN, frequency_penalty=0.5),
    ],
    ids=["grammar", "seed", "penalty"],
)
async def test_an_answer_resumed_under_speculation_is_the_undisturbed_one(engine, job):
    whole = await answer(engine, job)
    cuts = (5, 10, 15)
    rests = await asyncio.gather(*(answer(engine, job, whole[:cut]) for cut in cuts))
    assert rests == [whole[cut:] for cut in cuts]


@pytest.mark.parametrize("temperature", [0, 1])
async def test_tokens_that_would_not_recur_are_forced_past_accepted_and_rejected_drafts(engine, temperature):
    delivered = [2382, 28, 2654, 28, 4461, 28, 900, 901, 28, 902, 2382, 28, 903, 900, 901, 904]
    drafted, accepted = drafts("draft"), drafts("accepted")
    job = replace(PLAIN, temperature=temperature, presence_penalty=0.1, max_tokens=len(delivered) + 1)
    assert len(await answer(engine, job, delivered)) == 1
    assert 0 < drafts("accepted") - accepted < drafts("draft") - drafted


async def test_a_full_queue_is_busy_for_a_new_job_and_a_wait_for_a_begun_answer(engine):
    assert engine.capacity == QUEUE
    fillers = [Recording() for _ in range(QUEUE)]
    cancels = [engine.submit(replace(PLAIN, max_tokens=200), [], filler) for filler in fillers]
    slices, ended = [], asyncio.Queue()
    job = replace(PLAIN, max_tokens=2)
    for request, admitted in enumerate([True, False]):
        submit = Submit(frontend="f", serial=1, request=request, attempt=1, job=job, admitted=admitted)
        run = Run(submit, slices.append, ended.put_nowait)
        run.cancel = engine.submit(job, [], run)
    turned_away = await asyncio.wait_for(ended.get(), 60)
    assert (turned_away.request, [each.fault.kind for each in slices]) == (1, ["busy"])
    for cancel in cancels:
        cancel()
    waited = await asyncio.wait_for(ended.get(), 60)
    assert (waited.request, waited.outcome, waited.generated) == (0, "finished", 2)


async def test_a_grammar_is_checked_off_the_event_loop_through_nothing_deprecated(engine, monkeypatch):
    from vllm import SamplingParams

    verify, threads, warnings = SamplingParams.verify, [], []

    def noting(*arguments):
        threads.append(threading.current_thread())
        verify(*arguments)

    monkeypatch.setattr(SamplingParams, "verify", noting)
    # vLLM says each of these once, and the warm-up has a grammar too.
    for module in ("async_llm", "input_processor"):
        logger = logging.getLogger(f"vllm.v1.engine.{module}")
        monkeypatch.setattr(logger, "warning_once", lambda message, *_, **__: warnings.append(message))
    await answer(engine, replace(COLOURS, max_tokens=1))
    assert threads and threading.current_thread() not in threads
    assert not [message for message in warnings if "deprecated" in message]


async def test_the_environments_programs_are_found_without_activating_it(engine):
    assert shutil.which("tokenbus")
