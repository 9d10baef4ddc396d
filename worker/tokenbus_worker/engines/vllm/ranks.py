"""The ranks that one machine adds to an engine whose leader is on another."""

from collections.abc import Callable
from typing import Any

from tokenbus_protocol.errors import StartupError
from tokenbus_worker.engines.vllm.arguments import engine_arguments, engine_config
from tokenbus_worker.engines.vllm.tasks.choice import task_for
from tokenbus_worker.settings import WorkerSettings


def follower_config(settings: WorkerSettings) -> Any:
    vllm_config = engine_config(engine_arguments(settings), headless=True)
    # A task adds to the configuration what it needs in every rank, such as the forcing of tokens.
    task_for(settings, vllm_config)
    parallel = vllm_config.parallel_config
    if parallel.data_parallel_size_local < 1 or (parallel.nnodes == 1 and parallel.data_parallel_size == 1):
        raise StartupError(
            "--headless adds ranks to another machine's engine: give --nnodes and --node-rank, "
            "or --data-parallel-size with --data-parallel-size-local and --data-parallel-start-rank"
        )
    return vllm_config


def start_ranks(vllm_config: Any) -> Callable[[], None]:
    """Returns a function that waits until one of them ends."""
    from vllm.utils.network_utils import get_tcp_uri
    from vllm.v1.engine.utils import CoreEngineProcManager
    from vllm.v1.executor import Executor
    from vllm.v1.executor.multiproc_executor import MultiprocExecutor

    parallel = vllm_config.parallel_config
    if parallel.node_rank_within_dp > 0:
        executor = MultiprocExecutor(vllm_config, monitor_workers=False)
        return lambda: executor.start_worker_monitor(inline=True)
    leader = get_tcp_uri(parallel.data_parallel_master_ip, parallel.data_parallel_rpc_port)
    count, first = parallel.data_parallel_size_local, parallel.data_parallel_rank
    # The last is for statistics, by which the leader's watchdog sees steps. Releases differ in its name.
    cores = CoreEngineProcManager(
        count, first, 0, vllm_config, False, leader, Executor.get_class(vllm_config), True
    )
    return lambda: cores.monitor_engine_liveness()
