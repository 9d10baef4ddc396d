"""Turns traces on. OpenTelemetry is imported only then."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process.settings import ProcessSettings

if TYPE_CHECKING:
    from tokenbus_protocol.process.tracer import Tracer


def open_tracer(settings: ProcessSettings, service: str, instance: str) -> "Tracer | None":
    if not settings.otlp_traces_endpoint:
        return None
    url = _traces_url(settings.otlp_traces_endpoint)
    try:
        from tokenbus_protocol.process.tracer import Tracer
    except ImportError as error:
        message = f"--otlp-traces-endpoint needs OpenTelemetry: install tokenbus[traces] ({error})"
        raise StartupError(message) from None
    return Tracer(url, service, instance)


def _traces_url(endpoint: str) -> str:
    try:
        parts = urlsplit(endpoint)
        is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise StartupError(
            "--otlp-traces-endpoint must be an OTLP/HTTP address, such as http://localhost:4318"
        )
    if "@" in parts.netloc:
        # The exporter's errors may quote the URL.
        raise StartupError("--otlp-traces-endpoint takes no credentials: set OTEL_EXPORTER_OTLP_HEADERS")
    return endpoint if parts.path.strip("/") else parts._replace(path="/v1/traces").geturl()
