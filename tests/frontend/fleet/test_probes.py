"""How soon a quiet worker is asked whether it lives, by the made-up clock."""

import pytest

from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol import rules
from tokenbus_protocol.messages import Heartbeat


def watch(step_ms):
    """The leases a second while a worker steps, and the seconds from its last step to the next lease."""
    peer, leases = Peer(Heartbeat("w", ["m"], "card", 8, "serving", 0), "subject", 0), []
    last_step = 20_000 // step_ms * step_ms
    for ms in range(21_000):
        if ms % step_ms == 0 and ms <= last_step:
            peer.answered = ms / 1000
        if ms % 50 == 17 and peer.needs_lease(ms / 1000):
            if ms > last_step:
                return len(leases) / 20, (ms - last_step) / 1000
            leases.append(ms)
            peer.note_lease(ms / 1000)
            peer.answered = ms / 1000
    raise AssertionError("It was never asked")


@pytest.mark.parametrize(
    ("step_ms", "most_leases", "most_seconds"),
    [(15, 1, 0.08), (70, 3.5, 0.12), (5000, 5, rules.PROBE_SECONDS + rules.TICK_SECONDS)],
)
def test_a_quick_worker_is_missed_soon_and_a_slow_one_is_not_pestered(step_ms, most_leases, most_seconds):
    leases, seconds = watch(step_ms)
    assert leases <= most_leases
    assert seconds <= most_seconds
