"""A sink that keeps a reply in memory."""

import asyncio

import orjson


class MemorySink:
    def __init__(self):
        self.chunks = []
        self.media_type = None
        self.has_ended = False
        self.error = None
        # Cleared, it is a reader that has fallen behind.
        self.is_reading = asyncio.Event()
        self.is_reading.set()

    @property
    def text(self):
        return b"".join(self.chunks).decode()

    async def whole(self, content):
        if isinstance(content, dict):
            content = [orjson.dumps(content)]
        self.chunks += [content.encode()] if isinstance(content, str) else content
        self.has_ended = True

    async def start_stream(self, media_type):
        self.media_type = media_type

    def write_now(self, data):
        self.chunks.append(data)
        return self.is_reading.is_set()

    async def drain(self):
        await self.is_reading.wait()

    async def end_stream(self, data, error=None):
        self.chunks.append(data)
        self.has_ended, self.error = True, error
