"""Chooses the engine. Imports are late because each engine needs packages that the other does not."""

from importlib.util import find_spec

from tokenbus_protocol.errors import StartupError
from tokenbus_worker.engines.base import Engine
from tokenbus_worker.model_files.folder import use_hub_token
from tokenbus_worker.settings import WorkerSettings


def make_engine(settings: WorkerSettings) -> Engine:
    use_hub_token(settings.hf_token)
    if settings.engine == "sim":
        if find_spec("transformers") is None:
            raise StartupError("The simulator needs transformers: install tokenbus[sim]")
        from tokenbus_worker.engines.sim.engine import SimEngine

        return SimEngine(settings)
    require_vllm()
    from tokenbus_worker.engines.vllm.engine import VllmEngine

    return VllmEngine(settings)


def require_vllm() -> None:
    if find_spec("vllm") is None:
        raise StartupError("vLLM is not installed: install tokenbus[gpu], or tokenbus[cpu] without a GPU")
