"""Embedding texts. Each is a job of its own, so a batch spreads over workers and takes turns with others."""

from tokenbus_frontend.model import Model
from tokenbus_frontend.model.task import Output, Task
from tokenbus_frontend.prompt.embedding_input import InputBuilder
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.request.events import Embedding, Event, Finish, FinishReason
from tokenbus_protocol.card import VectorSizes
from tokenbus_protocol.job import Job, PromptReport, Scores

TO_CONTEXT = -1


class Embed(Task, frozen=True):
    dimensions: int | None = None
    # Whether vectors get length 1. None leaves it to the model.
    normalize: bool | None = None
    # How many tokens to cut a longer input to, or `TO_CONTEXT`. None refuses what does not fit.
    truncate_to: int | None = None

    @property
    def ability(self) -> str:
        return "embed"

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        builder, field = self._builder(request, model), request.spell("prompt")
        prompts = []
        for index, source in enumerate(request.prompts):
            assert not isinstance(source, Conversation)
            try:
                prompts.append(model.prompts.kept(builder.build(source), is_one_of_many=True))
            except ApiError as error:
                name = f"{field}[{index}]" if request.numbered_prompts else field
                raise error.spelled({"prompt": name}) from None
        return prompts

    def jobs(self, request: GenerationRequest, model: Model, prompts: list[Prompt]) -> list[Job]:
        assert model.card.vector_sizes is not None
        dimensions = _shortened(self.dimensions, model.card.vector_sizes)
        return [
            Job(
                prompt=[prompt.token_ids],
                task="embed",
                max_tokens=0,
                cache_salt=request.cache_salt,
                dimensions=dimensions,
                normalize=True if dimensions and self.normalize is None else self.normalize,
            )
            for prompt in prompts
        ]

    def output(
        self, choice: int, request: GenerationRequest, model: Model, prompt: Prompt, job: Job
    ) -> Output:
        return _VectorOutput(choice)

    def _builder(self, request: GenerationRequest, model: Model) -> InputBuilder:
        context, cut = model.card.max_model_len, self.truncate_to
        limit = context if cut is None or cut == TO_CONTEXT else cut
        builder = InputBuilder(
            model.prompts,
            limit,
            truncates=cut is not None,
            add_special_tokens=request.add_special_tokens is not False,
        )
        if builder.room_for_text < 1 or limit > context:
            lowest = limit - builder.room_for_text + 1
            problem = f"must be {TO_CONTEXT}, or from {lowest} to {context} for this model, got {cut}"
            raise invalid("truncate_prompt_tokens", problem)
        return builder


def _shortened(wanted: int | None, sizes: VectorSizes) -> int | None:
    """None for the full length, which any model may be asked for."""
    if wanted is None or wanted == sizes.full:
        return None
    if not sizes.is_matryoshka:
        allowed = f"{sizes.full} for this model, which was not trained for shorter vectors (Matryoshka)"
    elif sizes.listed:
        lengths = sorted({min(length, sizes.full) for length in (*sizes.listed, sizes.full)})
        if wanted in lengths:
            return wanted
        allowed = f"one of {', '.join(map(str, lengths))} for this model"
    elif 0 < wanted < sizes.full:
        return wanted
    else:
        allowed = f"from 1 to {sizes.full} for this model"
    raise invalid("dimensions", f"must be {allowed}, got {wanted}", code="unsupported_by_model")


class _VectorOutput:
    def __init__(self, choice: int) -> None:
        self.has_begun = False
        self.done = False
        self.completion_tokens = 0
        self.reasoning_tokens = 0
        self._choice = choice

    def begin(self, report: PromptReport, events: list[Event]) -> None:
        events.append(Embedding(self._choice, "", [], None, report.vector))

    def feed(self, token: int, scores: Scores | None, events: list[Event]) -> None:
        raise RuntimeError("A worker answered an embedding job with tokens")

    def finish(self, reason: FinishReason, events: list[Event]) -> None:
        self.done = True
        events.append(Finish(self._choice, "", [], None, "stop"))
