"""Modules that have moved since they were released. The old path imports the same module."""

MOVED = {
    "tokenbus_frontend.answer": "tokenbus_frontend.generation.answer",
    "tokenbus_frontend.app": "tokenbus_frontend.server.app",
    "tokenbus_frontend.dialects.base": "tokenbus_frontend.pipeline.dialect",
    "tokenbus_frontend.errors": "tokenbus_frontend.request.errors",
    "tokenbus_frontend.events": "tokenbus_frontend.request.events",
    "tokenbus_frontend.family": "tokenbus_frontend.server.family",
    "tokenbus_frontend.jobs": "tokenbus_frontend.tasks.jobs",
    "tokenbus_frontend.offload": "tokenbus_frontend.request.offload",
    "tokenbus_frontend.output.catalog": "tokenbus_protocol.formats.catalog",
    "tokenbus_frontend.processes": "tokenbus_frontend.server.processes",
    "tokenbus_frontend.reply": "tokenbus_frontend.pipeline.reply",
    "tokenbus_frontend.request_template": "tokenbus_frontend.request.template",
    "tokenbus_frontend.routes": "tokenbus_frontend.server.routes",
    "tokenbus_frontend.schemas": "tokenbus_frontend.request.schemas",
    "tokenbus_frontend.services": "tokenbus_frontend.pipeline.services",
    "tokenbus_frontend.tasks.abilities": "tokenbus_frontend.request.abilities",
    "tokenbus_frontend.tasks.base": "tokenbus_frontend.model.task",
    "tokenbus_frontend.validation": "tokenbus_frontend.request.validation",
    "tokenbus_frontend.visit": "tokenbus_frontend.http.visit",
}
