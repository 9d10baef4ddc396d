"""The paths of a vLLM job that the real engine cannot be made to take on demand."""

import asyncio
import math
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import AsyncMock

import psutil
import pytest
from msgspec.structs import replace

from tests.support.processes import wait_until
from tests.worker.engines.recording import Recording
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Grammar, Job, PromptReport, Scores
from tokenbus_worker.engines.vllm import generation
from tokenbus_worker.engines.vllm.outputs import scores_at

CARD = ModelCard(names=["m"], lineage="", max_model_len=99, vocab_size=99, tokenizer="", eos_token_ids=[2])
JOB = Job(prompt=[[5, 6]], max_tokens=5, min_tokens=4)


class Outputs(asyncio.Queue):
    def get_nowait(self):
        output = None if self.empty() else super().get_nowait()
        if isinstance(output, Exception):
            raise output
        return output


@pytest.fixture
def llm(monkeypatch):
    llm = SimpleNamespace(errored=False, abort=AsyncMock(), outputs=Outputs())
    llm.enqueue = AsyncMock(return_value=llm.outputs)
    monkeypatch.setattr(generation, "_enqueue", llm.enqueue)
    return llm


async def run(llm, job=JOB, resumed=(), replay=False):
    await generation.generate(llm, CARD, job, list(resumed), recording := Recording(), replay=replay)
    return recording


async def test_resumed_tokens_join_the_prompt_but_not_its_report(llm):
    completion = SimpleNamespace(token_ids=[1, 1], finish_reason="length")
    llm.outputs.put_nowait(SimpleNamespace(outputs=[completion], num_cached_tokens=4))
    result = await run(llm, resumed=[7, 8, 9])
    job = llm.enqueue.call_args.args[2]
    assert (job.prompt_token_ids(), job.max_tokens, job.min_tokens) == ([5, 6, 7, 8, 9], 2, 1)
    assert (result.accepted, result.report, result.tokens) == (2, PromptReport(2, 2), [1, 1])


def put(llm, tokens, finish=None):
    logprobs = [{token: SimpleNamespace(logprob=-token)} for token in tokens]
    completion = SimpleNamespace(token_ids=tokens, finish_reason=finish, logprobs=logprobs)
    llm.outputs.put_nowait(SimpleNamespace(outputs=[completion], num_cached_tokens=1))


@pytest.mark.parametrize("steps", [[[7], [8], [9], [3], [4]], [[7, 8], [9, 3], [4]], [[7, 8, 9, 3, 4]]])
async def test_a_replay_emits_only_what_follows_however_steps_merge(llm, steps):
    for tokens in steps:
        put(llm, tokens, "length" if tokens is steps[-1] else None)
    job = Job(prompt=[[5, 6]], max_tokens=5, logprobs=0, grammar=Grammar("regex", "a+"))
    result = await run(llm, job, [7, 8, 9], replay=True)
    assert llm.enqueue.call_args.args[2:5:2] == (job, [7, 8, 9])
    assert (result.tokens, result.finish, result.report) == ([3, 4], "length", PromptReport(2, 1))
    assert result.scores == [Scores(-3), Scores(-4)]


@pytest.mark.parametrize(("tokens", "finish"), [([7, 1, 9, 3], None), ([7, 8], "stop")])
async def test_a_replay_that_differs_or_ends_early_fails_and_frees_the_engine(llm, tokens, finish):
    put(llm, tokens, finish)
    result = await run(llm, resumed=[7, 8, 9], replay=True)
    assert "could not be reproduced" in result.failure
    assert (result.tokens, llm.abort.await_count) == ([], finish is None)


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize(("prompt", "resumed"), [(96, 3), (96, 4), (120, 1), (2, 5)])
async def test_a_resumed_job_with_no_room_left_ends_cleanly(llm, prompt, resumed, replay):
    result = await run(llm, Job(prompt=[[5] * prompt], max_tokens=5), [7] * resumed, replay=replay)
    assert (result.tokens, result.finish, result.report) == ([], "length", PromptReport(prompt))
    llm.enqueue.assert_not_called()


async def test_a_cancel_before_any_output_aborts_the_request(llm):
    task = asyncio.create_task(run(llm))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    llm.abort.assert_awaited_once_with(llm.enqueue.call_args.args[3])


@pytest.mark.parametrize("is_dead", [False, True])
async def test_only_a_living_engine_reports_a_failure(llm, is_dead):
    llm.errored = is_dead
    llm.outputs.put_nowait(RuntimeError("broken"))
    assert ((await run(llm)).failure is None) == is_dead


def test_scores_are_finite_and_have_exactly_the_best_alternatives():
    logprobs = {9: -math.inf, 3: -2.0, 4: -1.0}
    candidates = {token: SimpleNamespace(logprob=logprob) for token, logprob in logprobs.items()}
    assert scores_at(9, candidates, 2) == Scores(-9999.0, [4, 3], [-1.0, -2.0])
    assert scores_at(9, {9: SimpleNamespace(logprob=math.nan)}, 0) == Scores(-9999.0)


def test_engine_processes_do_not_outlive_a_killed_worker():
    script = (
        "import multiprocessing, time\n"
        "from tokenbus_protocol.process.reaper import Reaper\n"
        "reaper = Reaper()\n"
        "child = multiprocessing.get_context('spawn').Process(target=time.sleep, args=[300])\n"
        "child.start(); reaper.adopt_new_children(); print(child.pid, flush=True); time.sleep(300)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as worker:
        child = psutil.Process(int(worker.stdout.readline()))
        worker.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(has_ended, "the child to end")


@pytest.mark.parametrize("bad_words", [[[3]] * 129, [[3] * 1025]], ids=["words", "tokens"])
async def test_bad_words_that_would_overflow_the_samplers_tables_are_refused(llm, bad_words):
    card, job = replace(CARD, job_options=["bad_words"]), replace(JOB, bad_words=bad_words)
    await generation.generate(llm, card, job, [], recording := Recording())
    assert recording.refusal[0] == "bad_words" and "at most" in recording.refusal[1]
    llm.enqueue.assert_not_called()
