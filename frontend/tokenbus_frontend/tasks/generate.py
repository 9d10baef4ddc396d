"""Generating text from a conversation or a raw prompt."""

from msgspec.structs import replace

from tokenbus_frontend.model import Model
from tokenbus_frontend.model import refuse_hopeless as refuse_hopeless  # Released here.
from tokenbus_frontend.model.task import Output, Task
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.meter import spend
from tokenbus_frontend.tasks.infill import infill_prompt
from tokenbus_frontend.tasks.jobs import make_jobs
from tokenbus_protocol.job import Job


class Generate(Task, frozen=True):
    # What follows the text to generate, if that is to fill a gap after each prompt.
    suffix: str = ""

    def __repr__(self) -> str:
        return f"Generate(suffix_characters={len(self.suffix)})"

    @property
    def ability(self) -> str:
        return "generate"

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        if self.suffix:
            tokens = model.outputs.vocabulary.added_tokens
            request = replace(
                request, prompts=[infill_prompt(each, self.suffix, tokens) for each in request.prompts]
            )
        return model.text_prompts(request)

    def jobs(self, request: GenerationRequest, model: Model, prompts: list[Prompt]) -> list[Job]:
        words = request.sampling.bad_words
        bad_words = model.prompts.spellings_of(words) if words else None
        return make_jobs(request, prompts, model.card, model.outputs.format, bad_words)

    def output(
        self, choice: int, request: GenerationRequest, model: Model, prompt: Prompt, job: Job
    ) -> Output:
        # Each reads through the text that it is to continue.
        spend()
        return model.outputs.choice(choice, request, prompt, job)


GENERATE = Generate()
