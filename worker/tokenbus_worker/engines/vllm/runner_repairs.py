"""Changes to vLLM's V1 model runner, made in its own process through a worker extension."""

from typing import Any

from tokenbus_worker.engines.vllm.releases import uses_v2_runner

_EXTENSION = f"{__name__}.WorkerExtension"


def install_repairs(vllm_config: Any) -> None:
    """There is room for one extension, and an operator's has precedence."""
    if not (uses_v2_runner(vllm_config) or vllm_config.parallel_config.worker_extension_cls):
        vllm_config.parallel_config.worker_extension_cls = _EXTENSION


def scores_listed_tokens(vllm_config: Any) -> bool:
    """Whether `logprob_token_ids` works. The samplers of speculative decoding ignore it."""
    is_repaired = vllm_config.parallel_config.worker_extension_cls == _EXTENSION
    return not vllm_config.speculative_config and (is_repaired or uses_v2_runner(vllm_config))


async def apply_repairs(llm: Any, has_own_processors: bool) -> None:
    if llm.vllm_config.parallel_config.worker_extension_cls == _EXTENSION:
        await llm.collective_rpc("tokenbus_repair_runner", args=(has_own_processors,))


class WorkerExtension:
    model_runner: Any

    def tokenbus_repair_runner(self, has_own_processors: bool) -> None:
        runner = self.model_runner
        if not has_own_processors and hasattr(runner, "input_batch"):
            # For any custom processor, each step would wait for the last one's tokens. Ours only counts them.
            runner.input_batch.logitsprocs_need_output_token_ids = False
        if hasattr(getattr(runner, "sampler", None), "gather_specific_token_logprobs"):
            _keep_the_alternatives_of_others(runner)
        if hasattr(runner, "discard_request_mask") and runner.device.type == "cpu":
            _hide_generators_during_prefill(runner)
        if getattr(runner, "lora_config", None) and runner.device.type == "cpu":
            _keep_adapters_from_the_base()
        if runner.speculative_config and runner.device.type == "cpu":
            from vllm.v1.sample import rejection_sampler

            rejection_sampler.expand_batch_to_tokens = _repeat_for_each_draft
        if runner.speculative_config and not runner.use_async_scheduling:
            from tokenbus_worker.engines.vllm.forcing.runner_v1 import force_before_sampling

            force_before_sampling(runner)


def _keep_the_alternatives_of_others(runner: Any) -> None:
    """When one request lists the tokens to score, vLLM gives the rest of its batch padding for theirs."""
    gather = runner.sampler.gather_specific_token_logprobs

    def gather_for_all(logprobs: Any, listed: dict[int, list[int]], sampled: Any) -> Any:
        depth = runner.input_batch.max_num_logprobs
        likeliest = dict(enumerate(logprobs.topk(depth).indices.tolist())) if depth else {}
        return gather(logprobs, likeliest | listed, sampled)

    runner.sampler.gather_specific_token_logprobs = gather_for_all


def _hide_generators_during_prefill(runner: Any) -> None:
    """After each part of a seeded prompt vLLM rewinds its generator, which on a CPU kills the engine."""
    sample_tokens = runner.sample_tokens

    def sample_without_them(*arguments: Any, **named: Any) -> Any:
        generators, is_in_prefill = runner.input_batch.generators, runner.discard_request_mask.np
        hidden = {row: generators.pop(row) for row in list(generators) if is_in_prefill[row]}
        try:
            return sample_tokens(*arguments, **named)
        finally:
            generators.update(hidden)

    runner.sample_tokens = sample_without_them


def _keep_adapters_from_the_base() -> None:
    """A row with no adapter has slot -1, which vLLM's CPU kernels take for the last slot."""
    from vllm.lora.ops.torch_ops import lora_ops
    from vllm.lora.punica_wrapper import punica_cpu

    def masked(expand: Any) -> Any:
        def expand_adapted_rows(
            inputs: Any, weights: Any, output: Any, slots: Any, *rest: Any, **named: Any
        ) -> None:
            expand(inputs.masked_fill((slots < 0).unsqueeze(1), 0), weights, output, slots, *rest, **named)

        return expand_adapted_rows

    for module in (lora_ops, punica_cpu):
        for name in ("bgmv_expand", "bgmv_expand_slice"):
            setattr(module, name, masked(getattr(module, name)))


def _repeat_for_each_draft(
    values: Any, ends: Any, num_tokens: int, replace_from: int = 0, replace_to: int = 0
) -> Any:
    """vLLM's CPU kernel for this writes to a copy, which leaves drafts' temperatures uninitialised."""
    counts = ends.diff(prepend=ends.new_zeros(1))
    return values.masked_fill(values == replace_from, replace_to).repeat_interleave(counts)
