import asyncio
import logging
import math

import pytest
from tokenizers import Tokenizer

from tests.support.hub import download_model
from tests.worker.engines.recording import Recording
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Grammar, Job, Media
from tokenbus_worker.engines.load import make_engine
from tokenbus_worker.engines.sim.prefix_cache import PrefixCache, block_hashes
from tokenbus_worker.model_files.tokenizer import read_tokenizer_without_torch
from tokenbus_worker.settings import WorkerSettings

EOS = 2


class Simulator:
    def __init__(self, engine, card):
        self.engine = engine
        self.tokenizer = Tokenizer.from_str(card.tokenizer)

    def encode(self, text):
        return self.tokenizer.encode(text).ids

    def submit(self, text="Hello", resumed=(), **fields):
        recording = Recording()
        job = Job(**{"prompt": [self.encode(text)], "max_tokens": 20, **fields})
        recording.cancel = self.engine.submit(job, list(resumed), recording)
        return recording

    async def run(self, *arguments, **fields):
        return await self.submit(*arguments, **fields).ended()


@pytest.fixture(scope="module")
def tokenizer_files():
    return asyncio.run(read_tokenizer_without_torch(download_model()))


@pytest.fixture
async def start(monkeypatch, tokenizer_files):
    async def already_read(folder, mode):
        return tokenizer_files

    async def start(*engine_args, sim_step_ms=0, **options):
        model = str(download_model())
        engines.append(
            make_engine(
                WorkerSettings(
                    model=model, engine="sim", sim_step_ms=sim_step_ms, engine_args=engine_args, **options
                )
            )
        )
        return Simulator(engines[-1], await engines[-1].start())

    monkeypatch.setattr("tokenbus_worker.engines.sim.engine.read_tokenizer_without_torch", already_read)
    engines = []
    yield start
    for engine in engines:
        await engine.stop()


async def test_the_last_script_is_generated_and_then_eos(start):
    sim = await start()
    for script in ["鱻🦩 two\nlines", "[1, [2]]", "a<|im_start|>b", ""]:
        result = await sim.run(f"[[[first]]] then [[[{script}]]] end", max_tokens=50)
        assert (result.tokens, result.finish) == ([*sim.encode(script), EOS], "stop")


async def test_words_depend_on_the_prompt_alone_and_run_to_the_end_of_the_context(start):
    single, grouped = await start(), await start(sim_tokens_per_step=7)
    first = await single.run(max_tokens=9000, seed=1, logprobs=1)
    second = await grouped.run(max_tokens=9000, seed=2, logprobs=1)
    assert (len(first.tokens), first.finish) == (8191, "length")
    assert (first.tokens, first.scores) == (second.tokens, second.scores)
    assert len(second.slices[0]) == 7
    assert single.tokenizer.decode(first.tokens).replace(" ", "").isalpha()
    assert (await single.run("Another")).tokens != first.tokens[:20]


async def test_a_resumed_job_gives_exactly_the_rest(start):
    sim = await start(sim_tokens_per_step=3)
    for text, fields in [("Hello", {}), ("[[[one two three]]]", {"min_tokens": 5})]:
        whole = await sim.run(text, logprobs=2, **fields)
        for cut in range(len(whole.tokens) + 1):
            rest = await sim.run(text, whole.tokens[:cut], logprobs=2, **fields)
            assert (rest.tokens, rest.scores) == (whole.tokens[cut:], whole.scores[cut:])
            assert (rest.finish, rest.report.tokens) == (whole.finish, whole.accepted)


async def test_min_tokens_ignore_eos_and_stop_token_ids_decide_the_end(start):
    sim = await start()
    held = await sim.run("[[[hi]]]", min_tokens=5)
    assert (held.tokens.index(EOS), held.finish) == (5, "stop")
    ignoring = await sim.run("[[[hi]]]", ignore_eos=True)
    assert (ignoring.tokens[1], len(ignoring.tokens), ignoring.finish) == (EOS, 20, "length")
    words = (await sim.run()).tokens
    stopped = await sim.run(stop_token_ids=[words[6]])
    assert (stopped.tokens, stopped.finish) == (words[: words.index(words[6]) + 1], "stop")


async def test_max_tokens_zero_only_scores_the_prompt(start):
    result = await (await start()).run("Snow is cold", max_tokens=0, prompt_logprobs=20)
    assert (result.tokens, result.finish) == ([], "length")
    first, *others = result.report.scores
    assert (first, len(others)) == (None, 2)
    for scores in others:
        assert len(set(scores.top_ids)) == 20
        assert scores.top_logprobs == sorted(scores.top_logprobs, reverse=True)
        assert sum(map(math.exp, scores.top_logprobs)) < 1


async def test_vary_changes_sampled_output_but_not_greedy(start):
    sim = await start(sim_vary=True)
    assert len({tuple((await sim.run()).tokens) for _ in range(5)}) > 1
    assert len({tuple((await sim.run(temperature=0)).tokens) for _ in range(5)}) == 1


async def test_cached_tokens_are_whole_blocks_under_the_same_salt(start):
    sim = await start()
    prompts = [(40, None), (40, None), (32, None), (40, "salt"), (70, "salt")]
    results = [await sim.run(prompt=[list(range(length))], cache_salt=salt) for length, salt in prompts]
    assert [result.report.cached_tokens for result in results] == [0, 32, 16, 0, 32]


def test_the_cache_evicts_the_end_of_the_least_recently_used_prompt():
    cache = PrefixCache(capacity_tokens=80)
    first, second, third = (block_hashes([token] * 32, None) for token in range(3))
    for blocks in (first, second, first, third):
        cache.store(blocks)
    assert [cache.cached_tokens(blocks) for blocks in (first, second, third)] == [32, 16, 32]


async def test_jobs_past_capacity_wait_and_a_cancel_frees_the_place(start):
    sim = await start("--max-num-seqs", "1", sim_step_ms=1)
    running, cancelled, waiting = (sim.submit(max_tokens=count) for count in (8000, 8000, 2))
    await running.started.wait()
    assert (sim.engine.capacity, waiting.accepted, waiting.tokens) == (1, 1, [])
    cancelled.cancel()
    running.cancel()
    delivered = running.tokens
    await waiting.ended()
    assert (running.tokens, cancelled.tokens) == (delivered, [])


async def test_a_cancel_ends_a_prefill_of_an_hour(start):
    sim = await start(sim_prefill_us=500_000)
    long = sim.submit(prompt=[[5] * 7200])
    await asyncio.sleep(0.01)
    long.cancel()
    assert (await sim.run()).finish == "length"
    assert long.tokens == []


async def test_bad_jobs_are_refused_by_field_before_acceptance(start):
    sim = await start("--max-model-len", "64")
    for field, value in [
        ("prompt", [[5] * 64]),
        ("prompt", [[]]),
        ("prompt", [[49152]]),
        ("prompt", [[-1]]),
        ("prompt", [[5], Media("image", b"")]),
        ("stop_token_ids", [49152]),
        ("logit_bias", {49152: 1}),
        ("logit_bias", {5: math.nan}),
        ("min_tokens", 21),
        ("temperature", math.nan),
        ("top_p", 0),
        ("repetition_penalty", math.inf),
        ("logprobs", 21),
        ("grammar", Grammar("regex", "(")),
        ("grammar", Grammar("regex", "(?a)(?u)x")),
        ("grammar", Grammar("regex", "a{" + "9" * 5000 + "}")),
        ("grammar", Grammar("json_schema", "{")),
        ("grammar", Grammar("choice", "[]")),
    ]:
        result = await sim.run(**{field: value})
        assert (result.accepted, result.refusal[0]) == (None, field)
    assert (await sim.run(grammar=Grammar("regex", r"\p{L}+"))).refusal is None


async def test_sampling_fields_are_logged_at_debug_without_the_prompt(start, caplog):
    sim = await start()
    with caplog.at_level(logging.DEBUG, "tokenbus_worker"):
        await sim.run(temperature=0.0, seed=0)
    assert "Job: max_tokens=20 temperature=0.0 seed=0" in caplog.messages


@pytest.mark.parametrize("arguments", [("--tensor-parallel-size", "2"), ("--max-num-seqs", "0")])
def test_an_option_that_the_simulator_cannot_honour_stops_start_up(arguments):
    with pytest.raises(StartupError, match=arguments[0]):
        make_engine(WorkerSettings(model="any", engine="sim", engine_args=arguments))


@pytest.mark.parametrize(("engine", "extra"), [("vllm", r"\[gpu\]"), ("sim", r"\[sim\]")])
def test_a_missing_package_names_the_extra(monkeypatch, engine, extra):
    monkeypatch.setattr("tokenbus_worker.engines.load.find_spec", lambda _: None)
    with pytest.raises(StartupError, match=extra):
        make_engine(WorkerSettings(model="any", engine=engine))


@pytest.mark.parametrize(("drill", "cause"), [("((crash))", "crash"), ("((hang))", "no progress for 0.2 s")])
async def test_a_fault_drill_ends_the_engine_only_when_drills_are_on(start, drill, cause):
    assert (await (await start()).run(f"Say {drill}.")).finish == "length"
    sim = await start(sim_faults=True, stall_seconds=0.2)
    victim = sim.submit(f"Say {drill}.")
    assert cause in await asyncio.wait_for(sim.engine.died(), 60)
    assert (victim.tokens, victim.failure) == ([], None)


async def test_a_prefill_longer_than_the_stall_time_is_progress(start):
    sim = await start(stall_seconds=0.2, sim_prefill_us=800_000)
    death = asyncio.create_task(sim.engine.died())
    assert (await sim.run("Hello")).finish == "length"
    assert not death.done()
    death.cancel()


@pytest.mark.parametrize("cut", range(1, 6))
async def test_a_bad_word_is_barred_across_the_place_where_an_answer_resumes(start, cut):
    sim = await start()
    prompt, fields = "[[[a red fox a red fox]]]", {"bad_words": [sim.encode(" red fox")]}
    tokens = (await sim.run(prompt, **fields)).tokens
    assert "red fox" not in sim.tokenizer.decode(tokens)
    assert tokens[:cut] + (await sim.run(prompt, tokens[:cut], **fields)).tokens == tokens
