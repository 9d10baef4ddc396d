"""The figures as Markdown tables, which read well in a terminal too."""

import statistics

from bench.cost.rows import OURS, PEERS, ROWS, Outcome, judge, round_ratios
from bench.cost.scenes import Rounds, median

BEGIN, END = "<!-- figures: written by make bench -->", "<!-- end of figures -->"
_BUS_ROWS = {
    "streams-64": "Token, 32 streams a worker",
    "streams-512": "Token, 256 streams a worker",
    "workers-x10": "Token, 3 streams a worker",
    "logprobs": "Token with 5 alternatives",
    "short": "Request, 128-token prompt",
    "long": "Request, 6,000-token prompt",
}
_BUS_FIGURES = ("bus_messages", "bus_bytes", "nats_cpu_us")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def render(results: Rounds, setting: str) -> str:
    outcomes = judge(results)
    compared = [_compared(each) for each in outcomes if each.row.against != "base"]
    scaled = [_scaled(each) for each in outcomes if each.row.against == "base"]
    bus = [
        [label, *(number(median(results[load][OURS], figure)) for figure in _BUS_FIGURES)]
        for load, label in _BUS_ROWS.items()
        if load in results
    ]
    parts = [
        _table(["Frontend", "tokenbus", *PEERS, "Share", "Of", "At most", "Target"], compared),
        _table(["CPU per token", "tokenbus", "64 plain streams", "Ratio", "At most", "Target"], scaled),
        _table(["On the bus, per", "Messages", "Payload bytes", "nats-server CPU, µs"], bus),
        *(_pace(results, load) for load in ("streams-64", "streams-512") if load in results),
        setting,
    ]
    return "\n\n".join(filter(None, parts))


def render_against(results: Rounds, commit: str) -> str:
    lines = []
    for row in (each for each in ROWS if each.load in results):
        medians = [median(results[row.load][name], row.figure) for name in (OURS, commit)]
        ratios = round_ratios(row, results, commit)
        spread = [f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
        lines.append([row.label, *(f"{number(each)} {row.unit}" for each in medians), *spread])
    return _table(["Frontend", "Today", commit, "Ratio", "Rounds"], lines)


def with_figures(page: str, figures: str) -> str:
    start, end = page.index(BEGIN) + len(BEGIN), page.index(END)
    return f"{page[:start]}\n\n{figures}\n\n{page[end:]}"


def _pace(results: Rounds, load: str) -> str:
    """A stack that falls behind its engines merges tokens, which makes each cheaper."""
    paces = [f"{name} {median(rounds, 'ms_per_token'):.1f}" for name, rounds in results[load].items()]
    streams = load.removeprefix("streams-")
    return f"Milliseconds a token that clients saw at {streams} streams: {', '.join(paces)}."


def _compared(outcome: Outcome) -> list[str]:
    figures = _figures(outcome, *map(outcome.peers.get, PEERS))
    return [*figures, outcome.peer or "", *_verdict(outcome)]


def _scaled(outcome: Outcome) -> list[str]:
    return [*_figures(outcome, outcome.other), *_verdict(outcome)]


def _figures(outcome: Outcome, *others: float | None) -> list[str]:
    row, share = outcome.row, outcome.share
    figures = ["" if each is None else f"{number(each)} {row.unit}" for each in (outcome.ours, *others)]
    return [row.label, *figures, "" if share is None else f"{share:.2f}"]


def _verdict(outcome: Outcome) -> list[str]:
    row, target = outcome.row, ""
    if row.target is not None:
        target = f"{row.target:g} {row.unit}" if row.is_absolute else f"{row.target:g}"
    return [target, {True: "met", False: "**missed**", None: ""}[outcome.is_met]]


def _table(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    first, *others = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    lines = [[cells[0].ljust(first), *map(str.rjust, cells[1:], others)] for cells in (header, rule, *rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
