"""Both runners' logits processors, loaded by vLLM's own loaders and run on CPU tensors."""

from types import SimpleNamespace

import pytest

from tokenbus_protocol.job import Grammar, Job
from tokenbus_worker.engines.vllm.forcing import FORCED_TOKENS
from tokenbus_worker.engines.vllm.resuming import Resuming, install_forcing

pytestmark = pytest.mark.vllm

# What an untouched row of `logits` gives.
FREE = 9


def configuration(is_v2=False, speculative=None, is_async=False, extension="", **model):
    defaults = {
        "logits_processors": None,
        "runner_type": "generate",
        "is_diffusion": False,
        "return_sampling_mask": False,
    }
    return SimpleNamespace(
        model_config=SimpleNamespace(**defaults | model),
        speculative_config=speculative,
        scheduler_config=SimpleNamespace(async_scheduling=is_async),
        parallel_config=SimpleNamespace(worker_extension_cls=extension),
        use_v2_model_runner=is_v2,
    )


def installed(is_v2):
    install_forcing(config := configuration(is_v2, speculative="ngram" if is_v2 else None))
    return config.model_config.logits_processors


def parameters(*forced):
    from vllm import SamplingParams

    return SamplingParams(extra_args={FORCED_TOKENS: list(forced)} if forced else None)


def logits(rows):
    import torch

    return torch.arange(10.0).repeat(rows, 1)


def chosen(scores):
    for row in scores:
        assert row.isfinite().sum() == 1 or row.equal(logits(1)[0])
    return scores.argmax(1).tolist()


def test_v1_forces_each_request_by_its_own_output_as_rows_move():
    from vllm.v1.sample.logits_processor import BatchUpdate, MoveDirectionality, _load_custom_logitsprocs

    forcer = _load_custom_logitsprocs(installed(False))[-1](None, "cpu", False)
    first, preempted = [], [4]
    added = [
        (0, parameters(1, 2), [], first),
        (1, parameters(), [], []),
        (2, parameters(4, 5), [], preempted),
    ]
    forcer.update_state(BatchUpdate(3, [], added, []))
    assert chosen(forcer.apply(logits(3))) == [1, FREE, 5]
    # Under asynchronous scheduling the newest token is a placeholder.
    first.append(-1)
    forcer.update_state(BatchUpdate(3, [], [(2, parameters(), [], [])], [(0, 1, MoveDirectionality.SWAP)]))
    assert chosen(forcer.apply(logits(3))) == [FREE, 2, FREE]
    first.append(-1)
    assert chosen(forcer.apply(logits(3))) == [FREE] * 3


def test_v2_forces_each_row_by_its_position_after_the_prompt_and_forgets_a_reused_slot():
    import numpy as np
    import torch
    from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, build_custom_logits_processors

    unused = dict.fromkeys(["vocab_size", "all_token_ids", "prefill_len", "total_len"])
    prompts = SimpleNamespace(np=np.array([10, 20, 30]))
    requests = SimpleNamespace(prompt_len=prompts, device="cpu", max_num_reqs=3, **unused)
    forcer = build_custom_logits_processors(None, requests, False, installed(True))[-1]

    def step(positions):
        """Under speculative decoding a slot has several rows."""
        slots, places = torch.tensor([(slot, at) for slot in positions for at in positions[slot]]).T
        context = LogitsContext(slots.int(), None, np.array(list(positions)), None, None, places, None)
        return chosen(forcer.apply(logits(len(slots)), context))

    requested = [parameters(1, 2, 3), parameters(), parameters(4, 5)]
    assert [forcer.add_request(slot, each) for slot, each in enumerate(requested)] == [True, False, True]
    assert step({2: [28], 1: [19], 0: [9]}) == [FREE, FREE, 1]
    assert step({0: [10, 11, 12], 1: [20, 21], 2: [29]}) == [2, 3, FREE, FREE, FREE, 4]
    # The drafts were rejected.
    assert step({0: [11, 12]}) == [3, FREE]
    forcer.add_request(2, parameters())
    assert step({0: [12], 2: [30]}) == [FREE, FREE]
    forcer.add_request(1, parameters(0))
    assert step({1: [19]}) == [0]


def test_a_token_that_a_grammar_bans_is_not_forced():
    from tokenbus_worker.engines.vllm.forcing.logits import force

    banned = logits(1)
    banned[0, 3] = float("-inf")
    assert force(banned.clone(), {0: 3}).equal(banned)


def test_an_operators_processors_are_kept_and_run_first():
    config = configuration(logits_processors=["own:Processor"])
    assert install_forcing(config).must_replay(Job(prompt=[], max_tokens=1))
    assert [name.split(":")[1] for name in config.model_config.logits_processors] == ["Processor", "Forcer"]


@pytest.mark.parametrize(
    "options",
    [
        {"speculative": "eagle", "is_async": True},
        {"speculative": "ngram", "extension": "own.Extension"},
        {"runner_type": "pooling"},
        {"is_diffusion": True},
        {"return_sampling_mask": True},
    ],
)
def test_a_configuration_that_rejects_processors_gets_none_and_a_warning(options, caplog):
    install_forcing(config := configuration(**options))
    assert config.model_config.logits_processors is None
    assert "Tokens cannot be forced" in caplog.text


@pytest.mark.parametrize("is_v2", [False, True])
def test_under_speculation_a_seeded_job_is_replayed(is_v2, caplog):
    assert install_forcing(configuration(is_v2, "ngram")).must_replay(Job(prompt=[], max_tokens=1, seed=0))
    assert not caplog.text


@pytest.mark.parametrize(
    ("fields", "on_v1", "on_v2"),
    [
        ({"repetition_penalty": 1.2, "min_tokens": 1}, False, False),
        ({"seed": 0, "temperature": 0}, False, False),
        ({"seed": 0}, True, False),
        ({"bad_words": [[1]], "allowed_token_ids": [1, 2]}, False, False),
        ({"bad_words": [[1, 2]]}, True, True),
        ({"presence_penalty": 1}, True, True),
        ({"frequency_penalty": -1}, True, True),
        ({"grammar": Grammar("json_object")}, True, True),
    ],
)
def test_only_jobs_that_appending_would_change_are_replayed(fields, on_v1, on_v2):
    job = Job(prompt=[], max_tokens=1, **fields)
    assert [Resuming(seeds_follow_position=is_v2).must_replay(job) for is_v2 in (False, True)] == [
        on_v1,
        on_v2,
    ]
