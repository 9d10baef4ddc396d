"""What becomes of each flag that belongs to the HTTP server of `vllm serve`, and not to its engine."""

RENAMED = {
    "--allowed-media-domains": "--allowed-media-hosts",
    "--allowed-origins": "--cors-origin",
    "--api-server-count": "--processes",
    "-asc": "--processes",
    "--shutdown-timeout": "--drain-seconds",
    "--sse-keep-alive-interval": "--keep-alive-seconds",
    "--uvicorn-log-level": "--log-level",
}
# A worker's only HTTP routes are the probes and /metrics, which `vllm serve` has on its one port.
RENAMED_WITHOUT_FRONTEND = {"--host": "--admin-host", "--port": "--admin-port"}
LOG_LEVELS = {"critical": "error", "trace": "debug"}

# These ask for what tokenbus always does: a switch, or an option with the one value that it may have.
ALWAYS_ON = {
    "--disable-uvicorn-access-log",
    "--enable-auto-tool-choice",
    "--enable-prompt-tokens-details",
    "--enable-request-id-headers",
    "--enable-tokenizer-info-endpoint",
    "--cohere-is-reasoning-model",
}
ALWAYS = {
    "--allowed-headers": "*",
    "--allowed-methods": "*",
    "--fingerprint-mode": "none",
    "--response-role": "assistant",
}
# There is no access log to leave them out of.
NEEDLESS = {"--disable-access-log-for-endpoints"}

# The option that names a parser which the plugin's Python code would have registered.
PLUGINS = {"--reasoning-parser-plugin": "reasoning_parser", "--tool-parser-plugin": "tool_call_parser"}

# The first release started with these engine options, so they draw a warning and no refusal.
FUTILE = {
    "--allowed-local-media-path": "requests cannot read a server's files, so send images as data: URLs",
    "--allowed-media-domains": "workers fetch nothing, so give --allowed-media-hosts to the frontends",
    "--enable-prompt-embeds": "requests cannot bring embeddings",
    "--reasoning-config": "frontends read the reasoning, by --reasoning-parser",
    **dict.fromkeys(("--data-parallel-multi-port-external-lb", "-dpm"), "frontends balance the load"),
}

_REASONS = {
    "frontends speak plain HTTP, so end TLS at a proxy or load balancer": (
        "--ssl-keyfile --ssl-certfile --ssl-ca-certs --ssl-cert-reqs --ssl-ciphers --enable-ssl-refresh"
    ),
    "frontends serve only HTTP, on a TCP port": "--grpc --grpc-port --uds",
    "frontends serve from /, so have the proxy strip its prefix": "--root-path",
    "frontends load no outside code, so put it in a proxy": "--middleware",
    "browsers send their key in a header, never in a cookie": "--allow-credentials",
    "frontends do not use h11; see --max-body-bytes": (
        "--h11-max-incomplete-event-size --h11-max-header-count"
    ),
    "the size of a request is limited by --max-body-bytes": "--max-tokenize-tokens",
    "/openapi.json is always served, and loads nothing from elsewhere": (
        "--disable-fastapi-docs --enable-offline-docs"
    ),
    "a request cannot bring its own chat template; see --chat-template": "--trust-request-chat-template",
    "a request cannot change how images are processed; see --mm-processor-kwargs": (
        "--trust-request-mm-kwargs"
    ),
    "a request's effort reaches the chat template unchanged": (
        "--reasoning-effort-map --anthropic-disabled-thinking-effort"
    ),
    "set return_tokens_as_token_ids in the request": "--return-tokens-as-token-ids",
    "set stream_options.include_usage in the request": "--enable-force-include-usage",
    "tools are run by the client": "--tool-server",
    "give cohere_format in --default-chat-template-kwargs": "--cohere-format",
    "answers have no system_fingerprint": "--fingerprint-value",
    "load and timings are in /metrics and --usage-log": (
        "--enable-per-request-metrics --enable-server-load-tracking"
    ),
    "an internal error's stack is always logged, and a refusal has none": "--log-error-stack",
    "frontends and workers are already apart, and exchange tokens over NATS": (
        "--tokens-only --enable-scale-out --mm-tensor-refs-config --headless-client-handshake-address"
    ),
    "late-interaction scoring is not served": "--enable-flash-late-interaction",
    "frontends balance the load, so start a worker for each rank with --data-parallel-rank": (
        "--data-parallel-supervisor-port --dp-supervisor-probe-interval-s --dp-supervisor-probe-timeout-s "
        "--dp-supervisor-probe-failure-threshold"
    ),
}
REFUSED = {flag: reason for reason, flags in _REASONS.items() for flag in flags.split()}
