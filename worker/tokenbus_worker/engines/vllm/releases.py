"""What differs between vLLM 0.32, which runs on CPUs, and 0.35, which the GPU image has."""

from inspect import signature
from typing import Any


def uses_v2_runner(vllm_config: Any) -> bool:
    """0.35 has no other runner, and so no such setting."""
    return bool(getattr(vllm_config, "use_v2_model_runner", True))


def cleaned_transcript(interface: Any, text: str, model_config: Any) -> str:
    clean = interface.post_process_output
    return str(clean(text, model_config) if "model_config" in signature(clean).parameters else clean(text))


def compressed_token_types(length: int, second_text_at: int) -> Any:
    """0.32 takes an index and 0.35 a range, and the wrong one kills the engine. So vLLM writes it."""
    from vllm.entrypoints.pooling.scoring.utils import compress_token_type_ids

    return compress_token_type_ids([0] * second_text_at + [1] * (length - second_text_at))
