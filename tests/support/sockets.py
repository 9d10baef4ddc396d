"""Turns of the Responses API over a plain WebSocket."""

import json

from websockets.sync.client import connect

from tests.support.processes import DEADLINE_SECONDS

ENDS = ("response.completed", "response.incomplete", "response.failed", "response.steer.failed", "error")


def open_socket(url, headers=None, path="/v1/responses", **options):
    return connect(url.replace("http", "ws", 1) + path, additional_headers=headers, proxy=None, **options)


def create(socket, **fields):
    socket.send(json.dumps({"type": "response.create", **fields}))


def next_event(socket):
    return json.loads(socket.recv(DEADLINE_SECONDS))


def rest_of_turn(socket):
    events = [next_event(socket)]
    while events[-1]["type"] not in ENDS:
        events.append(next_event(socket))
    return events


def take_turn(socket, **fields):
    """The turn's last event."""
    create(socket, **fields)
    return rest_of_turn(socket)[-1]


def refusal(event):
    return event["status"], event["error"]["code"]
