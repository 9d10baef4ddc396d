"""Shows a worker's own log, and holds back the rest of its output, which is mostly vLLM's."""

import contextlib
import io
import re
import sys
import threading
import time
from collections import deque
from typing import IO

_KEPT_LINES = 1000
# An older error is not why the worker ended.
_RECENT_SECONDS = 60

_OWN_RECORD = re.compile(r"[\d-]+ [\d:,]+ (?P<level>[A-Z]+) (\[.*?\] )?tokenbus_")
_OTHER_RECORD = re.compile(r"[\d-]+ [\d:,]+ [A-Z]+ |\(\w+ pid=|[A-Z]+ [\d-]+ [\d:]+ ")
_ERROR = re.compile(
    r"\bERROR .*?\] (?P<of_vllm>[\w.]+(?:Error|Exception): .*)"
    r"|\bERROR tokenbus_[\w.]+: (?P<logged>The engine failed .*)"
    r"|^tokenbus worker: (?P<at_start>.*)"
)


class QuietOutput:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._lines = deque[tuple[float, str]](maxlen=_KEPT_LINES)
        self._has_held_back = False
        self._reader = threading.Thread(target=self._read, args=[pipe], daemon=True)
        self._reader.start()

    def finish(self) -> None:
        # An engine that outlives its worker keeps the pipe open.
        self._reader.join(timeout=2)

    def reveal(self) -> str | None:
        """Print the last lines, and return the first recent error: the later ones follow from it."""
        self.finish()
        lines, since = list(self._lines), time.monotonic() - _RECENT_SECONDS
        if self._has_held_back:
            _show("".join(line for _, line in lines))
        errors = (_ERROR.search(line) for written, line in lines if written > since)
        return next((error[error.lastgroup or 0] for error in errors if error), None)

    def _read(self, pipe: IO[bytes]) -> None:
        is_in_own_error = False
        with io.TextIOWrapper(pipe, errors="replace") as lines:
            for line in lines:
                self._lines.append((time.monotonic(), line))
                if own := _OWN_RECORD.match(line):
                    is_in_own_error = own["level"] == "ERROR"
                elif _OTHER_RECORD.match(line):
                    is_in_own_error = False
                # An error's traceback follows it.
                if own or is_in_own_error:
                    _show(line)
                else:
                    self._has_held_back = True


def _show(text: str) -> None:
    # After a hang-up there is no terminal, and the pipe must still be read.
    with contextlib.suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)
