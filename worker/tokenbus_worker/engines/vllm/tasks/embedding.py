"""Models that embed text."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tokenbus_protocol.card import ModelCard, VectorSizes
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.embedding import checked_input, emit_vector
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.engines.vllm.tasks.base import Task
from tokenbus_worker.settings import WorkerSettings


class Embedding(Task):
    def __init__(self, settings: WorkerSettings, vllm_config: Any) -> None:
        super().__init__(settings, vllm_config)
        pooler = vllm_config.model_config.pooler_config
        if pooler.enable_chunked_processing or pooler.max_embed_len:
            raise StartupError(
                "--pooler-config: enable_chunked_processing and max_embed_len belong to vLLM's own server, "
                "and are not supported. --max-model-len limits an input"
            )

    def describe(self, llm: Any, model: LoadedModel) -> LoadedModel:
        config = llm.vllm_config.model_config
        pooler = config.pooler_config
        size = pooler.dimensions or config.embedding_size
        return replace(
            model,
            # The same weights pooled in another way give vectors that cannot share an index.
            identity=f"{model.identity} embed {pooler.seq_pooling_type} {pooler.use_activation} {size}",
            abilities=("embed",),
            generation_defaults={},
            vector_sizes=VectorSizes(size, config.is_matryoshka, tuple(config.matryoshka_dimensions or ())),
        )

    async def warm_up(self, llm: Any, card: ModelCard) -> ModelCard:
        # Only the loaded model knows what its pooler can do.
        tasks = await llm.get_supported_tasks()
        if "embed" not in tasks:
            raise StartupError(
                f"{self.settings.model} neither generates text nor embeds it: vLLM runs it for "
                f"{' and '.join(sorted(tasks))}. Rerankers and classifiers are not served"
            )
        try:
            outputs = await _enqueue(llm, uuid.uuid4().hex, Job(prompt=[[0, 1]], max_tokens=0))
            await _result(outputs)
        except Exception as error:
            raise StartupError(f"vLLM loaded the model but could not run it: {error}") from error
        return card

    async def run(
        self,
        llm: Any,
        card: ModelCard,
        job: Job,
        resumed: list[int],
        sink: Sink,
        on_queued: Callable[[], None],
    ) -> None:
        request_id, output = uuid.uuid4().hex, None
        try:
            with reporting(sink, lambda: llm.errored):
                length = len(checked_input(job, card))
                outputs = await _enqueue(llm, request_id, job, sink.busy)
                on_queued()
                sink.accept(length)
                output = await _result(outputs)
                emit_vector(sink, output.outputs.data.tolist(), length, output.num_cached_tokens or 0)
        finally:
            if output is None and not llm.errored:
                await llm.abort(request_id)


async def _enqueue(llm: Any, request_id: str, job: Job, on_full: Callable[[], None] = lambda: None) -> Any:
    from vllm.exceptions import VLLMValidationError
    from vllm.pooling_params import PoolingParams

    from tokenbus_worker.engines.vllm.queueing import add_request

    prompt: dict[str, Any] = {"type": "token", "prompt_token_ids": job.prompt_token_ids()}
    if job.cache_salt:
        prompt["cache_salt"] = job.cache_salt
    parameters = PoolingParams(task="embed", dimensions=job.dimensions, use_activation=job.normalize)
    try:
        return await add_request(llm, request_id, prompt, parameters, on_full)
    except VLLMValidationError as error:
        raise Refusal(str(error)) from error


async def _result(outputs: Any) -> Any:
    output = await outputs.get()
    # vLLM reports a request that it gave up on as an empty vector.
    if not output.outputs.data.numel():
        raise RuntimeError(getattr(output, "error", None) or "it gave no vector")
    return output
