"""Renders a token-in, token-out reply."""

import time

from msgspec.structs import replace

from tokenbus_frontend.dialects.common import sse
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.common.openai_logprobs import chat_logprobs, name_by_text
from tokenbus_frontend.dialects.common.openai_usage import RunningUsage, StreamOptions, render_usage
from tokenbus_frontend.dialects.common.token_logprobs import output_logprobs, prompt_logprobs
from tokenbus_frontend.dialects.vllm.generate_fields import GenerateFields, SamplingParams
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Encoder, Json, Progress
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Event, Finish, Logprobs, Usage
from tokenbus_frontend.request.pieces import Gaps, Later

ID_PREFIX = "generate-tokens-"


class GenerateEncoder(Encoder):
    def __init__(self, fields: GenerateFields, progress: Progress) -> None:
        self._request = request = progress.request
        self.gaps = Gaps()
        self._params = fields.sampling_params or SamplingParams()
        self._options = fields.stream_options or StreamOptions()
        self._with_text = fields.output_mode == "text"
        self._running_usage = RunningUsage(progress)
        self._envelope = {
            # The client's id is only repeated to it: nothing makes it unique or safe to log.
            "request_id": ID_PREFIX + fields.request_id if fields.request_id else request.id,
            "output_mode": fields.output_mode or "tokens",
        }
        self._unsent_prompt = {"prompt_token_ids": fields.token_ids} if fields.return_token_ids else {}

    def begin(self) -> bytes:
        return b""

    def event(self, event: Event) -> bytes:
        chunk: Json = {**self._envelope, "choices": [self._choice(event)], **self._unsent_prompt}
        self._unsent_prompt = {}
        if self._options.continuous_usage_stats:
            chunk["usage"] = self._running_usage.after(event)
        return sse.frame(chunk, self.gaps)

    def keep_alive(self) -> bytes:
        return sse.KEEP_ALIVE

    def end(self, usage: Usage) -> bytes:
        if not self._options.include_usage:
            return sse.DONE
        return sse.frame({**self._envelope, "choices": [], "usage": render_usage(usage)}) + sse.DONE

    def error(self, error: ApiError) -> bytes:
        return sse.frame(error_body(error))

    def whole(self, answer: Answer, usage: Usage) -> Json:
        choices = (
            Later(answer.choices, self._joined) if answer.size else list(map(self._joined, answer.choices))
        )
        depth, echo = self._params.prompt_logprobs, answer.choices[0].events[0]
        return {
            **self._envelope,
            "model": self._request.model,
            "created": int(time.time()),
            "choices": choices,
            "usage": render_usage(usage),
            "prompt_logprobs": None if depth is None else prompt_logprobs(echo.logprobs or [], depth),
            **self._unsent_prompt,
        }

    def _joined(self, choice: ChoiceAnswer) -> Json:
        entries = choice.generated_logprobs
        return self._choice(
            replace(choice.finish, text=choice.text, token_ids=choice.token_ids, logprobs=entries)
        )

    def _choice(self, event: Event) -> Json:
        choice: Json = {
            "index": event.choice,
            "token_ids": event.token_ids,
            "logprobs": self._logprobs(event.logprobs or []),
            "finish_reason": None,
        }
        if self._with_text:
            choice["text"] = event.text
        if isinstance(event, Finish):
            choice.update(finish_reason=event.reason, stop_reason=event.stop)
        return choice

    def _logprobs(self, entries: Logprobs) -> Json | None:
        if (depth := self._params.logprobs) is None:
            return None
        if self._with_text:
            return chat_logprobs(entries, name_by_text, depth)
        return output_logprobs(entries, depth)
