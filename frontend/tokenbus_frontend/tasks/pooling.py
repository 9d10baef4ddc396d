"""What the tasks share that get one vector for each input: embedding, classifying and reranking."""

from collections.abc import Callable

from tokenbus_frontend.model import Model
from tokenbus_frontend.prompt.embedding_input import InputBuilder
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.request.events import Event, Finish, FinishReason
from tokenbus_protocol.job import PromptReport, Scores

TO_CONTEXT = -1


def text_prompts(
    request: GenerationRequest,
    model: Model,
    truncate_to: int | None,
    *,
    keeps_end: bool = False,
    prefix: str = "",
) -> list[Prompt]:
    limit = input_limit(model, truncate_to)
    builder = InputBuilder(
        model.prompts,
        limit,
        truncates=truncate_to is not None,
        add_special_tokens=request.add_special_tokens is not False,
        keeps_end=keeps_end,
        prefix=prefix,
    )
    check_limit(model, limit, lowest=limit - builder.room_for_text + 1)
    return each_prompt(request, model, lambda index, source: builder.build(source))


def input_limit(model: Model, truncate_to: int | None) -> int:
    return model.card.max_model_len if truncate_to is None or truncate_to == TO_CONTEXT else truncate_to


def check_limit(model: Model, limit: int, lowest: int) -> None:
    context = model.card.max_model_len
    if not lowest <= limit <= context:
        problem = f"must be {TO_CONTEXT}, or from {lowest} to {context} for this model, got {limit}"
        raise invalid("truncate_prompt_tokens", problem)


def each_prompt(
    request: GenerationRequest, model: Model, build: Callable[[int, str | list[int]], Prompt]
) -> list[Prompt]:
    field, prompts = request.spell("prompt"), []
    for index, source in enumerate(request.prompts):
        assert not isinstance(source, Conversation)
        try:
            prompts.append(model.prompts.kept(build(index, source), is_one_of_many=True))
        except ApiError as error:
            name = f"{field}[{index}]" if request.numbered_prompts else field
            raise error.spelled({"prompt": name}) from None
    return prompts


class VectorOutput:
    def __init__(self, choice: int, event_for: Callable[[bytes], Event]) -> None:
        self.has_begun = False
        self.done = False
        self.completion_tokens = 0
        self.reasoning_tokens = 0
        self._choice = choice
        self._event_for = event_for

    def begin(self, report: PromptReport, events: list[Event]) -> None:
        events.append(self._event_for(report.vector))

    def feed(self, token: int, scores: Scores | None, events: list[Event]) -> None:
        raise RuntimeError("A worker answered with tokens where a vector was due")

    def finish(self, reason: FinishReason, events: list[Event]) -> None:
        self.done = True
        events.append(Finish(self._choice, "", [], None, "stop"))
