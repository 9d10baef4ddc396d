"""nats-py's client, with short ways in and out for messages, and a short way out of a dead connection."""

import asyncio
from collections.abc import Callable

from nats.aio.client import Client
from nats.aio.msg import Msg

# Takes the subject, the payload and the raw headers. It must not raise.
Receiver = Callable[[bytes, bytes, bytes | None], None]


class DirectClient(Client):
    """The usual way costs each message a queue and a task switch, and drops it if the queue is full."""

    def __init__(self) -> None:
        super().__init__()
        self._receivers: dict[int, Receiver] = {}

    @property
    def is_on_a_cluster(self) -> bool:
        return self.is_connected and "cluster" in self._server_info

    async def receive(self, subject: str, receiver: Receiver) -> None:
        async def deliver_early(message: Msg) -> None:
            receiver(message.subject.encode(), message.data, None)

        subscription = await self.subscribe(subject, cb=deliver_early)
        self._receivers[subscription._id] = receiver

    def publish_soon(self, subject: str, data: bytes, reply: str) -> None:
        """While connected. It joins the client's next write, with no task or coroutine of its own."""
        command = b"PUB %b %b %d\r\n%b\r\n" % (subject.encode(), reply.encode(), len(data), data)
        self._pending.append(command)
        self._pending_data_size += len(command)
        if self._flush_queue is not None and self._flush_queue.empty():
            self._flush_queue.put_nowait(asyncio.get_running_loop().create_future())

    async def _attempt_reconnect(self) -> None:
        # The client would first wait for its unsent data to leave, which over a cut link takes 15 minutes.
        if (writer := getattr(self._transport, "_io_writer", None)) is not None:
            writer.transport.abort()
        await super()._attempt_reconnect()

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if (receiver := self._receivers.get(sid)) is not None:
            receiver(subject, data, headers)
        else:
            await super()._process_msg(sid, subject, reply, data, headers)
