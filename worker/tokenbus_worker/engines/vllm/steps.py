"""Hears of every step of vLLM's engine, also of those that give no token."""

from collections.abc import Callable
from typing import Any


def step_listener(
    on_step: Callable[[], None], on_step_of_rank: Callable[[int], None] = lambda _: None
) -> type:
    """A stat logger. Given one, vLLM reports its steps even under --disable-log-stats."""
    from vllm.v1.metrics.loggers import StatLoggerBase

    class StepListener(StatLoggerBase):  # type: ignore[misc]
        def __init__(self, vllm_config: Any, engine_index: int = 0) -> None:
            self._rank = engine_index

        def record(self, *stats: Any, **named_stats: Any) -> None:
            on_step()
            on_step_of_rank(self._rank)

        def log_engine_initialized(self) -> None:
            pass

    return StepListener


def busy_ranks(llm: Any) -> set[int]:
    """The data-parallel ranks that hold requests. None, unless this process deals requests to several."""
    # This also lists aborted requests, until their rank confirms.
    dealt = getattr(llm.engine_core, "reqs_in_flight", {})
    ranks = {rank for request, rank in dealt.items() if request in llm.output_processor.request_states}
    return {int.from_bytes(rank, "little") for rank in ranks}
