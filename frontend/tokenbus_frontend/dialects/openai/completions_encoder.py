"""Renders a completion."""

from orjson import dumps

from tokenbus_frontend.dialects.common.openai_logprobs import completion_logprobs
from tokenbus_frontend.dialects.openai.encoder import ChoicesEncoder, members
from tokenbus_frontend.generation.answer import ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Event, Finish, TokenLogprob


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

    def render_logprobs(self, entries: list[TokenLogprob]) -> Json:
        return completion_logprobs(entries, self.token_name)

    def render_content(self, choice: ChoiceAnswer) -> Json:
        prompt = self.prompt_token_ids(choice.index) | self.prompt_logprobs(choice)
        return {"text": choice.echo + choice.text, **prompt}

    def _prompt_once(self, choice: int) -> bytes:
        if choice not in self._prompt_unsent:
            return b""
        self._prompt_unsent.remove(choice)
        return b"," + members(self.prompt_token_ids(choice))
