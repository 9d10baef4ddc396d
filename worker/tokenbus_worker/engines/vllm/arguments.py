"""Turns the command line into vLLM's engine arguments."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any, NoReturn

from tokenbus_protocol.errors import StartupError
from tokenbus_worker.engines.vllm.grammar_backends import choose_backend_by_request
from tokenbus_worker.engines.vllm.kv_transfer import use_connector
from tokenbus_worker.settings import WorkerSettings

_LARGEST_CPU_CACHE_BYTES = 4 * 2**30
# vLLM's parser has these too, and takes abbreviations. Set there, they would not reach the card.
_ON_THE_CARD = ("model", "served_model_name", "reasoning_parser", "reasoning_parser_plugin")


def engine_arguments(settings: WorkerSettings) -> Any:
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    # A forked child would keep this worker's bus connection open after the worker's death.
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    if settings.log_format == "json" and os.environ.get("VLLM_CONFIGURE_LOGGING") != "0":
        os.environ.setdefault("VLLM_LOGGING_CONFIG_PATH", str(Path(__file__).with_name("json_logs.json")))
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.platforms import current_platform
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    if not current_platform.device_type:
        raise StartupError(
            "This build of vLLM finds no device to run on; without a GPU, install tokenbus[cpu]"
        )
    parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser(add_help=False))
    parser.error = _reject
    parser.set_defaults(
        model=settings.model,
        tokenizer_mode=settings.tokenizer_mode,
        use_tqdm_on_load=settings.log_format != "json",
    )
    given = [argument for argument in settings.engine_args if not _is_default(argument, parser)]
    if current_platform.is_cpu():
        options = _parse_for_cpu(parser, given)
        _share_cpu(options)
    else:
        options = parser.parse_args(given)
    for name in _ON_THE_CARD:
        if getattr(options, name) != parser.get_default(name):
            raise StartupError(f"--{name.replace('_', '-')} is tokenbus's option: write it out in full")
    arguments = AsyncEngineArgs.from_cli_args(options)
    if arguments.structured_outputs_config.reasoning_parser:
        raise StartupError(
            "reasoning_parser in --structured-outputs-config is not supported: give --reasoning-parser"
        )
    if settings.role != "both":
        use_connector(arguments, settings.role)
    return arguments


def engine_config(arguments: Any, *, headless: bool = False) -> Any:
    from vllm.usage.usage_lib import UsageContext

    # Without a context, vLLM batches far fewer sequences and tokens than its own server does.
    vllm_config = arguments.create_engine_config(UsageContext.OPENAI_API_SERVER, headless=headless)
    choose_backend_by_request(vllm_config)
    return vllm_config


def _is_default(argument: str, parser: ArgumentParser) -> bool:
    """`x: false` in a config file becomes --no-x, which the switches that are off anyway do not have."""
    flags, flag = parser._option_string_actions, argument.replace("_", "-")
    plain = flags.get(f"--{flag[5:]}") if flag.startswith("--no-") and flag not in flags else None
    return plain is not None and plain.nargs == 0 and not plain.default


def _reject(message: str) -> NoReturn:
    raise StartupError(f"Neither tokenbus nor vLLM accepts this: {message}")


def _parse_for_cpu(parser: ArgumentParser, arguments: list[str]) -> Namespace:
    """vLLM's own defaults take nearly all of the machine's memory, and compile for minutes."""
    import psutil
    import torch

    share = parser.get_default("gpu_memory_utilization")
    parser.set_defaults(
        dtype="auto" if torch.cpu._is_avx512_bf16_supported() else "float32",
        max_model_len=-1,  # The longest that fits the cache.
        enforce_eager=None,
        gpu_memory_utilization=None,
    )
    options = parser.parse_args(arguments)
    if options.enforce_eager is None:
        compiles = ("-O", "-cc", "--compilation", "--optimization")
        options.enforce_eager = not any(argument.startswith(compiles) for argument in arguments)
    if options.gpu_memory_utilization is None:
        options.gpu_memory_utilization = share
        if options.kv_cache_memory_bytes is None and not os.environ.get("VLLM_CPU_KVCACHE_SPACE"):
            free = psutil.virtual_memory().available
            options.kv_cache_memory_bytes = min(free // 8, _LARGEST_CPU_CACHE_BYTES)
    return options


def _share_cpu(options: Namespace) -> None:
    """Left alone, each engine on a machine pins its threads to the same cores, and spins on them."""
    ranks = options.tensor_parallel_size * options.pipeline_parallel_size * options.data_parallel_size
    if ranks > 1 or "VLLM_CPU_OMP_THREADS_BIND" in os.environ:
        return
    os.environ["VLLM_CPU_OMP_THREADS_BIND"] = "nobind"
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Binding is the only reason for a second child process.
    os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
    if options.kv_transfer_config is None:
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
