"""nats-py's client, with short ways in and out for messages, and a short way out of a dead connection."""

import asyncio
import re
from collections.abc import Callable
from functools import partial

from nats.aio.client import Client, Srv
from nats.aio.msg import Msg
from nats.protocol.parser import AWAITING_CONTROL_LINE

# Takes the subject, the payload and the raw headers. It must not raise.
Receiver = Callable[[bytes, bytes, bytes | None], None]
# Its subject, subscription and length. A reply subject may come before that last.
_MESSAGE = re.compile(rb"MSG (\S+) (\d+) (?:\S+ )?(\d+)\r\n")
# Messages in a read and the write after it. One request makes fewer.
_FEWEST_UNDER_LOAD = 5
_TURNS_TO_GATHER = 2


def end_if_cancelled() -> None:
    """nats-py loses a cancellation that comes as one of its waits ends, and would then carry on for ever."""
    if (task := asyncio.current_task()) is not None and task.cancelling():
        raise asyncio.CancelledError


class DirectClient(Client):
    """The usual way costs each message a queue and a task switch, and drops it if the queue is full."""

    def __init__(self) -> None:
        super().__init__()
        self._receivers: dict[int, Receiver] = {}
        self._is_write_due = False
        self._messages_last_read = 0

    @property
    def is_on_a_cluster(self) -> bool:
        return self.is_connected and "cluster" in self._server_info

    async def receive(self, subject: str, receiver: Receiver) -> None:
        async def deliver_early(message: Msg) -> None:
            receiver(message.subject.encode(), message.data, None)

        subscription = await self.subscribe(subject, cb=deliver_early)
        self._receivers[subscription._id] = receiver

    async def stop_receiving(self, subject: str) -> None:
        for id in [id for id, each in self._subs.items() if each.subject == subject]:
            self._receivers.pop(id, None)
            await self._subs[id].unsubscribe()

    def publish_soon(self, subject: str, data: bytes, reply: str) -> None:
        """While connected. It joins the client's next write, with no task or coroutine of its own."""
        command = b"PUB %b %b %d\r\n%b\r\n" % (subject.encode(), reply.encode(), len(data), data)
        self._pending.append(command)
        self._pending_data_size += len(command)
        if not self._is_write_due:
            self._is_write_due = True
            asyncio.get_running_loop().call_soon(self._write_pending, _TURNS_TO_GATHER)

    def _write_pending(self, turns_left: int) -> None:
        """Under load it waits for more, since fewer writes wake every process on the way less often."""
        if turns_left and len(self._pending) + self._messages_last_read >= _FEWEST_UNDER_LOAD:
            asyncio.get_running_loop().call_soon(self._write_pending, turns_left - 1)
            return
        self._is_write_due, writer = False, getattr(self._transport, "_io_writer", None)
        if self.is_connected and writer is not None and not writer.is_closing():
            commands, self._pending, self._pending_data_size = self._pending, [], 0
            writer.writelines(commands)
        elif self._flush_queue is not None and self._flush_queue.empty():
            self._flush_queue.put_nowait(asyncio.get_running_loop().create_future())

    async def _connect_to_server(self, s: Srv) -> None:
        end_if_cancelled()
        await super()._connect_to_server(s)

    async def _attempt_reconnect(self) -> None:
        # The client would first wait for its unsent data to leave, which over a cut link takes 15 minutes.
        if (writer := getattr(self._transport, "_io_writer", None)) is not None:
            writer.transport.abort()
        await super()._attempt_reconnect()

    async def _read_loop(self) -> None:
        if (reader := getattr(self._transport, "_io_reader", None)) is not None:
            reader.feed_data = partial(self._take_messages, reader)
        await super()._read_loop()

    def _take_messages(self, reader: asyncio.StreamReader, data: bytes) -> None:
        """Those at the start of a read, in the socket's own callback. The reading task gets the rest."""
        at, count, parser = 0, 0, self._ps
        # Nothing may overtake what that task has yet to deliver.
        if not (reader._buffer or parser.buf) and parser.state == AWAITING_CONTROL_LINE:  # type: ignore[attr-defined]
            while (head := _MESSAGE.match(data, at)) and (receiver := self._receivers.get(int(head[2]))):
                start = head.end()
                if (end := start + int(head[3])) + 2 > len(data):
                    break
                receiver(head[1], data[start:end], None)
                at, count = end + 2, count + 1
        self._messages_last_read = count
        if at < len(data):
            asyncio.StreamReader.feed_data(reader, data[at:])

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if (receiver := self._receivers.get(sid)) is not None:
            receiver(subject, data, headers)
        else:
            await super()._process_msg(sid, subject, reply, data, headers)
