"""The request and output log of every route. Text is written by `repr`, so it cannot forge a line."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.events import Echo, Embedding, Event, Finish
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.process.logs import current_request_id
from tokenbus_protocol.vectors import vector_length

logger = logging.getLogger(__name__)


class RequestLog:
    def __init__(self, settings: FrontendSettings) -> None:
        self._settings = settings

    def received(self, request: GenerationRequest, prompts: list[Prompt]) -> None:
        if not self._settings.enable_log_requests:
            return
        limit = self._settings.max_log_len
        params = f"model={request.model!r}, stream={request.stream}, n={request.n}, {request.sampling!r}"
        if request.task is not None:
            params += f", {request.task!r}"
        for index, prompt in enumerate(prompts):
            name = _log_id(request, index)
            logger.info("Received request %s: params: %s", name, params)
            text = prompt.text and prompt.text[:limit]
            logger.debug("Request %s prompt: %r, prompt_token_ids: %s", name, text, prompt.token_ids[:limit])

    def outputs(self, request: GenerationRequest) -> "OutputLog | None":
        return OutputLog(request, self._settings) if self._settings.enable_log_outputs else None


class OutputLog:
    """Logs one request's events."""

    def __init__(self, request: GenerationRequest, settings: FrontendSettings) -> None:
        self._request = request
        # Deltas are logged from the bus's callback, outside the request's task.
        self._log = logging.LoggerAdapter(logger, {"request_id": current_request_id.get()})
        self._limit = settings.max_log_len
        self._logs_deltas = request.stream and settings.enable_log_deltas
        self._texts: defaultdict[int, list[str]] = defaultdict(list)
        self._token_ids: defaultdict[int, list[int]] = defaultdict(list)

    def add(self, events: Sequence[Event]) -> None:
        """Takes the events of one read, which are all of one choice."""
        for event, following in zip(events, [*events[1:], None], strict=False):
            choice = event.choice
            self._token_ids[choice] += event.token_ids
            if isinstance(event, Finish):
                self._complete(event)
            elif isinstance(event, Embedding):
                self._texts[choice].append(f"<{vector_length(event.vector)} dimensions>")
            elif event.text and not isinstance(event, Echo):
                self._texts[choice].append(event.text)
                if self._logs_deltas:
                    reason = following.reason if isinstance(following, Finish) else None
                    self._write(choice, " (streaming delta)", event.text, event.token_ids, reason)

    def _complete(self, finish: Finish) -> None:
        text, token_ids = "".join(self._texts.pop(finish.choice, ())), self._token_ids.pop(finish.choice)
        if self._request.stream:
            self._write(finish.choice, " (streaming complete)", text, token_ids, "streaming_complete")
        else:
            self._write(finish.choice, "", text, token_ids, finish.reason)

    def _write(self, choice: int, kind: str, text: str, token_ids: list[int], reason: str | None) -> None:
        name = _log_id(self._request, choice // self._request.n)
        self._log.info(
            "Generated response %s%s: output: %r, finish_reason: %s", name, kind, text[: self._limit], reason
        )
        self._log.debug("Response %s%s output_token_ids: %s", name, kind, token_ids[: self._limit])


def _log_id(request: GenerationRequest, prompt: int) -> str:
    return f"{request.id}-{prompt}" if request.numbered_prompts else request.id
