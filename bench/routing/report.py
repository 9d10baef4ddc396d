"""Runs the scenes, and writes the tables and what missed its target."""

import statistics

from bench.routing.costs import CACHE_TOKENS, FullFleet
from bench.routing.scenes import BY_CONVERSATION, Outcome, Scenes

POLICIES = ["cache-aware", BY_CONVERSATION, "least-loaded", "round-robin"]
LEAST_SHARE_OF_POOLED = 0.95
MOST_IMBALANCE = 1.25


async def routing_table(scenes: Scenes) -> tuple[list[str], list[str]]:
    """Its lines, and the rows that missed their target."""
    pooled, pooled_second = await scenes.chats(model="pooled"), await scenes.second_turns("pooled")
    chats = {policy: await scenes.chats(policy) for policy in POLICIES}
    shared = {policy: await scenes.shared_prefix(policy) for policy in POLICIES}
    caught_up = {
        "late frontend": await scenes.second_turns_through_a_late_frontend(),
        "all updates lost": await scenes.second_turns_after_lost_updates(),
    }
    salted, aware = await scenes.second_turns_with_another_salt(), chats["cache-aware"]
    lines = [
        "| Load | Routing | Hit rate | Of pooled | First token, median | 95th percentile | Busiest / mean |",
        "|---|---|--:|--:|--:|--:|--:|",
        _row("Chats", "one worker, pooled cache", pooled),
        *(_row("Chats", policy, outcome, pooled) for policy, outcome in chats.items()),
        *(_row("One shared prefix", policy, outcome) for policy, outcome in shared.items()),
        *(
            _row(f"Second turns, {name}", "cache-aware", each, pooled_second)
            for name, each in caught_up.items()
        ),
        _row("Second turns, another salt", "cache-aware", salted),
        "",
        f"In the chats, updates took {aware.update_bytes / aware.tally.prompt_tokens:.3f} bytes of the bus "
        "for each prompt token.",
    ]
    targets = {
        "chats": _share(aware, pooled) >= LEAST_SHARE_OF_POOLED,
        "one shared prefix": (shared["cache-aware"].imbalance or 0) <= MOST_IMBALANCE,
        **{name: _share(each, pooled_second) >= LEAST_SHARE_OF_POOLED for name, each in caught_up.items()},
        "another salt": salted.tally.cached_tokens == 0,
    }
    return lines, [name for name, is_met in targets.items() if not is_met]


def cost_table() -> list[str]:
    lines = [
        "| Workers | Prompt tokens | Pick, new prompt | Pick, all cached | Update | Update bytes per token "
        "| Index | Index bytes per cached token |",
        "|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for workers, length in [(4, 128), (4, 6000), (4, 100_000), (100, 6000), (1000, 6000)]:
        fleet = FullFleet(workers, length)
        seconds, size = fleet.update_cost()
        new, cached = fleet.pick_seconds(is_cached=False), fleet.pick_seconds(is_cached=True)
        lines.append(
            f"| {workers:,} | {length:,} | {new * 1e6:,.0f} µs | {cached * 1e6:,.0f} µs "
            f"| {seconds * 1e6:.0f} µs | {size / length:.3f} | {fleet.index_bytes / 2**20:.2f} MiB "
            f"| {fleet.index_bytes / workers / CACHE_TOKENS:.3f} |"
        )
    return lines


def _share(outcome: Outcome, pooled: Outcome) -> float:
    return outcome.tally.hit_rate / pooled.tally.hit_rate


def _row(load: str, routing: str, outcome: Outcome, pooled: Outcome | None = None) -> str:
    times = ["", ""]
    # One worker has a quarter of the fleet's compute, and the short scenes have too few samples.
    if outcome.imbalance is not None:
        twentieths = statistics.quantiles(outcome.tally.first_token_seconds, n=20)
        times = [f"{twentieths[index] * 1000:.0f} ms" for index in (9, 18)]
    share = f"{_share(outcome, pooled):.3f}" if pooled else ""
    imbalance = f"{outcome.imbalance:.2f}" if outcome.imbalance else ""
    return f"| {' | '.join([load, routing, f'{outcome.tally.hit_rate:.3f}', share, *times, imbalance])} |"
