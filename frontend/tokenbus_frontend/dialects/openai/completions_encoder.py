"""Renders a completion."""

import math
from statistics import fmean
from typing import TYPE_CHECKING

from orjson import dumps

from tokenbus_frontend.dialects.common.openai_logprobs import completion_logprobs
from tokenbus_frontend.dialects.openai.encoder import ChoicesEncoder, members
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Json, Progress
from tokenbus_frontend.request.events import Event, Finish, Logprobs

if TYPE_CHECKING:
    from tokenbus_frontend.dialects.openai.completions import CompletionFields


class CompletionEncoder(ChoicesEncoder):
    whole_object = chunk_object = "text_completion"

    def begin(self) -> bytes:
        """Sends nothing, since load testers time the first chunk as the first token."""
        self._heads = self.heads(b'"text":')
        self._prompt_unsent = set(self.choices if self.with_token_ids else ())
        return b""

    def event(self, event: Event) -> bytes:
        tail = self.delta_tail
        if tail is None or type(event) is Finish:
            tail = self._prompt_once(event.choice) + self.tail(event)
        return b"".join((self._heads[event.choice], dumps(event.text), tail))

    def render_logprobs(self, entries: Logprobs) -> Json:
        return completion_logprobs(entries, self.token_name)

    def render_content(self, choice: ChoiceAnswer) -> Json:
        prompt = self.prompt_token_ids(choice.index) | self.prompt_logprobs(choice)
        return {"text": choice.echo + choice.text, **prompt}

    def _prompt_once(self, choice: int) -> bytes:
        if choice not in self._prompt_unsent:
            return b""
        self._prompt_unsent.remove(choice)
        return b"," + members(self.prompt_token_ids(choice))


class BestOfEncoder(CompletionEncoder):
    """Keeps the `n` likeliest of each prompt's samples. Usage counts them all."""

    def __init__(self, fields: "CompletionFields", progress: Progress) -> None:
        super().__init__(fields, progress)
        self._kept = fields.n or 1
        self._shows_logprobs = fields.logprobs is not None

    def kept_logprobs(self, choice: ChoiceAnswer) -> Logprobs | None:
        return choice.logprobs if self._shows_logprobs else None

    def kept_choices(self, answer: Answer) -> list[ChoiceAnswer]:
        samples = self.progress.request.n
        best: list[ChoiceAnswer] = []
        for first in range(0, len(answer.choices), samples):
            best += sorted(answer.choices[first : first + samples], key=_mean_logprob, reverse=True)[
                : self._kept
            ]
        return best


def _mean_logprob(choice: ChoiceAnswer) -> float:
    entries = choice.generated_logprobs
    return fmean([entry.logprob or 0.0 for entry in entries]) if entries else -math.inf
