"""Settings that frontends and workers have in common."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tokenbus_protocol.process.options import option, secret


@dataclass(frozen=True, kw_only=True)
class BusSettings:
    nats: str = option("nats://127.0.0.1:4222", "NATS server, or several joined by commas", metavar="URL")
    namespace: str = option("tokenbus", "keeps this cluster apart from others on the same NATS", metavar="NS")
    nats_user: str = option("", "user name for NATS", metavar="NAME")
    nats_password: str = secret("that user's password; the variable keeps it out of the process list")
    nats_token: str = secret("token for NATS; the variable keeps it out of the process list")
    nats_credentials: Path | None = option(None, ".creds file for NATS, with a user's JWT and seed")
    nats_ca: Path | None = option(None, "demand TLS from NATS, and trust these certificates")
    nats_cert: Path | None = option(None, "client certificate for NATS")
    nats_key: Path | None = option(None, "that certificate's key, unless its file holds it")


@dataclass(frozen=True, kw_only=True)
class ProcessSettings(BusSettings):
    admin_port: int | None = option(None, "serve the operator's routes on this port", minimum=0)
    admin_host: str = option("127.0.0.1", "address of the admin port", metavar="HOST")
    log_level: Literal["debug", "info", "warning", "error"] = option("info", "least severe level logged")
    log_format: Literal["text", "json"] = option("text", "plain lines, or a JSON object on each line")
    otlp_traces_endpoint: str = option("", "send traces to this OTLP/HTTP collector", metavar="URL")
