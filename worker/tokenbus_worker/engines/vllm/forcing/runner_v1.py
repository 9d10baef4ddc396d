"""Forcing on the V1 model runner, where a request keeps its row until it is moved."""

from typing import Any

import torch
from vllm.v1.sample.logits_processor import LogitsProcessor
from vllm.v1.sample.logits_processor.builtin import process_dict_updates

from tokenbus_worker.engines.vllm.forcing.logits import force, forced_tokens

# The tokens to force, and vLLM's own growing list of the request's output.
_Entry = tuple[list[int], list[int]]


class Forcer(LogitsProcessor):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, device: torch.device, is_pin_memory: bool) -> None:
        self._rows: dict[int, _Entry] = {}

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: Any) -> None:
        process_dict_updates(self._rows, batch_update, _entry)

    def apply(self, logits: torch.Tensor) -> torch.Tensor:
        if not self._rows:
            return logits
        self._rows = {row: entry for row, entry in self._rows.items() if len(entry[1]) < len(entry[0])}
        return force(logits, {row: forced[len(output)] for row, (forced, output) in self._rows.items()})


def _entry(parameters: Any, prompt: list[int] | None, output: list[int]) -> _Entry | None:
    forced = forced_tokens(parameters)
    return (forced, output) if forced else None


def force_before_sampling(runner: Any) -> None:
    """Under speculative decoding this runner takes no logits processor.

    A request then has a row for each draft token and one more. A draft that is not forced gets rejected.
    """
    sample = runner._sample

    def sample_forced(logits: torch.Tensor, drafts: Any) -> Any:
        token_by_row: dict[int, int] = {}
        row = 0
        for index, request_id in enumerate(runner.input_batch.req_ids):
            request = runner.requests[request_id]
            done, rows = len(request.output_token_ids), 1 + (drafts.num_draft_tokens[index] if drafts else 0)
            token_by_row.update(enumerate(forced_tokens(request.sampling_params)[done : done + rows], row))
            row += rows
        return sample(force(logits, token_by_row), drafts)

    runner._sample = sample_forced
