"""The table's rows: which figure each shows, what it is compared with, and its target."""

from dataclasses import dataclass
from typing import Literal

from bench.cost.scenes import Rounds, median
from bench.cost.stacks import DYNAMO, VLLM

OURS = "tokenbus"
PEERS = (VLLM, DYNAMO)
BASE_LOAD = "streams-64"
# "Does not grow", with a tenth for the noise between rounds.
_LEVEL = 1.1
_UNITS = {"cpu_us": "µs", "resident_mb": "MB"}


@dataclass(frozen=True)
class Row:
    load: str
    label: str
    # A peer, the better of them, or tokenbus itself under the base load.
    against: Literal["vLLM", "Dynamo", "better", "base", None]
    # The most that the share may be, or with `is_absolute` the figure itself.
    target: float | None = None
    figure: str = "cpu_us"
    is_absolute: bool = False

    @property
    def unit(self) -> str:
        return _UNITS.get(self.figure, "ms")


ROWS = (
    Row("streams-64", "64 streams, CPU per token", VLLM, 0.6),
    Row("streams-512", "512 streams, CPU per token", DYNAMO, 0.4),
    Row("short", "128-token prompt, CPU per request", VLLM, 0.8),
    Row("long", "6,000-token prompt, CPU per request", VLLM, 0.25),
    Row("conversation", "Growing conversation, CPU per request", DYNAMO, 0.3),
    Row("agent", "Coding agent's turn, CPU per request", "better", 0.3),
    Row("streams-64", "64 streams, first token, median", "better", None, "first_token_ms"),
    Row("streams-64", "64 streams, token gap, 99th percentile", "better", None, "gap_p99_ms"),
    Row("lone", "Lone request, median latency", "better", 1.0, "p50_ms"),
    Row("lone", "Lone request, 99th percentile", "better", 1.0, "p99_ms"),
    Row("streams-512", "512 streams, resident memory", "better", 150, "resident_mb", is_absolute=True),
    Row("pause", "Longest gap beside 100,000-token prompts", None, 20, "pause_ms", is_absolute=True),
    Row("pause", "Longest gap with no such prompt", None, None, "undisturbed_ms"),
    Row("noise", "Noisy key, most resident memory", None, 512, "resident_mb", is_absolute=True),
    Row("noise", "Light key alone, first token, 99th percentile", None, None, "quiet_ms"),
    Row("noise", "What the noisy key adds to that", None, 100, "added_ms", is_absolute=True),
    Row("streams-x10", "640 streams", "base", _LEVEL),
    Row("output-x10", "1,280 tokens out", "base", _LEVEL),
    Row("fleet-x10", "20 workers, 640 streams", "base", _LEVEL),
    Row("workers-x10", "20 workers, still 64 streams", "base", _LEVEL),
    Row("logprobs", "Logprobs with 5 alternatives", "base", 1.4),
    Row("reasoning", "Reasoning", "base"),
    Row("stops", "Four stop strings", "base"),
)


@dataclass(frozen=True)
class Outcome:
    row: Row
    ours: float
    # The figure of each peer that was measured, and the one that the share is of.
    peers: dict[str, float]
    peer: str | None
    # That peer's figure, or the base load's.
    other: float | None

    @property
    def share(self) -> float | None:
        return None if self.other is None else self.ours / self.other

    @property
    def is_met(self) -> bool | None:
        """None if there is no target, or nothing was measured to judge it by."""
        judged = self.ours if self.row.is_absolute else self.share
        return None if judged is None or self.row.target is None else judged <= self.row.target


def judge(results: Rounds) -> list[Outcome]:
    return [_outcome(row, results) for row in ROWS if row.load in results]


def round_ratios(row: Row, results: Rounds, commit: str) -> list[float]:
    """Today's figure over the commit's, round by round: neighbours in time meet the same noise."""
    pairs = zip(results[row.load][OURS], results[row.load][commit], strict=True)
    return [ours[row.figure] / earlier[row.figure] for ours, earlier in pairs]


def _outcome(row: Row, results: Rounds) -> Outcome:
    medians = {name: median(rounds, row.figure) for name, rounds in results[row.load].items()}
    if row.against == "base":
        return Outcome(row, medians[OURS], {}, None, median(results[BASE_LOAD][OURS], row.figure))
    # Dynamo gets the better of its request planes, row by row.
    stacks = {peer: [value for name, value in medians.items() if name.startswith(peer)] for peer in PEERS}
    peers: dict[str, float] = {peer: min(values) for peer, values in stacks.items() if values}
    allowed = [peer for peer in peers if row.against in (peer, "better")]
    peer = min(allowed, key=peers.__getitem__, default=None)
    return Outcome(row, medians[OURS], peers, peer, peers[peer] if peer else None)
