"""The keys in force, which follow their file."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tokenbus_frontend.edge.keys import KeyFileError, Keys, parse_keys
from tokenbus_protocol.errors import StartupError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
# Half a file can be valid TOML, so a change counts once it has stood for this many looks. An empty file
# stands longer: it is what `slow-command > FILE` begins with.
_STEADY_LOOKS = 3
_STEADY_LOOKS_IF_EMPTY = 20


class KeyFile:
    """Compares contents, so it does not matter how the file was replaced, nor what its times are."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = self._judged = self._read()
        self._looks = 0
        try:
            self.keys = _parse(self._seen)
        except KeyFileError as error:
            raise StartupError(f"API keys {path}: {error}") from None

    async def watch(self, on_change: Callable[[Keys], None]) -> None:
        # A pipe can be read only once.
        if self._path.is_fifo():
            return
        # Its own thread, or a key could put off its revocation by keeping the shared ones busy.
        with ThreadPoolExecutor(1, "key file") as thread:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                if await asyncio.wrap_future(thread.submit(self.look)):
                    on_change(self.keys)

    def look(self) -> bool:
        """Whether new keys came into force."""
        content = self._read()
        self._looks = self._looks + 1 if content == self._seen else 1
        self._seen = content
        if content == self._judged or self._looks < (_STEADY_LOOKS if content else _STEADY_LOOKS_IF_EMPTY):
            return False
        self._judged = content
        try:
            self.keys = _parse(content)
        except KeyFileError as error:
            logger.error("API keys %s: %s. The last good keys stay in force", self._path, error)
            return False
        logger.info("Reloaded %d API keys from %s", len(self.keys), self._path)
        return True

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        try:
            return self._path.read_bytes()
        except OSError as error:
            return f"cannot be read: {error.strerror}"


def _parse(content: bytes | str) -> Keys:
    if isinstance(content, str):
        raise KeyFileError(content)
    return parse_keys(content)
