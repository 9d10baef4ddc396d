"""What models share that answer an input with one vector."""

import uuid
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.embedding import checked_input, emit_vector
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.engines.vllm.tasks.base import Task
from tokenbus_worker.settings import WorkerSettings


class Pooling(Task):
    # vLLM's name for the task.
    name: str

    def __init__(self, settings: WorkerSettings, vllm_config: Any) -> None:
        super().__init__(settings, vllm_config)
        pooler = vllm_config.model_config.pooler_config
        if pooler.enable_chunked_processing or pooler.max_embed_len:
            raise StartupError(
                "--pooler-config: enable_chunked_processing and max_embed_len belong to vLLM's own server, "
                "and are not supported. --max-model-len limits an input"
            )

    @abstractmethod
    def options(self, job: Job) -> dict[str, Any]:
        """The fields of vLLM's `PoolingParams` that only this task has."""

    async def warm_up(self, llm: Any, card: ModelCard) -> ModelCard:
        # Only the loaded model knows what its pooler can do.
        tasks = await llm.get_supported_tasks()
        if self.name not in tasks:
            raise StartupError(
                f"{self.settings.model} is not served: vLLM runs it for {' and '.join(sorted(tasks))}. "
                "A pooling model must embed or classify a whole text"
            )
        await self.try_out(llm, Job(prompt=[[0, 1]], max_tokens=0))
        return card

    async def try_out(self, llm: Any, job: Job) -> None:
        try:
            await _result(await self._enqueue(llm, uuid.uuid4().hex, job))
        except Exception as error:
            raise StartupError(f"vLLM loaded the model but could not run it: {error}") from error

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
                outputs = await self._enqueue(llm, request_id, job, sink.busy)
                on_queued()
                sink.accept(length)
                output = await _result(outputs)
                emit_vector(sink, output.outputs.data.tolist(), length, output.num_cached_tokens or 0)
        finally:
            if output is None and not llm.errored:
                await llm.abort(request_id)

    async def _enqueue(
        self, llm: Any, request_id: str, job: Job, on_full: Callable[[], None] = lambda: None
    ) -> Any:
        from vllm.exceptions import VLLMValidationError
        from vllm.pooling_params import PoolingParams

        from tokenbus_worker.engines.vllm.queueing import add_request

        prompt: dict[str, Any] = {"type": "token", "prompt_token_ids": job.prompt_token_ids()}
        if job.cache_salt:
            prompt["cache_salt"] = job.cache_salt
        parameters = PoolingParams(task=self.name, use_activation=job.normalize, **self.options(job))
        try:
            return await add_request(llm, request_id, prompt, parameters, on_full)
        except VLLMValidationError as error:
            raise Refusal(str(error)) from error


def usable_context(hf_config: Any, context: int) -> int:
    """RoBERTa's positions begin after the padding id. vLLM may not allow for that, and read past the last."""
    is_absolute = getattr(hf_config, "position_embedding_type", "absolute") == "absolute"
    if hf_config.model_type not in ("roberta", "xlm-roberta", "camembert") or not is_absolute:
        return context
    return min(context, int(hf_config.max_position_embeddings - hf_config.pad_token_id - 1))


async def _result(outputs: Any) -> Any:
    output = await outputs.get()
    # vLLM reports a request that it gave up on as an empty vector.
    if not output.outputs.data.numel():
        raise RuntimeError(getattr(output, "error", None) or "it gave no vector")
    return output
