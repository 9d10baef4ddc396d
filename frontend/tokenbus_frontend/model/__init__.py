"""A model card, made ready for use."""

import copy
import time
from typing import TypeGuard

from msgspec.structs import replace

from tokenbus_frontend.model.fitting import fitted
from tokenbus_frontend.model.task import Task
from tokenbus_frontend.output.decoder import OutputDecoder
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.prompt.limit import ALWAYS_COUNTED_CHARACTERS
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.prompt.truncation import limit_of, truncated
from tokenbus_frontend.request import Conversation, GenerationRequest, PromptSource
from tokenbus_frontend.request.abilities import require
from tokenbus_frontend.request.errors import ApiError, prompt_too_long
from tokenbus_protocol.card import ModelCard


class Model:
    """Slow to build, and then safe to share between requests and threads."""

    def __init__(self, card: ModelCard, *, trust_special_tokens: bool = False) -> None:
        self.card = card
        self.created = int(time.time())
        self.prompts = PromptBuilder(card, trust_special_tokens=trust_special_tokens)
        self.outputs = OutputDecoder(card)
        self.can_chat = "generate" in card.abilities and self.prompts.takes_conversations
        # Of an adapter: the digest of its files, and its base model's name.
        self.adapter = ""
        self.parent: str | None = None

    def with_adapter(self, name: str, digest: str) -> "Model":
        adapted = copy.copy(self)
        adapted.card = replace(self.card, names=[name])
        adapted.adapter, adapted.parent = digest, self.card.names[0]
        return adapted

    def prepare(self, request: GenerationRequest) -> list[Prompt]:
        task = request.task
        try:
            if isinstance(task, Task):
                require(task.ability, self.card)
                return task.prompts(request, self)
            require("generate", self.card)
            return self.text_prompts(request)
        except ApiError as error:
            raise error.spelled(request.spelling) from None

    def text_prompts(self, request: GenerationRequest) -> list[Prompt]:
        for source in request.prompts:
            if not _may_shorten(source):
                refuse_hopeless(source, self)
        prompts = []
        for source in request.prompts:
            prompt = self._text_prompt(source, request)
            if request.truncate_prompt_tokens is not None:
                prompt = truncated(prompt, request, self.card, self.outputs.vocabulary.decode)
            # Its job would refuse it, but only once all others are built. A worker counts images.
            is_too_long = len(prompt.token_ids) >= self.card.max_model_len and not prompt.segments
            if is_too_long and len(request.prompts) > 1:
                field = "messages" if prompt.is_chat else "prompt"
                raise prompt_too_long(str(len(prompt.token_ids)), self.card, field)
            prompts.append(self.prompts.kept(prompt, is_one_of_many=len(request.prompts) > 1))
        return prompts

    def _text_prompt(self, source: PromptSource, request: GenerationRequest) -> Prompt:
        def build(source: PromptSource) -> Prompt:
            special, salt, limit = (
                request.add_special_tokens,
                request.cache_salt,
                limit_of(request, self.card),
            )
            return self.prompts.build(source, add_special_tokens=special, cache_salt=salt, limit=limit)

        def build_unless_hopeless(ending: Conversation) -> Prompt:
            refuse_hopeless(ending, self)
            return build(ending)

        if _may_shorten(source):
            return fitted(source, build_unless_hopeless, self.card.max_model_len, request.sampling.max_tokens)
        return build(source)


def _may_shorten(source: PromptSource) -> TypeGuard[Conversation]:
    return isinstance(source, Conversation) and source.overflow != "refuse"


def refuse_hopeless(source: PromptSource, model: Model) -> None:
    """Counting megabytes of text exactly takes seconds, and is wasted if no spelling of it could fit."""
    if isinstance(source, Conversation):
        # Templates may leave out parts of earlier answers.
        parts = [part for turn in source.messages if turn.role != "assistant" for part in turn.parts]
        field, characters = "messages", sum([len(part) for part in parts if isinstance(part, str)])
    else:
        field, characters = "prompt", len(source) if isinstance(source, str) else 0
    fewest_tokens = characters // model.outputs.vocabulary.longest_token
    if characters > ALWAYS_COUNTED_CHARACTERS and fewest_tokens >= model.card.max_model_len:
        raise prompt_too_long(f"at least {fewest_tokens}", model.card, field)
