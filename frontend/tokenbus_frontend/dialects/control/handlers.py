"""Each control route as a directive."""

from starlette.requests import Request

from tokenbus_frontend.dialects.common.body import parse_fields, parse_query
from tokenbus_frontend.dialects.control.fields import Load, Pause, Reload, Target, Unload
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.control import Control
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import ApiError, invalid, unknown_model
from tokenbus_protocol.directive import Directive


async def load_adapter(request: Request, pipeline: Pipeline) -> Json:
    control = pipeline.control()
    fields = parse_fields(await pipeline.read_json(request), Load)
    name, base = fields.lora_name, control.base_of(fields.lora_name)
    peers = control.workers(fields.model or base)
    if base and not fields.load_inplace:
        raise invalid("lora_name", "is loaded already: set load_inplace to replace it")
    if control.is_served(name) or (base and all(peer.heartbeat.names[0] != base for peer in peers)):
        raise invalid("lora_name", "is the name of another model, or of its adapter")
    directive = Directive("adapter", name=name, value=fields.lora_path, is_3d=bool(fields.is_3d_lora_weight))
    return {"success": True, "workers": await control.issue(directive, peers)}


async def unload_adapter(request: Request, pipeline: Pipeline) -> Json:
    control = pipeline.control()
    name = parse_fields(await pipeline.read_json(request), Unload).lora_name
    if (base := control.base_of(name)) is None:
        raise unknown_model(name).spelled({"model": "lora_name"})
    return await _issue(control, Directive("adapter", name=name), base)


async def pause(request: Request, pipeline: Pipeline) -> Json:
    control, query = pipeline.control(), parse_query(request, Pause)
    return {"status": "paused", **await _issue(control, Directive("pause", value=query.mode), query.model)}


async def resume(request: Request, pipeline: Pipeline) -> Json:
    control, query = pipeline.control(), parse_query(request, Target)
    return {"status": "resumed", **await _issue(control, Directive("pause"), query.model)}


async def is_paused(request: Request, pipeline: Pipeline) -> Json:
    control, query = pipeline.control(), parse_query(request, Target)
    peers = control.workers(query.model)
    return {"is_paused": all(peer.heartbeat.state in ("paused", "draining") for peer in peers)}


async def reset_cache(request: Request, pipeline: Pipeline) -> Json:
    return await _issue(pipeline.control(), Directive("cache"), parse_query(request, Target).model)


async def reload_weights(request: Request, pipeline: Pipeline) -> Json:
    control = pipeline.control()
    fields = parse_fields(await pipeline.read_json(request), Reload)
    directive = Directive("weights", value=fields.weights_path, version=fields.weight_version)
    return {"weight_version": fields.weight_version, **await _issue(control, directive, fields.model)}


async def weight_info(request: Request, pipeline: Pipeline) -> Json:
    control, query = pipeline.control(), parse_query(request, Target)
    peers = control.workers(query.model)
    by_worker = {peer.id: peer.heartbeat.weights for peer in peers}
    return {
        "weight_version": max(by_worker.values(), key=lambda weights: weights.stamp).version,
        "workers": {worker: weights.version for worker, weights in by_worker.items()},
    }


async def refuse_nccl(request: Request, pipeline: Pipeline) -> Json:
    message = "Weight transfer over NCCL is not supported: save a checkpoint, and POST to /reload_weights"
    raise ApiError(400, message, code="unsupported_route")


async def _issue(control: Control, directive: Directive, model: str | None) -> Json:
    return {"success": True, "workers": await control.issue(directive, control.workers(model))}
