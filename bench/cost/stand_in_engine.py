"""An engine with no model for vLLM's Rust frontend, paced like tokenbus's simulator.

python -m bench.cost.stand_in_engine HANDSHAKE_PORT STEP_MS MODEL_FOLDER
"""

import json
import sys
import time
from enum import Enum
from pathlib import Path
from typing import Any

import msgspec
import zmq
from tokenizers import Tokenizer

_TEXT = " people find a good way to work and give back what they can after a long day"
_RANK = (0).to_bytes(2, "little")
_LENGTH_REACHED = 1
# Late steps are made up for, as far as the simulator does.
_MOST_SECONDS_BEHIND = 0.5


class Kind(Enum):
    ADD = b"\x00"
    ABORT = b"\x01"
    CALL = b"\x03"


class Output(msgspec.Struct, array_like=True):
    request_id: str
    tokens: list[int]
    logprobs: None = None
    prompt_logprobs: None = None
    pooled: None = None
    finish_reason: int | None = None


class Outputs(msgspec.Struct, array_like=True):
    engine: int = 0
    outputs: list[Output] = []
    statistics: None = None
    timestamp: float = msgspec.field(default_factory=time.monotonic)
    # The call's id, its error, and its result's type and value.
    answer: tuple[int, None, tuple[None, object]] | None = None
    finished: list[str] | None = None


class _Sampling(msgspec.Struct):
    # vLLM leaves its default out.
    max_tokens: int = 16


class _Request(msgspec.Struct, array_like=True):
    id: str
    prompt: msgspec.Raw
    media: msgspec.Raw
    sampling: _Sampling


class _Call(msgspec.Struct, array_like=True):
    client: int
    id: int
    method: str


class Batch:
    """Each step gives every request one word."""

    def __init__(self, words: list[int]) -> None:
        self._words = words
        self._tokens_left: dict[str, int] = {}

    @property
    def is_idle(self) -> bool:
        return not self._tokens_left

    def receive(self, kind: Kind, payload: bytes) -> Outputs | None:
        if kind is Kind.CALL:
            call = msgspec.msgpack.decode(payload, type=_Call)
            result = ["generate"] if call.method == "get_supported_tasks" else None
            return Outputs(answer=(call.id, None, (None, result)))
        if kind is Kind.ADD:
            request = msgspec.msgpack.decode(payload, type=_Request)
            self._tokens_left[request.id] = request.sampling.max_tokens
        else:
            for request_id in msgspec.msgpack.decode(payload, type=list[str]):
                self._tokens_left.pop(request_id, None)
        return None

    def step(self) -> Outputs:
        outputs, finished = [], []
        for request_id, left in list(self._tokens_left.items()):
            outputs.append(Output(request_id, [self._words[-left % len(self._words)]]))
            self._tokens_left[request_id] -= 1
            if left == 1:
                outputs[-1].finish_reason = _LENGTH_REACHED
                finished.append(request_id)
                del self._tokens_left[request_id]
        return Outputs(outputs=outputs, finished=finished or None)


class Link:
    """The sockets to the frontend, which a handshake names."""

    def __init__(self, port: int, context_tokens: int) -> None:
        self._context = zmq.Context()
        self._handshake = self._connect(zmq.DEALER, f"tcp://127.0.0.1:{port}")
        self._announce("HELLO")
        addresses = msgspec.msgpack.decode(self._handshake.recv())["addresses"]
        self._inbox = self._connect(zmq.DEALER, addresses["inputs"][0])
        self._outbox = self._connect(zmq.PUSH, addresses["outputs"][0])
        self._inbox.send(msgspec.msgpack.encode(_description(context_tokens)))
        self._announce("READY")

    def receive(self, wait: bool) -> tuple[Kind, bytes] | None:
        if not wait and not self._inbox.poll(0):
            return None
        kind, payload, *_ = self._inbox.recv_multipart()
        return Kind(kind), payload

    def send(self, outputs: Outputs) -> None:
        self._outbox.send(msgspec.msgpack.encode(outputs))

    def _announce(self, status: str) -> None:
        self._handshake.send(msgspec.msgpack.encode({"status": status, "local": False, "headless": True}))

    def _connect(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.setsockopt(zmq.IDENTITY, _RANK)
        socket.connect(address)
        return socket


def _description(context_tokens: int) -> dict[str, Any]:
    parallelisms = ("data", "tensor", "pipeline", "decode_context")
    return {f"{each}_parallel_size": 1 for each in parallelisms} | {
        "block_size": 16,
        "data_parallel_rank": 0,
        "dp_stats_address": None,
        "dtype": "float32",
        "instance_id": "stand-in",
        "max_loras": 0,
        "max_model_len": context_tokens,
        "max_num_batched_tokens": context_tokens,
        "max_num_seqs": 1024,
        "num_gpu_blocks": 0,
        "supports_lora": False,
        "vllm_version": "0.35.0",
        "world_size": 1,
    }


def serve(link: Link, batch: Batch, step_seconds: float) -> None:
    """A request that arrives during a step joins the next one."""
    due = 0.0
    while True:
        was_idle = batch.is_idle
        while message := link.receive(wait=batch.is_idle):
            if answer := batch.receive(*message):
                link.send(answer)
        now = time.monotonic()
        due = (now if was_idle else max(due, now - _MOST_SECONDS_BEHIND)) + step_seconds
        if due > now:
            time.sleep(due - now)
        link.send(batch.step())


def main(port: int, step_ms: float, model: Path) -> None:
    words = Tokenizer.from_file(str(model / "tokenizer.json")).encode(_TEXT, add_special_tokens=False).ids
    context_tokens = json.loads((model / "config.json").read_text())["max_position_embeddings"]
    serve(Link(port, context_tokens), Batch(words), step_ms / 1000)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]))
