"""The log's two formats, and the request id that a line carries."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from tokenbus_protocol.process.settings import ProcessSettings

# Set in a request's own task. Code that runs outside it passes `extra={"request_id": ...}`.
current_request_id = ContextVar("request_id", default="")


def configure_logging(settings: ProcessSettings) -> None:
    is_json = settings.log_format == "json"
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if is_json else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(is_json)
    for package in ("tokenbus_protocol", "tokenbus_frontend", "tokenbus_worker"):
        logging.getLogger(package).setLevel(settings.log_level.upper())


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        about = f" [{request_id}]" if (request_id := _request_id(record)) else ""
        return f"{self.formatTime(record)} {record.levelname}{about} {record.name}: {record.message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if request_id := _request_id(record):
            line["request_id"] = request_id
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _request_id(record: logging.LogRecord) -> str:
    return getattr(record, "request_id", "") or current_request_id.get()
