import math
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.support.tokenizers import small_card
from tests.worker.engines.recording import Recording
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.embedding import checked_input, emit_vector
from tokenbus_worker.engines.vllm.tasks.choice import task_for
from tokenbus_worker.settings import WorkerSettings


def pooling_task(**options):
    pooler = SimpleNamespace(**{"enable_chunked_processing": False, "max_embed_len": None, **options})
    model = SimpleNamespace(runner_type="pooling", score_type="bi-encoder", pooler_config=pooler)
    return task_for(WorkerSettings(model="some/model"), SimpleNamespace(model_config=model))


@pytest.mark.parametrize("values", [[0.5, math.nan], [math.inf], [math.inf, -math.inf]])
def test_a_vector_that_is_not_finite_fails_its_job(values):
    sink = Recording()
    emit_vector(sink, values, 3, 0)
    assert sink.report is None
    assert "not finite" in sink.failure


@pytest.mark.parametrize(
    ("task", "tokens"),
    [("embed", []), ("embed", [1] * 5), ("embed", [-1]), ("embed", [10**6]), ("generate", [1])],
)
def test_a_job_that_could_harm_the_engines_batch_is_refused(task, tokens):
    card = small_card(abilities=["embed"], max_model_len=4)
    with pytest.raises(Refusal):
        checked_input(Job(prompt=[tokens], task=task, max_tokens=0), card)


async def test_a_model_that_only_tags_tokens_stops_the_worker_with_the_reason():
    llm = SimpleNamespace(get_supported_tasks=AsyncMock(return_value=("token_embed", "token_classify")))
    with pytest.raises(StartupError, match=r"some/model .* for token_classify and token_embed"):
        await pooling_task().warm_up(llm, small_card())


def test_an_option_that_only_vllms_server_has_is_not_ignored():
    with pytest.raises(StartupError, match="enable_chunked_processing"):
        pooling_task(enable_chunked_processing=True)
