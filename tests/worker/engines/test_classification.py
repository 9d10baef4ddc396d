"""Which classifiers may rerank. vLLM's configuration is a stand-in, since most of them are large."""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.support.tokenizers import small_card
from tokenbus_protocol.card import PairFormat
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.embedding import checked_input
from tokenbus_worker.engines.sim.embedding import check_reranker
from tokenbus_worker.engines.vllm.tasks.choice import task_for
from tokenbus_worker.engines.vllm.tasks.pooling import usable_context
from tokenbus_worker.settings import WorkerSettings

RERANKER = {
    "abilities": ["classify", "rerank"],
    "labels": ["LABEL_0"],
    "pair_format": PairFormat([1], [2], [2]),
    "special_tokens": {"sep_token": "[SEP]"},
}


async def abilities_of(card=(), config=(), settings=()):
    usual = {"use_sep_token": True, "is_multimodal_model": False, "hf_config": SimpleNamespace()}
    model = SimpleNamespace(
        runner_type="pooling",
        score_type="cross-encoder",
        pooler_config=SimpleNamespace(enable_chunked_processing=False, max_embed_len=None),
        **usual | dict(config),
    )
    vllm_config = SimpleNamespace(model_config=model)
    task = task_for(WorkerSettings(**dict(settings)), vllm_config)
    task.try_out = AsyncMock()
    llm = SimpleNamespace(vllm_config=vllm_config, get_supported_tasks=AsyncMock(return_value=["classify"]))
    return (await task.warm_up(llm, small_card(**RERANKER | dict(card)))).abilities


async def test_a_cross_encoder_with_one_label_reranks():
    assert await abilities_of() == ["classify", "rerank"]


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"card": {"labels": ["no", "yes"]}}, "it has 2 labels"),
        ({"card": {"pair_format": None}}, "no separator"),
        ({"card": {"pair_format": PairFormat([], [], [])}}, "no separator"),
        ({"card": {"special_tokens": {"bos_token": "<s>"}}}, "no separator"),
        ({"settings": {"chat_template": Path("score.jinja")}}, "--chat-template"),
        ({"config": {"use_sep_token": False}}, "score template"),
        ({"config": {"is_multimodal_model": True}}, "score template"),
        ({"config": {"hf_config": SimpleNamespace(classifier_from_token=["no", "yes"])}}, "score template"),
    ],
)
async def test_any_other_only_classifies_and_says_why(caplog, difference, reason):
    assert await abilities_of(**difference) == ["classify"]
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("config", "context", "usable"),
    [
        ({"model_type": "xlm-roberta"}, 514, 512),
        ({"model_type": "roberta"}, 128, 128),
        ({"model_type": "xlm-roberta", "position_embedding_type": "rotary"}, 514, 514),
        ({"model_type": "bert"}, 514, 514),
    ],
)
def test_the_context_ends_where_the_models_positions_do(config, context, usable):
    hf_config = SimpleNamespace(max_position_embeddings=514, pad_token_id=1, **config)
    assert usable_context(hf_config, context) == usable


def test_token_types_never_reach_a_model_that_takes_none():
    job = Job(prompt=[[1, 2]], task="rerank", max_tokens=0, second_text_at=1)
    with pytest.raises(Refusal, match="no token types"):
        checked_input(job, small_card(**RERANKER))


def test_the_simulator_does_not_rerank_with_several_labels():
    with pytest.raises(StartupError, match="This has 2"):
        check_reranker(small_card(**RERANKER | {"labels": ["no", "yes"]}))
