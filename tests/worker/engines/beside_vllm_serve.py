"""Prints, for each line, where our engine's configuration differs from that of `vllm serve`.

A script, because importing vLLM changes the environment.
"""

import dataclasses
import json
import shlex
import sys

from tokenbus.command_line import parse_command_line
from tokenbus_worker.engines.vllm.arguments import engine_arguments, engine_config
from tokenbus_worker.engines.vllm.kv_events import KvEvents
from tokenbus_worker.engines.vllm.ranks import follower_config
from tokenbus_worker.engines.vllm.tasks.choice import task_for
from tokenbus_worker.holdings import Holdings


def our_config(line):
    settings = parse_command_line(["up", *shlex.split(line)], {}).worker_settings()
    if settings.headless:
        return follower_config(settings)
    config = engine_config(engine_arguments(settings))
    task_for(settings, config)
    events = KvEvents(Holdings())
    events.configure(config)
    events.stop()
    return config


def serve_parser():
    from vllm.entrypoints.cli.serve import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    return make_arg_parser(FlexibleArgumentParser())


def their_config(line):
    from vllm import AsyncEngineArgs
    from vllm.usage.usage_lib import UsageContext

    options = serve_parser().parse_args(shlex.split(line))
    options.model = options.model_tag or options.model
    return AsyncEngineArgs.from_cli_args(options).create_engine_config(UsageContext.OPENAI_API_SERVER)


def flattened(value, path=""):
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return {path: repr(value)}
    names = [field.name for field in dataclasses.fields(value)]
    parts = [flattened(getattr(value, name, None), f"{path}.{name}".lstrip(".")) for name in names]
    return {key: text for part in parts for key, text in part.items()}


def differences(one, other):
    one, other = flattened(one), flattened(other)
    return {key: [one.get(key), other.get(key)] for key in one | other if one.get(key) != other.get(key)}


def server_flags():
    """Those that `vllm serve` has and its engine has not."""
    from vllm import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    engine = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())
    return sorted(serve_parser()._option_string_actions.keys() - engine._option_string_actions.keys())


if __name__ == "__main__":
    leader, follower, *lines = sys.argv[1:]
    report = {
        "lines": [differences(our_config(line), their_config(line)) for line in lines],
        "follower": differences(our_config(leader), our_config(follower)),
        "server_flags": server_flags(),
    }
    print(json.dumps(report))
