"""What forcing is on either of vLLM's model runners."""

import math
from typing import Any

import torch
from vllm.utils.torch_utils import async_tensor_h2d

from tokenbus_worker.engines.vllm.forcing import FORCED_TOKENS

# In place of a token, for a row that is not forced.
FREE = -1


def forced_tokens(parameters: Any) -> list[int]:
    tokens: list[int] = (parameters.extra_args or {}).get(FORCED_TOKENS, [])
    return tokens


def force(logits: torch.Tensor, token_by_row: dict[int, int]) -> torch.Tensor:
    if not token_by_row:
        return logits
    tokens = [token_by_row.get(row, FREE) for row in range(len(logits))]
    return force_each_row(logits, async_tensor_h2d(tokens, device=logits.device, dtype=torch.int64))


def force_each_row(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """Leave each row only its token, reading nothing back from the device.

    A row that already bans its token is left alone: the sampler takes another, and the job's check fails.
    """
    columns = tokens.clamp(min=0).unsqueeze(1)
    kept = logits.gather(1, columns)
    is_forced = (tokens != FREE).unsqueeze(1) & (kept > -math.inf)
    return logits.masked_fill_(is_forced, -math.inf).scatter_(1, columns, kept)
