"""Chooses how an answer goes on from tokens that another engine generated.

Appending them to the prompt costs one prefill, but the sampler does not take them for output. Replaying
costs a step for each: the job starts over, is forced to repeat them, and is checked for having done so.
"""

import logging
from dataclasses import dataclass
from typing import Any

from tokenbus_protocol.job import Job
from tokenbus_worker.engines.vllm import forcing
from tokenbus_worker.engines.vllm.releases import uses_v2_runner

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resuming:
    # The V2 runner draws its noise from seed and position. V1 has a generator, which only steps advance.
    # Under speculative decoding, what is drawn also depends on where each step began.
    seeds_follow_position: bool = False
    # An operator's processor may tell prompt from output.
    replays_all: bool = False

    def must_replay(self, job: Job) -> bool:
        """`repetition_penalty` is no reason: it counts prompt and output alike."""
        is_seeded = job.seed is not None and job.temperature > 0
        has_state = job.grammar or job.presence_penalty or job.frequency_penalty
        has_state = has_state or any(len(word) > 1 for word in job.bad_words)
        return bool(self.replays_all or has_state or (is_seeded and not self.seeds_follow_position))


def install_forcing(vllm_config: Any) -> Resuming:
    """Add the logits processor, after the operator's own, unless the configuration rules it out."""
    model, is_v2 = vllm_config.model_config, uses_v2_runner(vllm_config)
    speculates = bool(vllm_config.speculative_config)
    seeds_follow_position = is_v2 and not speculates
    if obstacle := _obstacle(vllm_config):
        logger.warning(
            "Tokens cannot be forced with %s: an interrupted answer that has a grammar or penalties "
            "is generated again here, and fails if it comes out differently",
            obstacle,
        )
        return Resuming(seeds_follow_position)
    own = list(model.logits_processors or ())
    if is_v2 or not speculates:  # Otherwise `runner_repairs` does the forcing.
        model.logits_processors = [*own, f"{forcing.__name__}.runner_v{2 if is_v2 else 1}:Forcer"]
    return Resuming(seeds_follow_position, replays_all=bool(own))


def _obstacle(vllm_config: Any) -> str | None:
    from vllm.platforms import current_platform

    model = vllm_config.model_config
    speculates_on_v1 = vllm_config.speculative_config and not uses_v2_runner(vllm_config)
    obstacles = {
        "speculative decoding and --async-scheduling on the V1 model runner": speculates_on_v1
        and vllm_config.scheduler_config.async_scheduling,
        "speculative decoding and --worker-extension-cls on the V1 model runner": speculates_on_v1
        and vllm_config.parallel_config.worker_extension_cls,
        "a model that does not generate token by token": model.runner_type != "generate"
        or model.is_diffusion,
        "--return-sampling-mask": model.return_sampling_mask,
        "a TPU": current_platform.is_tpu(),
    }
    return next((name for name, applies in obstacles.items() if applies), None)
