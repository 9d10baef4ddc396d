"""Finds or makes a stream, with as many replicas and as much of its size as JetStream has room for."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

Reply = dict[str, Any]
# Takes a verb of the stream's API, and its body.
Api = Callable[[str, Reply], Awaitable[Reply]]

SMALLEST = 2**20
_REPLICAS = 3
# A stream leaves a quarter of its size for others, up to this.
_MOST_LEFT = 64 * 2**20

# JetStream's error codes.
STREAM_NOT_FOUND = 10059
_TOO_FEW_SERVERS = (10005, 10023, 10074)
_OVER_THE_ACCOUNTS_LIMIT = 10122


class Refusal(Exception):
    """JetStream's own error."""

    def __init__(self, error: Reply) -> None:
        super().__init__(error.get("description", "unknown error"))
        self.code = error.get("err_code")

    @property
    def is_for_size(self) -> bool:
        # By its text, since a cluster has one code for every reason to place no replica.
        return "insufficient storage" in str(self) or self.code == _OVER_THE_ACCOUNTS_LIMIT


async def provide(api: Api, config: Reply, max_age: int, max_bytes: int) -> int:
    """`config` is for a new stream. Returns the size that the stream has."""
    try:
        info = await api("INFO", {})
    except Refusal as refusal:
        if refusal.code != STREAM_NOT_FOUND:
            raise
        return await _make(api, config | {"max_age": max_age}, max_bytes)
    config = info["config"] | {"max_age": max_age}
    if not 0 < config["max_bytes"] < max_bytes:
        config["max_bytes"] = max_bytes
    if config != info["config"]:
        await api("UPDATE", config)
    if config["max_bytes"] < max_bytes:
        with contextlib.suppress(Refusal):
            await api("UPDATE", config | {"max_bytes": _with_room(max_bytes)})
            config = (await api("UPDATE", config | {"max_bytes": max_bytes}))["config"]
    # It may have been made while a server of the cluster was away.
    if info.get("cluster", {}).get("name") and config["num_replicas"] < _REPLICAS:
        with contextlib.suppress(Refusal):
            await api("UPDATE", config | {"num_replicas": _REPLICAS})
    return int(config["max_bytes"])


async def _make(api: Api, config: Reply, size: int) -> int:
    """JetStream does not tell a client its limit, so this asks for less until it agrees."""
    while True:
        try:
            made = await _create(api, config | {"max_bytes": _with_room(size)}, _REPLICAS)
        except Refusal as refusal:
            if not refusal.is_for_size or size <= SMALLEST:
                raise
            size = max(size * 4 // 5, SMALLEST)
        else:
            await api("UPDATE", made["config"] | {"max_bytes": size})
            return size


async def _create(api: Api, config: Reply, replicas: int) -> Reply:
    try:
        return await api("CREATE", config | {"num_replicas": replicas})
    except Refusal as refusal:
        if replicas == 1 or refusal.code not in _TOO_FEW_SERVERS:
            raise
        return await _create(api, config, replicas - 1)


def _with_room(size: int) -> int:
    return size + min(size // 4, _MOST_LEFT)
