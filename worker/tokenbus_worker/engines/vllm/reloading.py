"""Changes what a running vLLM holds: adapters, weights and the prefix cache."""

import asyncio
import itertools
import re
import time
from pathlib import Path
from typing import Any

from tokenbus_worker.engines.checks import Refusal

# Longer than a prefill worker holds blocks for a decoder that never came.
_RESET_SECONDS = 45.0
_numbers = itertools.count(1)
# Trainers differ in whether they save these.
_OPTIONAL_TENSOR = re.compile(r"lm_head\.weight$|inv_freq$|\bmtp\.")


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


def check_fit(shapes: dict[str, list[int]], own: dict[str, list[int]]) -> None:
    """vLLM does not recover from a tensor that does not fit, and only warns of one that is missing."""
    if not (shapes and own):
        raise Refusal("Both the checkpoint and the model's first weights must be safetensors files")
    for name in sorted(shapes.keys() | own.keys()):
        given, wanted = shapes.get(name), own.get(name)
        if given != wanted and not (None in (given, wanted) and _OPTIONAL_TENSOR.search(name)):
            raise Refusal(
                f"The checkpoint has {given or 'nothing'} for {name}, and the model {wanted or 'nothing'}"
            )


async def reload_weights(llm: Any, folder: Path) -> None:
    await llm.collective_rpc("reload_weights", kwargs={"weights_path": str(folder)})
    await llm.reset_encoder_cache()
