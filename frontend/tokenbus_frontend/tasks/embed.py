"""Embedding texts. Each is a job of its own, so a batch spreads over workers and takes turns with others."""

from functools import partial

from tokenbus_frontend.model import Model
from tokenbus_frontend.model.task import Output, Task
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.events import Embedding
from tokenbus_frontend.tasks.pooling import TO_CONTEXT as TO_CONTEXT  # Released here.
from tokenbus_frontend.tasks.pooling import VectorOutput, text_prompts
from tokenbus_protocol.card import VectorSizes
from tokenbus_protocol.job import Job


class Embed(Task, frozen=True):
    dimensions: int | None = None
    # Whether vectors get length 1. None leaves it to the model.
    normalize: bool | None = None
    # How many tokens to cut a longer input to, or `TO_CONTEXT`. None refuses what does not fit.
    truncate_to: int | None = None
    keeps_end: bool = False
    # Each text gets the first of these that is among the card's `text_prefixes`.
    prefix_names: tuple[str, ...] = ()

    @property
    def ability(self) -> str:
        return "embed"

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        prefixes = model.card.text_prefixes
        prefix = next((prefixes[name] for name in self.prefix_names if name in prefixes), "")
        return text_prompts(request, model, self.truncate_to, keeps_end=self.keeps_end, prefix=prefix)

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
        return VectorOutput(choice, partial(Embedding, choice, "", [], None))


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
