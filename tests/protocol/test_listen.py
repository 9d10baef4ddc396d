import socket

import pytest

from tokenbus_protocol.process.web import listen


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
