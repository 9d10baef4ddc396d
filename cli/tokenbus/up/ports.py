"""Claims ports before anything starts, so that a busy one is reported at once and not after a model loads."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from tokenbus_protocol.errors import StartupError

LOOPBACK = "127.0.0.1"


@contextmanager
def reserved_port(host: str, port: int, flag: str) -> Iterator[int]:
    """Hold `port`, or a free one if it is 0.

    The socket is bound but does not listen. Linux then gives the port to nobody who asks for any free one,
    yet lets the child listen on it.
    """
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((host, port))
        except (OSError, OverflowError) as error:
            reason = getattr(error, "strerror", None) or error
            raise StartupError(f"cannot listen on {host}:{port} ({flag}): {reason}") from None
        yield holder.getsockname()[1]


def local_url(host: str, port: int) -> str:
    """Where this machine reaches a server that listens on `host`."""
    host = {"": LOOPBACK, "0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
