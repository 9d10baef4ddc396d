"""Ollama's timestamps and durations."""

import time

from tokenbus_frontend.pipeline.dialect import Json


def date_and_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def timestamp(seconds: float) -> str:
    return f"{date_and_time(int(seconds))}.{int(seconds % 1 * 1e6):06d}Z"


class Stopwatch:
    """Splits one request's time into three stretches, in nanoseconds."""

    def __init__(self) -> None:
        self._started = self._loaded = time.monotonic_ns()

    def mark_loaded(self) -> None:
        self._loaded = time.monotonic_ns()

    def durations(self, first_token_at: float | None) -> Json:
        now = time.monotonic_ns()
        prompt_read = now if first_token_at is None else int(first_token_at * 1e9)
        return {
            "total_duration": now - self._started,
            "load_duration": self._loaded - self._started,
            "prompt_eval_duration": prompt_read - self._loaded,
            "eval_duration": now - prompt_read,
        }
