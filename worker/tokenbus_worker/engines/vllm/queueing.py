"""Puts a request in vLLM's queue."""

import asyncio
from collections.abc import Callable
from typing import Any

from vllm.exceptions import MaxQueuedTokensError, QueueOverflowError
from vllm.sampling_params import SamplingParams

_RETRY_SECONDS = 0.25


async def add_request(
    llm: Any,
    request_id: str,
    prompt: Any,
    parameters: Any,
    on_full: Callable[[], None] = lambda: None,
    **options: Any,
) -> Any:
    """Waits while vLLM's own queue limits leave no room, unless `on_full` cancels the job."""
    while True:
        try:
            return await llm.add_request(request_id, prompt, parameters, **options)
        except (QueueOverflowError, MaxQueuedTokensError):
            on_full()
            await asyncio.sleep(_RETRY_SECONDS)


class _Verified(SamplingParams):  # type: ignore[misc]
    def verify(self, *_: Any) -> None:
        pass


def verified_parameters(llm: Any, fields: dict[str, Any]) -> Any:
    """For a thread. `add_request` would check a grammar on the event loop, and stall every stream."""
    parameters, config = _Verified(**fields), llm.vllm_config
    SamplingParams.verify(
        parameters,
        config.model_config,
        config.speculative_config,
        config.structured_outputs_config,
        llm.input_processor.tokenizer,
    )
    return parameters
