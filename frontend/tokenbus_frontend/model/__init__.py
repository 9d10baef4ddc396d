"""A model card, made ready for use."""

import copy
import time
from typing import TypeGuard

from msgspec.structs import replace

from tokenbus_frontend.model.fitting import fitted
from tokenbus_frontend.model.task import Task
from tokenbus_frontend.output.decoder import OutputDecoder
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.prompt.limit import ALWAYS_COUNTED_CHARACTERS, Limit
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
        prompts, is_one_of_many, limit = [], len(request.prompts) > 1, limit_of(request, self.card)
        special, salt = request.add_special_tokens, request.cache_salt
        for source in request.prompts:
            if _may_shorten(source):
                prompt = self._fitted(source, request, limit)
            else:
                prompt = self.prompts.build(source, add_special_tokens=special, cache_salt=salt, limit=limit)
            if request.truncate_prompt_tokens is not None:
                prompt = truncated(prompt, request, self.card, self.outputs.vocabulary.decode)
            # Its job would refuse it, but only once all others are built. A worker counts images.
            if is_one_of_many and len(prompt.token_ids) >= self.card.max_model_len and not prompt.segments:
                field = "messages" if prompt.is_chat else "prompt"
                raise prompt_too_long(str(len(prompt.token_ids)), self.card, field)
            prompts.append(self.prompts.kept(prompt, is_one_of_many=is_one_of_many))
        return prompts

    def _fitted(self, source: Conversation, request: GenerationRequest, limit: Limit) -> Prompt:
        def build(ending: Conversation) -> Prompt:
            refuse_hopeless(ending, self)
            special, salt = request.add_special_tokens, request.cache_salt
            return self.prompts.build(ending, add_special_tokens=special, cache_salt=salt, limit=limit)

        return fitted(source, build, self.card.max_model_len, request.sampling.max_tokens)


def _may_shorten(source: PromptSource) -> TypeGuard[Conversation]:
    return isinstance(source, Conversation) and source.overflow != "refuse"


def refuse_hopeless(source: PromptSource, model: Model) -> None:
    """Counting megabytes of text exactly takes seconds, and is wasted if no spelling of it could fit."""
    field, characters = "messages", 0
    if isinstance(source, Conversation):
        for turn in source.messages:
            # Templates may leave out parts of earlier answers.
            if turn.role != "assistant":
                for part in turn.parts:
                    characters += len(part) if isinstance(part, str) else 0
    elif isinstance(source, str):
        field, characters = "prompt", len(source)
    if characters > ALWAYS_COUNTED_CHARACTERS:
        fewest_tokens = characters // model.outputs.vocabulary.longest_token
        if fewest_tokens >= model.card.max_model_len:
            raise prompt_too_long(f"at least {fewest_tokens}", model.card, field)
