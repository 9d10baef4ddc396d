"""What chat completions and completions render alike: the envelope, a choice's details and usage."""

import time
from abc import abstractmethod

from orjson import dumps

from tokenbus_frontend.dialects.common import sse
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.common.openai_logprobs import TokenName, name_by_id, name_by_text
from tokenbus_frontend.dialects.common.openai_usage import RunningUsage, StreamOptions, render_usage
from tokenbus_frontend.dialects.common.token_logprobs import prompt_logprobs
from tokenbus_frontend.dialects.openai.fields import GenerationFields
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Encoder, Json, Progress
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Echo, Event, Finish, Logprobs, Usage
from tokenbus_frontend.request.pieces import Gaps, Later

_MOST_PROMPT_TOKENS_AT_ONCE = 32 * 1024
_NO_STREAM_OPTIONS = StreamOptions()
_PLAIN_TAIL = b',"logprobs":null,"finish_reason":null}]}' + sse.END
_PLAIN_ENDING = b',"logprobs":null,"finish_reason":"%b","stop_reason":%b}]}' + sse.END
_LAST_CHUNKS = b'%b,"choices":[],"usage":%b}' + sse.END + sse.DONE


class ChoicesEncoder(Encoder):
    """A chunk is `head`, the choice's text, then `tail`.

    Chunks are spliced from bytes because a dict for each token would cost several times as much.
    """

    __slots__ = (
        "_created",
        "_options",
        "_running_usage",
        "_start",
        "choices",
        "delta_tail",
        "gaps",
        "progress",
        "token_name",
        "with_token_ids",
    )

    gaps: Gaps
    whole_object: str
    chunk_object: str

    def __init__(self, fields: GenerationFields, progress: Progress) -> None:
        request = progress.request
        self.progress = progress
        self.gaps = Gaps()
        self.choices = range(len(request.prompts) * request.n)
        self.with_token_ids = bool(fields.return_token_ids)
        self.token_name: TokenName = name_by_id if fields.return_tokens_as_token_ids else name_by_text
        self._options = fields.stream_options or _NO_STREAM_OPTIONS
        self._created = int(time.time())
        self._running_usage = RunningUsage(progress) if self._options.continuous_usage_stats else None
        # How each chunk begins, once `heads` has rendered that.
        self._start = b""
        # Set if every delta has the same tail, as in most streams.
        self.delta_tail: bytes | None = None
        if request.logprobs is None and not (self.with_token_ids or self._running_usage):
            self.delta_tail = _PLAIN_TAIL

    @abstractmethod
    def render_logprobs(self, entries: Logprobs) -> Json: ...

    @abstractmethod
    def render_content(self, choice: ChoiceAnswer) -> Json:
        """The part of an unstreamed choice that is the route's own."""

    def finish_reason(self, finish: Finish) -> str:
        return finish.reason

    def heads(self, opening: bytes) -> list[bytes]:
        """For each choice, a chunk up to and including `opening`, which follows the choice's index."""
        start = self._start = sse.DATA + dumps(self._envelope(self.chunk_object))[:-1]
        return [b'%b,"choices":[{"index":%d,%b' % (start, choice, opening) for choice in self.choices]

    def tail(self, event: Event, outside: Json | None = None) -> bytes:
        """The rest of a chunk after its text. `outside` has further members for the chunk itself."""
        finish = event if isinstance(event, Finish) else None
        if self.delta_tail and finish is not None and not outside:
            return _PLAIN_ENDING % (self.finish_reason(finish).encode(), dumps(finish.stop))
        details = self._details(event.logprobs, event.token_ids, finish)
        if self._running_usage is not None:
            outside = {**(outside or {}), "usage": self._running_usage.after(event)}
        inside = dumps(details, self.gaps.stand_in)[1:-1]
        return b",%b}]%b}%b" % (inside, b"," + members(outside) if outside else b"", sse.END)

    def prompt_token_ids(self, choice: int) -> Json:
        return {"prompt_token_ids": self.progress.prompt_token_ids(choice)} if self.with_token_ids else {}

    def prompt_logprobs(self, choice: ChoiceAnswer) -> Json:
        depth, echo = self.progress.request.prompt_logprobs, choice.events[0]
        if depth is None or not isinstance(echo, Echo):
            return {}
        return {"prompt_logprobs": prompt_logprobs(echo.prompt_logprobs or [], depth)}

    def keep_alive(self) -> bytes:
        return sse.KEEP_ALIVE

    def end(self, usage: Usage) -> bytes:
        if not self._options.include_usage:
            return sse.DONE
        if not self._start:
            self.heads(b"")
        return _LAST_CHUNKS % (self._start, dumps(render_usage(usage)))

    def error(self, error: ApiError) -> bytes:
        return sse.frame(error_body(error))

    def whole(self, answer: Answer, usage: Usage) -> Json:
        kept, render = enumerate(self.kept_choices(answer)), self._whole_choice
        is_long = answer.size or (len(self.choices) > 1 and self.has_long_prompts(usage))
        choices = Later(kept, render) if is_long else list(map(render, kept))
        return {**self._envelope(self.whole_object), "choices": choices, "usage": render_usage(usage)}

    def kept_choices(self, answer: Answer) -> list[ChoiceAnswer]:
        return answer.choices

    def kept_logprobs(self, choice: ChoiceAnswer) -> Logprobs | None:
        return choice.logprobs

    def has_long_prompts(self, usage: Usage) -> bool:
        """If each choice were to repeat its own."""
        return usage.prompt_tokens * self.progress.request.n > _MOST_PROMPT_TOKENS_AT_ONCE

    def _whole_choice(self, numbered: tuple[int, ChoiceAnswer]) -> Json:
        index, choice = numbered
        details = self._details(self.kept_logprobs(choice), choice.token_ids, choice.finish)
        return {"index": index, **self.render_content(choice), **details}

    def _envelope(self, kind: str) -> Json:
        request = self.progress.request
        envelope = {"id": request.id, "object": kind, "created": self._created, "model": request.model}
        if request.is_flex:
            envelope["service_tier"] = "flex"
        return envelope

    def _details(self, entries: Logprobs | None, ids: list[int], finish: Finish | None) -> Json:
        logprobs = None if entries is None else self.render_logprobs(entries)
        details: Json = {"logprobs": logprobs, "finish_reason": None}
        if finish is not None:
            details.update(finish_reason=self.finish_reason(finish), stop_reason=finish.stop)
        if self.with_token_ids:
            details["token_ids"] = ids
        return details


def members(value: Json) -> bytes:
    """A JSON object without its braces."""
    return dumps(value)[1:-1]
