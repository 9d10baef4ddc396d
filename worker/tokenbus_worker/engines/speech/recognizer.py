"""What an engine provides for one transcription."""

from typing import Protocol

from tokenbus_worker.engines.speech.decoding import Samples


class Recognizer(Protocol):
    """Any of its methods may raise `Refusal`."""

    rate: int
    window_seconds: float
    # Whether it needs `detect_language` and `set_language` before `recognize`.
    lacks_language: bool
    # The ISO 639-1 code, once it is given or detected.
    language: str | None

    async def prompt_tokens(self, window: Samples) -> int: ...

    async def detect_language(self, window: Samples) -> int:
        """A token that gives no text."""

    def set_language(self, token: int) -> None: ...

    async def recognize(self, window: Samples, *, penalize_repeats: bool = False) -> list[int] | None:
        """The tokens of what is said, with no EOS. None if they did not end within the model's context."""

    def join(self, first: list[int], second: list[int]) -> list[int]: ...
