"""Gives each grammar the backend that accepted it, as vLLM 0.35 does by itself.

0.32 checks a grammar against whichever backend takes it, but runs all on the first one used. xgrammar would
then pass over a schema's `multipleOf` in silence, or guidance fail on a structural tag.
"""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any


def choose_backend_by_request(vllm_config: Any) -> None:
    vllm_config.structured_outputs_config.tokenbus_repair = _Repair()


class _Repair:
    """The engine's core process has no hook of its own, but it unpickles the configuration."""

    def __init__(self) -> None:
        _repair_manager()

    def __reduce__(self) -> tuple[Callable[[], "_Repair"], tuple[()]]:
        return _Repair, ()


@cache
def _repair_manager() -> None:
    from vllm.v1.structured_output import StructuredOutputManager

    if hasattr(StructuredOutputManager, "_get_backend"):
        return
    grammar_init = StructuredOutputManager.grammar_init

    def init_on_own_backend(manager: Any, request: Any) -> None:
        if request.structured_output_request is None:
            return
        twins = vars(manager).setdefault("tokenbus_twins", {})
        name = request.sampling_params.structured_outputs._backend
        if name not in twins:
            twins[name] = copy.copy(manager)
            twins[name].backend = None
        grammar_init(twins[name], request)
        # The manager needs one only to allocate the bitmask, which is the same for all.
        manager.backend = manager.backend or twins[name].backend

    StructuredOutputManager.grammar_init = init_on_own_backend
