import asyncio
import contextlib
import socket

import pytest
import uvloop

from tests.support.processes import DEADLINE_SECONDS
from tokenbus_protocol.process.web import WebServer, listen


def reached_on(listener):
    reached = set()
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with socket.socket(family) as client:
            if client.connect_ex((address, listener.getsockname()[1])) == 0:
                reached.add(address)
    return reached


@pytest.mark.parametrize(
    ("host", "reached"), [("", {"127.0.0.1", "::1"}), ("0.0.0.0", {"127.0.0.1"}), ("::", {"::1"})]
)
def test_only_an_empty_host_serves_both_families(host, reached):
    with listen(host, 0) as listener:
        assert reached_on(listener) == reached


def test_an_empty_host_serves_ipv4_on_a_kernel_without_ipv6(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    with listen("", 0) as listener:
        assert reached_on(listener) == {"127.0.0.1"}


def test_waiting_connections_are_accepted_several_in_a_turn_and_none_after_the_end():
    async def accepted_by_turn(listener):
        server, counts = WebServer(None), [0]
        async with server.running(listener, 4), asyncio.timeout(DEADLINE_SECONDS):
            while not server.started:
                await asyncio.sleep(0.01)
            with contextlib.ExitStack() as clients:
                for _ in range(12):
                    clients.enter_context(socket.create_connection(address))
                while counts[-1] < 12:
                    await asyncio.sleep(0)
                    counts.append(len(server.server_state.connections))
        return counts

    with listen("127.0.0.1", 0) as listener:
        address = listener.getsockname()
        assert set(uvloop.run(accepted_by_turn(listener))) == {0, 4, 8, 12}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
