"""A frontend's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tokenbus_protocol.process.options import option, secrets
from tokenbus_protocol.process.settings import ProcessSettings


@dataclass(frozen=True, kw_only=True)
class FrontendSettings(ProcessSettings):
    host: str = option("127.0.0.1", "address to listen on", metavar="HOST")
    port: int = option(8000, "port to listen on", minimum=0)
    processes: int = option(1, "processes that share the port, each using one core", minimum=1)
    api_keys: Path | None = option(None, "TOML file of the keys that may use the APIs, and their limits")
    api_key: tuple[str, ...] = secrets("keys without limits, in place of a key file")
    cors_origin: tuple[str, ...] = option((), "origins that browsers may call from, or *", metavar="ORIGIN")
    request_template: Path | None = option(None, "JSON file of defaults for what a request leaves out")
    routes: Path | None = option(None, "TOML file of aliases, weights and fall-backs for models")
    expect_model: tuple[str, ...] = option((), "models to wait for rather than answer 404", metavar="NAME")
    enable_control: bool = option(False, "serve the routes that load adapters and weights, and pause models")
    enable_log_requests: bool = option(False, "log each request's parameters")
    enable_log_outputs: bool = option(False, "log generated text")
    enable_log_deltas: bool = option(True, "with --enable-log-outputs, log each streamed delta too")
    max_log_len: int | None = option(None, "most characters or token ids in one logged value", minimum=0)
    usage_log: Path | None = option(None, "append each request's token counts here; - is standard output")
    trust_special_tokens: bool = option(False, "let special tokens spelled in chat messages take effect")
    max_body_bytes: int = option(32 * 2**20, "largest request body", minimum=1)
    request_memory_bytes: int = option(256 * 2**20, "memory for all open requests together", minimum=2**20)
    max_image_bytes: int = option(32 * 2**20, "most bytes in one request's images together", minimum=1)
    allowed_media_hosts: tuple[str, ...] = option(
        (), "hosts that images may be fetched from (default: none)", metavar="HOST[:PORT]"
    )
    media_fetch_seconds: float = option(10.0, "time to fetch one request's images", metavar="S", minimum=0.1)
    body_timeout_seconds: float = option(
        60.0, "longest time for a request's head and body to arrive", metavar="S", minimum=0.1
    )
    routing: Literal["cache-aware", "least-loaded", "round-robin"] = option(
        "cache-aware", "how a request's worker is chosen"
    )
    cache_index_bytes: int = option(24 * 2**20, "memory for what the workers have cached", minimum=2**20)
    cache_index_workers: int = option(128, "most workers whose caches are followed", minimum=1)
    min_prefill_tokens: int = option(512, "fewest uncached tokens that go to a prefill worker", minimum=1)
    wait_seconds: float = option(30.0, "longest wait for a worker", metavar="S", minimum=0)
    max_queue: int | None = option(
        None, "most requests that wait for a model (default: twice its capacity, at least 64)", minimum=0
    )
    drain_seconds: float = option(20.0, "time to finish requests after SIGTERM", metavar="S", minimum=0)
    store_expiry_seconds: int = option(30 * 86400, "life of a stored response", metavar="S", minimum=1)
    store_max_bytes: int = option(2**30, "space for stored responses; 0 stores none", minimum=0)
    work_max_bytes: int = option(
        2 * 2**30, "space for files, batches and background responses; 0 serves none", minimum=0
    )
    lame_duck_seconds: float = option(
        3.0, "first part of the drain, in which /ready fails but requests are taken", metavar="S", minimum=0
    )
    client_timeout_seconds: float = option(
        120.0, "longest wait for a client that has stopped reading", metavar="S", minimum=0.1
    )
    keep_alive_seconds: float = option(
        5.0, "silence before a stream gets a keep-alive", metavar="S", minimum=0.01
    )
