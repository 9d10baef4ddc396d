"""From the route table to an OpenAPI 3.1 document."""

import importlib.metadata
import pkgutil
import re
from typing import Any

from starlette.routing import compile_path

from tokenbus_frontend.dialects.common.examples import MODEL
from tokenbus_frontend.openapi.components import Components, dialect_of, dialect_title
from tokenbus_frontend.openapi.errors import error_responses, error_schema
from tokenbus_frontend.pipeline.dialect import GeneratingRoute, Json, Route

_OWN_TAG = "tokenbus"
_INTRODUCTION = (
    "One endpoint for the APIs of OpenAI, Anthropic, Ollama, Cohere and vLLM. Unknown fields pass, and known "
    "ones that are not implemented get a 400. A key is needed only if the server has `--api-keys`."
)
_STREAM = "With `stream`. A failure after the 200 ends the stream with an error event."
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}
_PROBES = {
    "/health": ("Check that the process lives", {"200": "It lives"}),
    "/ready": ("Check that it takes requests", {"200": "It does", "503": "It is starting or draining"}),
}


def describe(routes: list[Route]) -> Json:
    named = (type for route in routes for type in (*route.about.body, route.about.query, _reply_type(route)))
    components = Components(filter(None, named))
    paths: dict[str, Json] = {}
    for route in routes:
        method = route.method.lower()
        for path in route.paths:
            template = compile_path(path)[1]
            operation = {"operationId": _id(method, template), **_operation(route, path, components)}
            paths.setdefault(template, {})[method] = operation
    paths |= {path: {"get": _probe(path, *about)} for path, about in _PROBES.items()}
    version = importlib.metadata.version("tokenbus")
    return {
        "openapi": "3.1.0",
        "info": {"title": "tokenbus", "version": version, "description": _INTRODUCTION},
        "security": [{name: []} for name in _SECURITY_SCHEMES],
        "paths": paths,
        "components": {"schemas": components.used_by(paths), "securitySchemes": _SECURITY_SCHEMES},
    }


def _operation(route: Route, path: str, components: Components) -> Json:
    about, first_path = route.about, compile_path(route.paths[0])[1]
    operation: Json = {"tags": [_dialect(route) or _OWN_TAG], "summary": about.summary}
    if path != route.paths[0] and about.reply_media_type:
        operation["description"] = f"The same as `{first_path}`."
    if route.is_public:
        operation["security"] = []
    if parameters := _parameters(route, path, components):
        operation["parameters"] = parameters
    if about.body:
        name = "".join(word.title() for word in _words(first_path)) + "Request"
        body = {"schema": components.add(name, components.merged(about.body)), "example": about.example}
        operation["requestBody"] = {"required": True, "content": {about.body_media_type: body}}
    error_name = dialect_title(dialect_of(route.error_shape.__module__)) + "Error"
    errors = error_responses(components.add(error_name, error_schema(route.error_shape)))
    return operation | {"responses": _success(route, components) | errors}


def _parameters(route: Route, path: str, components: Components) -> list[Json]:
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in compile_path(path)[2]
    ]
    if route.about.query:
        query = components.merged([route.about.query])
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    return [each | {"example": MODEL} if each["name"] == "model" else each for each in parameters]


def _success(route: Route, components: Components) -> Json:
    about = route.about
    if about.reply_media_type is None:
        return {}
    schema: Json = {"type": "object" if about.reply_media_type == "application/json" else "string"}
    if about.reply:
        schema = components.reference(_reply_type(route))
    content = {about.reply_media_type: {"schema": schema}}
    if about.offers_plain_text:
        content["text/plain"] = {"schema": {"type": "string"}}
    if isinstance(route, GeneratingRoute) and about.stream_media_type:
        content[about.stream_media_type] = {"schema": {"description": _STREAM}}
    return {"200": {"description": "Success", "content": content}}


def _probe(path: str, summary: str, statuses: dict[str, str]) -> Json:
    return {
        "operationId": _id("get", path),
        "tags": [_OWN_TAG],
        "summary": summary,
        "security": [],
        "responses": {status: {"description": meaning} for status, meaning in statuses.items()},
    }


def _reply_type(route: Route) -> Any:
    if isinstance(reply := route.about.reply, str):
        return pkgutil.resolve_name(f"tokenbus_frontend.dialects.{_dialect(route)}.replies:{reply}")
    return reply


def _dialect(route: Route) -> str:
    return dialect_of((route.parse if isinstance(route, GeneratingRoute) else route.handle).__module__)


def _id(method: str, path: str) -> str:
    return "_".join([method, *(_words(path) or ["root"])])


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", path)
