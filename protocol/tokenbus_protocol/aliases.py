"""Modules that have moved since they were released. The old path imports the same module."""

MOVED = {
    "tokenbus_protocol.bus": "tokenbus_protocol.process.bus",
    "tokenbus_protocol.bus_access": "tokenbus_protocol.process.bus_access",
    "tokenbus_protocol.logs": "tokenbus_protocol.process.logs",
    "tokenbus_protocol.metrics": "tokenbus_protocol.process.metrics",
    "tokenbus_protocol.nats_client": "tokenbus_protocol.process.nats_client",
    "tokenbus_protocol.options": "tokenbus_protocol.process.options",
    "tokenbus_protocol.settings": "tokenbus_protocol.process.settings",
    "tokenbus_protocol.survey": "tokenbus_protocol.process.survey",
    "tokenbus_protocol.tracer": "tokenbus_protocol.process.tracer",
    "tokenbus_protocol.tracing": "tokenbus_protocol.process.tracing",
    "tokenbus_protocol.web": "tokenbus_protocol.process.web",
}
