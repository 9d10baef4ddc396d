"""One attempt at one request, as the engine reports on it."""

from collections.abc import Callable

from tokenbus_protocol.job import PromptReport, Scores
from tokenbus_protocol.messages import Fault, Slice, Submit
from tokenbus_protocol.rules import can_be_set_aside
from tokenbus_worker.engines.base import Cancel

OUTCOMES = ("finished", "cancelled", "refused", "busy", "draining", "failed", "crashed")


class Run:
    """An engine's `Sink`, which turns its reports into slices."""

    __slots__ = (
        "_is_admitted",
        "_post",
        "_release",
        "adapter",
        "attempt",
        "cancel",
        "is_flex",
        "is_open",
        "outcome",
        "owner",
        "position",
        "priority",
        "request",
        "resumed",
        "resumes_cheaply",
    )

    def __init__(self, submit: Submit, post: Callable[[Slice], None], release: Callable[["Run"], None]):
        self.request = submit.request
        self.attempt = submit.attempt
        self.position = self.resumed = len(submit.resumed)
        self.is_flex, self.owner, self.priority = submit.is_flex, submit.owner, submit.priority
        self.resumes_cheaply = can_be_set_aside(submit.job)
        self.is_open = True
        self.outcome = ""
        # Its digest, once the engine has the job.
        self.adapter = ""
        self.cancel: Cancel | None = None
        self._is_admitted = submit.admitted
        self._post = post
        self._release = release

    @property
    def generated(self) -> int:
        return self.position - self.resumed

    def accept(self, prompt_tokens: int) -> None:
        self._is_admitted = True
        if self.is_open:
            self._post(Slice(self.request, self.attempt, self.position, [], accepted=prompt_tokens))

    def emit(
        self,
        tokens: list[int],
        scores: list[Scores] | None = None,
        finish: str | None = None,
        prompt: PromptReport | None = None,
    ) -> None:
        if not self.is_open:
            return
        self._post(Slice(self.request, self.attempt, self.position, tokens, scores, finish, None, prompt))
        self.position += len(tokens)
        if finish is not None:
            self._close("finished")

    def busy(self) -> None:
        # A frontend sends an admitted job even to a full worker, so it would come straight back.
        if not self._is_admitted:
            self.abort(Fault("busy"))

    def refuse(self, message: str, field: str | None = None) -> None:
        self.end(Fault("refused", message, field))

    def fail(self, message: str) -> None:
        self.end(Fault("failed", message))

    def end(self, fault: Fault) -> None:
        if self.is_open:
            self._post(Slice(self.request, self.attempt, self.position, [], fault=fault))
            self._close(fault.kind)

    def abort(self, fault: Fault | None = None) -> None:
        """Stop the engine's work, and tell the frontend why unless it asked."""
        if not self.is_open:
            return
        cancel = self.cancel
        if fault is None:
            self._close("cancelled")
        else:
            self.end(fault)
        if cancel is not None:
            cancel()

    def _close(self, outcome: str) -> None:
        self.is_open, self.outcome = False, outcome
        self.cancel = None
        self._release(self)
