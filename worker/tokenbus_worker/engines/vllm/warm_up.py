"""Runs the paths that are slow the first time, before any client can wait on them."""

from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Grammar, Job, PromptReport, Scores
from tokenbus_worker.engines.vllm.generation import generate


class _Outcome:
    problem: str | None = "the engine died"

    def accept(self, prompt_tokens: int) -> None:
        pass

    def emit(
        self,
        tokens: list[int],
        scores: list[Scores] | None = None,
        finish: str | None = None,
        prompt: PromptReport | None = None,
    ) -> None:
        if finish:
            self.problem = None

    def busy(self) -> None:
        pass

    def refuse(self, message: str, field: str | None = None) -> None:
        self.problem = message

    def fail(self, message: str) -> None:
        self.problem = message


async def warm_up(llm: Any, card: ModelCard) -> None:
    plain = Job(prompt=[[0, 1]], max_tokens=2, temperature=0)
    elaborate = Job(
        prompt=[[0, 1]],
        max_tokens=2,
        top_p=0.9,
        top_k=5,
        frequency_penalty=0.1,
        logprobs=min(1, card.max_logprobs),
        prompt_logprobs=0,
        grammar=Grammar("regex", "[a-z]+"),
    )
    for job in (plain, elaborate):
        outcome = _Outcome()
        await generate(llm, card, job, [], outcome)
        # Some engine options rule out grammars or scores, and the engine is still of use.
        if outcome.problem and (job is plain or llm.errored):
            raise StartupError(f"vLLM loaded the model but could not run it: {outcome.problem}")
