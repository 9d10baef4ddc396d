"""Turning speech into text: in its own language, or in English."""

from typing import Literal

from tokenbus_frontend.model import Model
from tokenbus_frontend.model.task import Output, Task
from tokenbus_frontend.output.transcript import TranscriptOutput
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import unsupported
from tokenbus_protocol.job import Job, Media

# The APIs have no way to say that a transcript was cut short, so no limit applies, not even a template's.
_NO_LIMIT = 2**31 - 1


class Transcribe(Task, frozen=True):
    kind: Literal["transcribe", "translate"]
    audio: bytes
    language: str | None
    hint: str
    timed: bool = False

    def __repr__(self) -> str:
        return f"Transcribe(kind={self.kind!r}, language={self.language!r}, audio_bytes={len(self.audio)})"

    @property
    def ability(self) -> str:
        return self.kind

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        """Only the worker knows the tokens, once it has decoded the audio."""
        return [Prompt([], self.hint, is_chat=False)]

    def jobs(self, request: GenerationRequest, model: Model, prompts: list[Prompt]) -> list[Job]:
        if self.timed and "timed" not in model.card.job_options:
            problem = (
                "must be json or text: this model's workers are of an older release, which gives no times"
            )
            raise unsupported("response_format", problem)
        job = Job(
            prompt=[Media("audio", self.audio)],
            task=self.kind,
            max_tokens=_NO_LIMIT,
            temperature=request.sampling.temperature or 0.0,
            seed=None if request.sampling.seed == -1 else request.sampling.seed,
            cache_salt=request.cache_salt,
            language=self.language,
            hint=self.hint,
            timed=self.timed,
        )
        return [job]

    def output(
        self, choice: int, request: GenerationRequest, model: Model, prompt: Prompt, job: Job
    ) -> Output:
        return TranscriptOutput(choice, model.outputs.vocabulary, model.card.eos_token_ids)
