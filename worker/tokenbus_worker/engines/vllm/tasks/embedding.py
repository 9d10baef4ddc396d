"""Models that embed text."""

from dataclasses import replace
from typing import Any

from tokenbus_protocol.card import VectorSizes
from tokenbus_protocol.job import Job
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.vllm.tasks.pooling import Pooling, usable_context


class Embedding(Pooling):
    name = "embed"

    def describe(self, llm: Any, model: LoadedModel) -> LoadedModel:
        config = llm.vllm_config.model_config
        pooler = config.pooler_config
        size = pooler.dimensions or config.embedding_size
        return replace(
            model,
            # The same weights pooled in another way give vectors that cannot share an index.
            identity=f"{model.identity} embed {pooler.seq_pooling_type} {pooler.use_activation} {size}",
            max_model_len=usable_context(config.hf_config, model.max_model_len),
            abilities=("embed",),
            generation_defaults={},
            vector_sizes=VectorSizes(size, config.is_matryoshka, tuple(config.matryoshka_dimensions or ())),
        )

    def options(self, job: Job) -> dict[str, Any]:
        return {"dimensions": job.dimensions}
