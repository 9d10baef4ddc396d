"""Changes what a running vLLM holds: adapters, weights and the prefix cache."""

import asyncio
import itertools
import time
from pathlib import Path
from typing import Any

from tokenbus_worker.engines.checks import Refusal

# Longer than a prefill worker holds blocks for a decoder that never came.
_RESET_SECONDS = 45.0
_numbers = itertools.count(1)


async def checked_adapter(llm: Any, digest: str, folder: Path, is_3d: bool) -> Any:
    """Loaded apart from any request, a bad adapter only raises. In one, it would end the engine."""
    from vllm.lora.request import LoRARequest

    request = LoRARequest(digest, next(_numbers), str(folder), is_3d_lora_weight=is_3d)
    try:
        await llm.add_lora(request)
    except Exception as error:
        # It may have got as far as a slot.
        await llm.remove_lora(request.lora_int_id)
        raise Refusal(f"vLLM cannot load the adapter: {error}") from error
    return request


async def reset_cache(llm: Any) -> None:
    """Running jobs compute their blocks again. Those in transfer must be waited for."""
    deadline = time.monotonic() + _RESET_SECONDS
    while time.monotonic() < deadline:
        try:
            if await llm.reset_prefix_cache(reset_running_requests=True, reset_connector=True):
                return
        except Exception:
            if llm.errored:
                raise
        await asyncio.sleep(1)
    raise Refusal("vLLM's prefix cache stayed in use")


async def reload_weights(llm: Any, folder: Path) -> None:
    await llm.collective_rpc("reload_weights", kwargs={"weights_path": str(folder)})
    await llm.reset_encoder_cache()
