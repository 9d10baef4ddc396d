"""Something that is not tokenbus publishes on its subjects."""

import nats
import pytest

from tests.support.frames import MALFORMED, framed
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.traffic import Exchange, completion

METRIC = "tokenbus_bus_malformed_messages_total"


@pytest.mark.parametrize(("role", "subject"), [("frontend", "heartbeats"), ("worker", "hello")])
async def test_malformed_messages_are_all_counted_and_warned_of_once(fault_cluster, role, subject):
    process, subject = getattr(fault_cluster, role), f"tokenbus.{subject}"
    expected = Exchange(fault_cluster.url, completion(4)).answer()
    logged_before = len(process.log)

    async with await nats.connect(fault_cluster.nats_url) as client:
        await client.publish(subject, framed({"type": "FromTheFuture"}))
        for frames in MALFORMED.values():
            for frame in frames:
                await client.publish(subject, frame)
        await client.flush()

    wait_for_total(process, METRIC, len(MALFORMED))
    assert Exchange(fault_cluster.url, completion(4)).answer() == expected
    assert Scrape(process).total(METRIC) == len(MALFORMED)
    log = process.log[logged_before:]
    [warning] = [line for line in log.splitlines() if "malformed" in line]
    assert "WARNING" in warning and subject in warning
    assert "Traceback" not in log
