"""An operator's TOML file, followed while the frontend runs."""

import asyncio
import codecs
import logging
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, TypeVar

from tokenbus_protocol.errors import StartupError

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

_POLL_SECONDS = 0.25
# Half a file can be valid TOML, so a change counts once it has stood for this many looks. An empty file
# stands longer: it is what `slow-command > FILE` begins with.
_STEADY_LOOKS = 3
_STEADY_LOOKS_IF_EMPTY = 20


class BadFileError(Exception):
    """What a parser raises. Its message follows the file's name."""


def encoding_of(content: bytes) -> str:
    """Windows PowerShell writes UTF-16."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "utf-8")


def toml_document(content: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode(encoding_of(content)).removeprefix("\ufeff"))
    except UnicodeError:
        raise BadFileError("is not valid UTF-8 or UTF-16 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"is not valid TOML: {error}") from None


class FollowedFile(Generic[Value]):
    """Compares contents, so it does not matter how the file was replaced, nor what its times are."""

    def __init__(self, path: Path, title: str, parse: Callable[[bytes], Value]) -> None:
        """`title` is what messages call the contents, such as "Routes"."""
        self._path, self._title, self._parser = path, title, parse
        self._seen = self._judged = self._read()
        self._looks = 0
        # Whether the file now holds something other than `value`, which cannot be used.
        self.is_rejected = False
        try:
            self.value = self._parse(self._seen)
        except BadFileError as error:
            raise StartupError(f"{title} {path}: {error}") from None

    async def watch(self, on_change: Callable[[Value], None]) -> None:
        # A pipe can be read only once.
        if self._path.is_fifo():
            return
        # Its own thread, or a key could put off its revocation by keeping the shared ones busy.
        with ThreadPoolExecutor(1, self._title) as thread:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                if await asyncio.wrap_future(thread.submit(self.look)):
                    on_change(self.value)

    def look(self) -> bool:
        """Whether a new value came into force."""
        content = self._read()
        self._looks = self._looks + 1 if content == self._seen else 1
        self._seen = content
        if content == self._judged or self._looks < (_STEADY_LOOKS if content else _STEADY_LOOKS_IF_EMPTY):
            return False
        self._judged = content
        try:
            self.value, self.is_rejected = self._parse(content), False
        except BadFileError as error:
            logger.error("%s %s: %s. The last good version stays in force", self._title, self._path, error)
            self.is_rejected = True
            return isinstance(content, bytes) and self._salvage(content)
        logger.info("%s reloaded from %s", self._title, self._path)
        return True

    def _salvage(self, content: bytes) -> bool:
        """Take what must count even from a rejected file, and say whether that changed `value`."""
        return False

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        try:
            return self._path.read_bytes()
        except OSError as error:
            return f"cannot be read: {error.strerror}"

    def _parse(self, content: bytes | str) -> Value:
        if isinstance(content, str):
            raise BadFileError(content)
        return self._parser(content)
