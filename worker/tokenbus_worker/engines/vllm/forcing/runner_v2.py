"""Forcing on the V2 model runner, where a request keeps a slot and rows change with every step."""

from typing import Any

import torch
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from tokenbus_worker.engines.vllm.forcing.logits import FREE, force_each_row, forced_tokens


class Forcer(LogitsProcessor):  # type: ignore[misc]
    """Looks tokens up on the device: under speculative decoding, only it knows a row's position."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._requests = req_states
        self._slots: dict[int, torch.Tensor] = {}
        self._table: tuple[torch.Tensor, torch.Tensor] | None = None

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        forced = forced_tokens(sampling_params)
        if self._slots.pop(req_idx, None) is not None or forced:
            self._table = None
        if forced:
            self._slots[req_idx] = self._to_device(forced)
        return bool(forced)

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if not self._slots or self._slots.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        tokens, spans = self._table = self._table or self._make_table()
        start, length, prompt_length = spans[ctx.expanded_idx_mapping].unbind(1)
        # Below 0 while the prompt is still being read.
        index = ctx.pos + 1 - prompt_length
        is_forced = (index >= 0) & (index < length)
        return force_each_row(logits, torch.where(is_forced, tokens[(start + index) * is_forced], FREE))

    def _make_table(self) -> tuple[torch.Tensor, torch.Tensor]:
        """All forced tokens end to end, and for each slot their start and length and its prompt's length."""
        spans, start = [[0, 0, 0]] * self._requests.max_num_reqs, 0
        for slot, tokens in self._slots.items():
            spans[slot] = [start, len(tokens), int(self._requests.prompt_len.np[slot])]
            start += len(tokens)
        return torch.cat(list(self._slots.values())), self._to_device(spans)

    def _to_device(self, values: list[Any]) -> torch.Tensor:
        return async_tensor_h2d(values, device=self._requests.device, dtype=torch.int64)
