"""Classifying texts, and reranking: classifying a query with each document. Each is a job of its own."""

from functools import partial

from tokenbus_frontend.model import Model
from tokenbus_frontend.model.task import Output, Task
from tokenbus_frontend.prompt.pair_input import PairBuilder
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Classification
from tokenbus_frontend.tasks.pooling import VectorOutput, check_limit, each_prompt, input_limit, text_prompts
from tokenbus_protocol.job import Job
from tokenbus_protocol.vectors import unpack_vector


class Classify(Task, frozen=True):
    # False gives logits. None leaves it to the model.
    use_activation: bool | None = None
    # How many tokens to cut a longer input to, or `TO_CONTEXT`. None refuses what does not fit.
    truncate_to: int | None = None

    @property
    def ability(self) -> str:
        return "classify"

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        return text_prompts(request, model, self.truncate_to)

    def jobs(self, request: GenerationRequest, model: Model, prompts: list[Prompt]) -> list[Job]:
        return [
            Job(
                prompt=[prompt.token_ids],
                task=self.ability,
                max_tokens=0,
                cache_salt=request.cache_salt,
                normalize=self.use_activation,
                second_text_at=prompt.second_text_at,
            )
            for prompt in prompts
        ]

    def output(
        self, choice: int, request: GenerationRequest, model: Model, prompt: Prompt, job: Job
    ) -> Output:
        return VectorOutput(choice, partial(self._event, choice, model.card.labels))

    def _event(self, choice: int, labels: list[str], vector: bytes) -> Classification:
        scores = unpack_vector(vector)
        return Classification(choice, labels[scores.index(max(scores))], [], None, vector)


class Rerank(Classify, frozen=True, kw_only=True):
    """The request's prompts are the documents. Errors call the queries `query`."""

    # One for all documents, or one for each.
    queries: list[str]
    max_query_tokens: int | None = None
    max_document_tokens: int | None = None

    def __repr__(self) -> str:
        return f"Rerank(queries={len(self.queries)}, truncate_to={self.truncate_to})"

    @property
    def ability(self) -> str:
        return "rerank"

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        form, limit = model.card.pair_format, input_limit(model, self.truncate_to)
        assert form is not None
        builder = PairBuilder(model.prompts, form, limit, truncates=self.truncate_to is not None)
        check_limit(model, limit, lowest=limit - builder.room_for_text + 2)

        def encode_query(index: int) -> list[int]:
            try:
                return builder.encode_query(self.queries[index], self.max_query_tokens)
            except ApiError as error:
                number = f"[{index}]" if len(self.queries) > 1 else ""
                raise error.spelled({"prompt": request.spell("query") + number}) from None

        only_query = encode_query(0) if len(self.queries) == 1 else None

        def build(index: int, document: str | list[int]) -> Prompt:
            assert isinstance(document, str)
            query = encode_query(index) if only_query is None else only_query
            return builder.build(query, document, self.max_document_tokens)

        return each_prompt(request, model, build)

    def _event(self, choice: int, labels: list[str], vector: bytes) -> Classification:
        return Classification(choice, f"{unpack_vector(vector)[0]:.6g}", [], None, vector)
