"""Runs a program where the network is loopback alone, and its port 8000 leads to one frontend.

The first process inside, which is this file as a script, opens the port and hands the socket out.
Whoever holds a socket can accept on it, so the relay runs outside, where the frontend is.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import threading

MANUALS_ADDRESS = ("127.0.0.1", 8000)
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@contextlib.contextmanager
def isolated(command, frontend_address, **details):
    """Gives the Popen. Leaving ends the program and all that it started."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    outside, inside = socket.socketpair()
    with inside:
        first = [sys.executable, "-I", __file__, str(inside.fileno())]
        process = subprocess.Popen([*unshare, *first, *command], pass_fds=[inside.fileno()], **details)
    try:
        with outside:
            _, descriptors, _, _ = socket.recv_fds(outside, 1, 1)
        assert descriptors, "Agents need a network namespace: run as root, or allow user namespaces."
        with socket.socket(fileno=descriptors[0]) as listener:
            _in_background(_accept, listener, frontend_address)
            try:
                yield process
            finally:
                listener.shutdown(socket.SHUT_RDWR)
    finally:
        process.kill()
        process.wait()


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _accept(listener, address):
    with contextlib.suppress(OSError):
        while True:
            _in_background(_relay, listener.accept()[0], address)


def _relay(client, address):
    with client, socket.create_connection(address) as server:
        upload = _in_background(_copy, client, server)
        _copy(server, client)
        upload.join()


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _enter(descriptor, *command):
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with socket.socket(fileno=int(descriptor)) as way_out, socket.create_server(MANUALS_ADDRESS) as listener:
        socket.send_fds(way_out, [b"."], [listener.fileno()])
    os.execvp(command[0], command)


if __name__ == "__main__":
    _enter(*sys.argv[1:])
