"""Picks the task for a model."""

from typing import Any

from tokenbus_protocol.errors import StartupError
from tokenbus_worker.engines.vllm.tasks.base import Task
from tokenbus_worker.engines.vllm.tasks.classification import Classification
from tokenbus_worker.engines.vllm.tasks.embedding import Embedding
from tokenbus_worker.engines.vllm.tasks.speech import SpeechToText, serves_speech
from tokenbus_worker.engines.vllm.tasks.text import TextGeneration
from tokenbus_worker.settings import WorkerSettings


def task_for(settings: WorkerSettings, vllm_config: Any) -> Task:
    model = vllm_config.model_config
    if model.runner_type == "pooling":
        task = Classification if model.score_type == "cross-encoder" else Embedding
        return task(settings, vllm_config)
    if model.runner_type != "generate":
        raise StartupError(f"{settings.model} does not generate text")
    if serves_speech(model):
        return SpeechToText(settings, vllm_config)
    return TextGeneration(settings, vllm_config)
