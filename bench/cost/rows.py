"""The table's rows: which figure each shows, what it is compared with, and its target."""

from dataclasses import dataclass
from typing import Literal

from bench.cost.scenes import Rounds, median

OURS = "tokenbus"
BASE_LOAD = "streams-64"
# "Does not grow", with a tenth for the noise between rounds.
_LEVEL = 1.1
_UNITS = {"cpu_us": "µs", "resident_mb": "MB"}


@dataclass(frozen=True)
class Row:
    load: str
    label: str
    against: Literal["Dynamo", "base", None]
    # The most that the share may be, or with `is_absolute` the figure itself.
    target: float | None = None
    figure: str = "cpu_us"
    is_absolute: bool = False

    @property
    def unit(self) -> str:
        return _UNITS.get(self.figure, "ms")


ROWS = (
    Row("streams-64", "64 streams, CPU per token", "Dynamo", 0.6),
    Row("streams-512", "512 streams, CPU per token", "Dynamo", 0.6),
    Row("short", "128-token prompt, CPU per request", "Dynamo", 0.4),
    Row("long", "6,000-token prompt, CPU per request", "Dynamo", 0.15),
    Row("conversation", "Growing conversation, CPU per request", "Dynamo", 1.0),
    Row("agent", "Coding agent's turn, CPU per request", "Dynamo", 0.3),
    Row("lone", "Lone request, median latency", "Dynamo", 1.0, "p50_ms"),
    Row("lone", "Lone request, 99th percentile", "Dynamo", 1.0, "p99_ms"),
    Row("streams-512", "512 streams, resident memory", "Dynamo", 150, "resident_mb", is_absolute=True),
    Row("pause", "Longest gap beside 100,000-token prompts", None, 20, "pause_ms", is_absolute=True),
    Row("pause", "Longest gap with no such prompt", None, None, "undisturbed_ms"),
    Row("noise", "Noisy key, most resident memory", None, 512, "resident_mb", is_absolute=True),
    Row("noise", "Light key alone, first token, 99th percentile", None, None, "quiet_ms"),
    Row("noise", "What the noisy key adds to that", None, 100, "added_ms", is_absolute=True),
    Row("streams-x10", "640 streams", "base", _LEVEL),
    Row("output-x10", "1,280 tokens out", "base", _LEVEL),
    Row("fleet-x10", "20 workers, 640 streams", "base", _LEVEL),
    Row("workers-x10", "20 workers, still 64 streams", "base", _LEVEL),
    Row("logprobs", "Logprobs with 5 alternatives", "base"),
    Row("reasoning", "Reasoning", "base"),
    Row("stops", "Four stop strings", "base"),
)


@dataclass(frozen=True)
class Outcome:
    row: Row
    ours: float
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
    return [
        Outcome(row, median(results[row.load][OURS], row.figure), _other(row, results))
        for row in ROWS
        if row.load in results
    ]


def round_ratios(row: Row, results: Rounds, commit: str) -> list[float]:
    """Today's figure over the commit's, round by round: neighbours in time meet the same noise."""
    pairs = zip(results[row.load][OURS], results[row.load][commit], strict=True)
    return [ours[row.figure] / earlier[row.figure] for ours, earlier in pairs]


def _other(row: Row, results: Rounds) -> float | None:
    if row.against == "base":
        return median(results[BASE_LOAD][OURS], row.figure)
    # Dynamo gets the better of its request planes, row by row.
    peers = [median(rounds, row.figure) for name, rounds in results[row.load].items() if "Dynamo" in name]
    return min(peers, default=None)
