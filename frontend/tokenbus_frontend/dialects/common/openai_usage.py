"""Usage in OpenAI's shape, and the options that put it in a stream."""

import msgspec

from tokenbus_frontend.pipeline.dialect import Json, Progress
from tokenbus_frontend.request.events import Event, Usage


class StreamOptions(msgspec.Struct):
    include_usage: bool | None = None
    continuous_usage_stats: bool | None = None


class RunningUsage:
    """Counts the tokens sent, since the generation may be a whole bus message ahead of the stream."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._tokens_sent = 0
        self._prompt_tokens = 0

    def after(self, event: Event) -> Json:
        self._tokens_sent += len(event.token_ids)
        # Counting visits every choice. Only a single prompt can grow, when a worker has counted its images.
        if not self._prompt_tokens or len(self._progress.request.prompts) == 1:
            self._prompt_tokens = self._progress.usage().prompt_tokens
        return _token_counts(self._prompt_tokens, self._tokens_sent)


def render_usage(usage: Usage) -> Json:
    rendered = _token_counts(usage.prompt_tokens, usage.completion_tokens)
    rendered["prompt_tokens_details"] = {"cached_tokens": usage.cached_tokens}
    rendered["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return rendered


def _token_counts(prompt: int, completion: int) -> Json:
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
