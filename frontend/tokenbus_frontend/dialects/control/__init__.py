"""Routes that change what a model's workers hold, under vLLM's names where it has them."""

from typing import Any

from tokenbus_frontend.dialects.common.examples import MODEL
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.control import fields, handlers
from tokenbus_frontend.pipeline.dialect import About, PlainRoute, Route, refusing


def _route(method: str, path: str, handle: Any, summary: str, **about: Any) -> Route:
    return PlainRoute(method, (path,), handle, error_body, About(f"Control: {summary}", **about))


_ADAPTER = {"lora_name": "sql", "lora_path": "/adapters/sql"}
_WEIGHTS = {"model": MODEL, "weights_path": "/checkpoints/step-100", "weight_version": "step-100"}
_NCCL = refusing("weight transfer over NCCL; use /reload_weights")

ROUTES: list[Route] = [
    _route(
        "POST",
        "/v1/load_lora_adapter",
        handlers.load_adapter,
        "load an adapter",
        body=(fields.Load,),
        example=_ADAPTER,
    ),
    _route(
        "POST",
        "/v1/unload_lora_adapter",
        handlers.unload_adapter,
        "unload an adapter",
        body=(fields.Unload,),
        example={"lora_name": "sql"},
    ),
    _route("POST", "/pause", handlers.pause, "stop generating", query=fields.Pause),
    _route("POST", "/resume", handlers.resume, "generate again", query=fields.Target),
    _route(
        "GET", "/is_paused", handlers.is_paused, "show whether all workers are paused", query=fields.Target
    ),
    _route(
        "POST", "/reset_prefix_cache", handlers.reset_cache, "empty the prefix cache", query=fields.Target
    ),
    _route(
        "POST",
        "/reload_weights",
        handlers.reload_weights,
        "load weights from a path",
        body=(fields.Reload,),
        example=_WEIGHTS,
    ),
    _route("GET", "/weight_info", handlers.weight_info, "show the weights' version", query=fields.Target),
    *(
        PlainRoute("POST", (f"/{name}",), handlers.refuse_nccl, error_body, _NCCL)
        for name in (
            "init_weight_transfer_engine",
            "start_weight_update",
            "update_weights",
            "finish_weight_update",
        )
    ),
    # TRL asks for these only to set that transfer up.
    PlainRoute("GET", ("/server_info", "/get_world_size"), handlers.refuse_nccl, error_body, _NCCL),
]
