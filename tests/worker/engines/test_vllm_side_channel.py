import socket

import pytest
import zmq

from tokenbus_worker.engines.vllm.kv_transfer import held_port


def test_the_side_channels_port_is_kept_from_others_until_the_connector_listens():
    port = held_port()
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", port))
    with zmq.Context() as context, context.socket(zmq.ROUTER) as listener:
        listener.bind(f"tcp://127.0.0.1:{port}")
        socket.create_connection(("127.0.0.1", port)).close()
