"""The loads, grouped by the processes that they need. Stacks take turns within each round."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace

from bench.cost.agent import CONTEXT_TOKENS, Agent, copy_with_tools
from bench.cost.measure import Figures, Load, measure_load, measure_pause
from bench.cost.neighbours import measure_noise
from bench.cost.prompts import Prompts
from bench.cost.stacks import ELSEWHERE, FAST_MODEL, Launcher, Stack
from tests.support.tool_model import TEMPLATE

STEP_MS = 15
_PROMPT_TOKENS = _OUTPUT_TOKENS = 128
_STOPS = ["\n\nUser:", "</answer>", "###", "the end"]
_LONG_CONTEXT = ("--max-model-len", CONTEXT_TOKENS)

# By load, then by stack: each round's figures.
Rounds = dict[str, dict[str, list[Figures]]]


@dataclass
class Session:
    prompts: Prompts
    wanted: set[str]
    rounds: int
    results: Rounds = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))

    def streams(self, count: int, tokens: int = _OUTPUT_TOKENS, **fields: object) -> Load:
        return [[self.prompts.ask(_PROMPT_TOKENS, tokens, **fields)] for _ in range(count)]

    def requests(self, clients: int, each: int, prompt_tokens: int) -> Load:
        return [[self.prompts.ask(prompt_tokens, 1) for _ in range(each)] for _ in range(clients)]

    async def warm_up(self, stacks: list[Stack], make_load: Callable[[], Load]) -> None:
        for stack in stacks:
            stack.wait_ready()
        for stack in stacks:
            await measure_load(stack, make_load(), per_token=False)

    async def play(self, plan: dict[str, tuple[list[Stack], Callable[[], Load]]], per_token: bool) -> None:
        for turn in range(self.rounds):
            for name, (stacks, make_load) in plan.items():
                # One long answer takes longer than all rounds of a short one.
                if name not in self.wanted or (name == "output-x10" and turn):
                    continue
                load = make_load()
                for stack in _in_turn(stacks, turn):
                    self.note(name, stack, await measure_load(stack, load, per_token))

    def note(self, name: str, stack: Stack, figures: Figures) -> None:
        self.results[name][stack.name].append(figures)
        first, value = next(iter(figures.items()))
        print(f"  {name}, {stack.name}: {first} {value:.1f}", flush=True)


def _in_turn(stacks: list[Stack], turn: int) -> list[Stack]:
    return [stacks[(place + turn) % len(stacks)] for place in range(len(stacks))]


async def _streaming(session: Session, launcher: Launcher) -> None:
    wanted, streams = session.wanted, session.streams
    ours = launcher.tokenbus(STEP_MS)
    compared = ours + launcher.others(STEP_MS)
    many = launcher.tokenbus(STEP_MS, workers=20) if wanted & {"workers-x10", "fleet-x10"} else []
    thinking = launcher.tokenbus(STEP_MS, "--reasoning-parser", "qwen3") if "reasoning" in wanted else []
    await session.warm_up(compared + many + thinking, lambda: streams(64, 32))
    plan: dict[str, tuple[list[Stack], Callable[[], Load]]] = {
        "streams-64": (compared, lambda: streams(64)),
        "logprobs": (ours, lambda: streams(64, logprobs=True, top_logprobs=5)),
        "reasoning": (thinking, lambda: [[session.prompts.reasoning(_OUTPUT_TOKENS)] for _ in range(64)]),
        "stops": (ours, lambda: streams(64, stop=_STOPS)),
        "workers-x10": (many, lambda: streams(64)),
        "output-x10": (ours, lambda: streams(64, 10 * _OUTPUT_TOKENS)),
        "streams-512": (compared, lambda: streams(512)),
        "streams-x10": (ours, lambda: streams(640)),
        "fleet-x10": (many, lambda: streams(640)),
    }
    await session.play(plan, per_token=True)


async def _requests(session: Session, launcher: Launcher) -> None:
    requests, conversation = session.requests, session.prompts.conversation
    compared = launcher.tokenbus(0) + launcher.others(0)
    await session.warm_up(compared, lambda: requests(16, 20, _PROMPT_TOKENS) + requests(4, 5, 6000))
    plan: dict[str, tuple[list[Stack], Callable[[], Load]]] = {
        "short": (compared, lambda: requests(16, 100, _PROMPT_TOKENS)),
        "lone": (compared, lambda: requests(1, 1000, _PROMPT_TOKENS)),
        "long": (compared, lambda: requests(16, 10, 6000)),
        "conversation": (compared, lambda: [conversation(1000, 250, 25) for _ in range(16)]),
    }
    await session.play(plan, per_token=False)


async def _agent(session: Session, launcher: Launcher) -> None:
    folder = copy_with_tools(launcher.model_folder, launcher.cluster.folder / "model")
    launcher, agent = replace(launcher, model_folder=folder), Agent(session.prompts)
    # vLLM refuses tools without a parser. Dynamo's mocker cannot name one.
    parser = ("--tool-call-parser", "hermes")
    stacks = launcher.tokenbus(0, *parser) + launcher.others(0, *parser)
    await session.warm_up(stacks, lambda: [agent.session(3)])
    for turn in range(session.rounds):
        load = [agent.session(22) for _ in range(8)]
        for stack in _in_turn(stacks, turn):
            # A real history arrives a turn at a time, so meeting 90 KB of it at once is not counted.
            await measure_load(stack, [asks[:2] for asks in load], per_token=False)
            session.note(
                "agent", stack, await measure_load(stack, [asks[2:] for asks in load], per_token=False)
            )


async def _pause(session: Session, launcher: Launcher) -> None:
    """The long prompts go to workers in another process, so that a gap is not the simulator's."""
    stacks, ask = launcher.tokenbus(1), session.prompts.ask
    for stack in stacks:
        launcher.add_workers(stack, 2, FAST_MODEL, "--sim-step-ms", 0, *_LONG_CONTEXT)
    for stack in stacks:
        stack.wait_ready(FAST_MODEL)
    await session.warm_up(stacks, lambda: session.streams(4, 8))
    for turn in range(session.rounds):
        long_asks = [ask(100_000, 1, model=FAST_MODEL) for _ in range(5)]
        for stack in _in_turn(stacks, turn):
            session.note("pause", stack, await measure_pause(stack, ask(_PROMPT_TOKENS, 2000), long_asks))


async def _noise(session: Session, launcher: Launcher) -> None:
    """Both keys share 64 slots. The noisy one has a GPU's 1,024 more, for its largest replies."""
    with_tools = launcher.cluster.folder / "tools.jinja"
    with_tools.write_text(TEMPLATE)
    options = (*_LONG_CONTEXT, "--chat-template", with_tools)
    [stack] = launcher.tokenbus(STEP_MS, "--max-num-seqs", 32, *options)
    launcher.add_workers(stack, 1, FAST_MODEL, "--sim-step-ms", STEP_MS, *options, prefix=ELSEWHERE)
    stack.wait_ready(FAST_MODEL)
    await session.warm_up([stack], lambda: session.streams(4, 8))
    session.note("noise", stack, await measure_noise(launcher.cluster, stack, session.prompts))


_STREAMING = ("streams-64", "streams-512", "logprobs", "reasoning", "stops")
_SCALING = ("streams-x10", "output-x10", "workers-x10", "fleet-x10")
SCENES: dict[tuple[str, ...], Callable[[Session, Launcher], Coroutine[None, None, None]]] = {
    _STREAMING + _SCALING: _streaming,
    ("short", "long", "conversation", "lone"): _requests,
    ("agent",): _agent,
    ("pause",): _pause,
    ("noise",): _noise,
}


def median(rounds: list[Figures], figure: str) -> float:
    return statistics.median(each[figure] for each in rounds)
