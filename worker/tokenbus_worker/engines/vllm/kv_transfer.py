"""A prompt's KV cache goes from one engine to another by vLLM's connector. Only a note crosses the bus."""

import os
import socket
from importlib.util import find_spec
from typing import Any

import msgspec

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job


def use_connector(arguments: Any, role: str) -> None:
    """NIXL, unless the operator chose another."""
    from vllm.config import KVTransferConfig

    if arguments.kv_transfer_config is None:
        if find_spec("nixl") is None:
            raise StartupError(f"--role {role} needs NIXL (pip install nixl), or a --kv-transfer-config")
        kv_role = "kv_producer" if role == "prefill" else "kv_consumer"
        arguments.kv_transfer_config = KVTransferConfig(kv_connector="NixlConnector", kv_role=kv_role)
    # vLLM's defaults reach no other machine, and clash between two workers on one.
    if "VLLM_NIXL_SIDE_CHANNEL_PORT" not in os.environ:
        os.environ["VLLM_NIXL_SIDE_CHANNEL_PORT"] = str(held_port())
    if "VLLM_NIXL_SIDE_CHANNEL_HOST" not in os.environ:
        os.environ["VLLM_NIXL_SIDE_CHANNEL_HOST"] = socket.gethostbyname(socket.gethostname())


def held_port() -> int:
    """vLLM listens on it only once the model has loaded, and hangs if a connection has taken it meanwhile.

    A socket that is bound for good, but does not listen, keeps it from all who ask for any free port.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("", 0))
    port: int = holder.getsockname()[1]
    holder.detach()
    return port


def transfer_arguments(job: Job) -> dict[str, Any]:
    """For vLLM's `extra_args`."""
    if job.task == "prefill":
        return {"kv_transfer_params": {"do_remote_decode": True}}
    # A connector that works through shared storage has nothing to say.
    parameters = job.handoff and msgspec.msgpack.decode(job.handoff)
    return {"kv_transfer_params": parameters} if parameters else {}


def handoff_of(output: Any) -> bytes:
    return msgspec.msgpack.encode(output.kv_transfer_params)


async def decline(llm: Any, request_id: str, job: Job) -> None:
    """Otherwise each request that a decoder refuses would hold a prefill worker's blocks for a lease."""
    if parameters := transfer_arguments(job).get("kv_transfer_params"):
        await llm.notify_kv_transfer_request_rejected(request_id, parameters)
