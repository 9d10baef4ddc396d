"""A batch's results: one journal, so that each line is answered once, whichever file it belongs in."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from copy import deepcopy

import msgspec
from msgspec.structs import replace

from tokenbus_frontend.dialects.batches.replies import Batch, Counts, Outcome
from tokenbus_frontend.edge.bookkeeper import today
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.store.journal import Journal
from tokenbus_frontend.store.journals import Journals
from tokenbus_protocol.messages import UsagePage, Used

_ENTRY_BYTES = 2**20


class Result(msgspec.Struct, array_like=True):
    line: int
    is_error: bool
    # As its file has it.
    text: bytes


class Totals(msgspec.Struct, omit_defaults=True):
    completed: int = 0
    failed: int = 0
    output_bytes: int = 0
    error_bytes: int = 0
    reasoning_tokens: int = 0
    # By day, and then by model.
    used: dict[str, dict[str, Used]] = {}
    # Why the lines that were left got errors.
    stopped: Outcome | None = None

    def add(self, result: Result, model: str | None, usage: Usage) -> None:
        if result.is_error:
            self.failed, self.error_bytes = self.failed + 1, self.error_bytes + len(result.text)
        else:
            self.completed, self.output_bytes = self.completed + 1, self.output_bytes + len(result.text)
        if model is not None:
            used = self.used.setdefault(today(), {}).setdefault(model, Used())
            used.requests += 1
            used.prompt_tokens += usage.prompt_tokens
            used.cached_tokens += usage.cached_tokens
            used.completion_tokens += usage.completion_tokens
            self.reasoning_tokens += usage.reasoning_tokens

    def pages(self, batch: str, owner: str) -> Iterator[UsagePage]:
        for day, models in self.used.items():
            yield UsagePage(batch, day, 0, sum([used.requests for used in models.values()]), {owner: models})

    def shown_in(self, batch: Batch) -> Batch:
        all_used = [used for models in self.used.values() for used in models.values()]
        prompt, answer = (
            sum([u.prompt_tokens for u in all_used]),
            sum([u.completion_tokens for u in all_used]),
        )
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": sum([used.cached_tokens for used in all_used])},
            "output_tokens": answer,
            "output_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            "total_tokens": prompt + answer,
        }
        counts = Counts(batch.request_counts.total, self.completed, self.failed)
        return replace(batch, request_counts=counts, usage=usage)


def results_of(journals: Journals, owner: str, batch: str) -> Journal[Totals]:
    journal = journals.at(owner, results_name(batch), Totals)
    journal.state = Totals()
    return journal


def results_name(batch: str) -> str:
    return f"results_{batch.removeprefix('batch_')}"


async def read_results(journal: Journal[Totals]) -> AsyncIterator[list[Result]]:
    async for data in journal.entries():
        if data:
            yield msgspec.msgpack.decode(data, type=list[Result])


class ResultWriter:
    """Results that end while one entry is written share the next."""

    def __init__(self, journal: Journal[Totals]) -> None:
        self.journal = journal
        self.answered: set[int] = set()
        self._waiting: dict[int, tuple[Result, str | None, Usage]] = {}
        self._lock = asyncio.Lock()
        self._failure: Exception | None = None

    async def catch_up(self) -> None:
        async for results in read_results(self.journal):
            self.answered.update([result.line for result in results])

    def add(self, result: Result, model: str | None, usage: Usage) -> None:
        self._waiting[result.line] = result, model, usage

    async def write_up_to(self, line: int) -> None:
        async with self._lock:
            while line not in self.answered:
                if self._failure is not None:
                    raise self._failure
                try:
                    await self._write_entry()
                except Exception as error:
                    # The entry may have arrived even so, and only reading the journal again can tell.
                    self._failure = error

    async def _write_entry(self) -> None:
        totals, results, size = deepcopy(self.journal.state), [], 0
        for result, model, usage in self._waiting.values():
            totals.add(result, model, usage)
            results.append(result)
            if (size := size + len(result.text)) >= _ENTRY_BYTES:
                break
        await self.journal.append(totals, msgspec.msgpack.encode(results))
        for result in results:
            del self._waiting[result.line]
            self.answered.add(result.line)
