"""A worker's options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tokenbus_protocol.process.options import option, secret
from tokenbus_protocol.process.settings import ProcessSettings

Ability = Literal["generate", "images", "embed", "classify", "rerank", "transcribe", "translate"]


@dataclass(frozen=True, kw_only=True)
class WorkerSettings(ProcessSettings):
    # No default: the command line requires it.
    model: str = option("", "Hugging Face name or local folder of the model", metavar="MODEL")
    served_model_name: tuple[str, ...] = option(
        (), "names to serve it under (default: MODEL)", metavar="NAME"
    )
    engine: Literal["vllm", "sim"] = option("vllm", "vLLM, or the simulator, which loads no weights")
    chat_template: Path | None = option(None, "Jinja file that replaces the model's chat template")
    chat_template_content_format: Literal["auto", "string", "openai"] = option(
        "auto", "whether the chat template gets a message's content as a string or as parts"
    )
    default_chat_template_kwargs: dict[str, Any] | None = option(
        None, "variables for the chat template, which a request may override"
    )
    tokenizer_mode: str = option("auto", "kind of tokenizer, by vLLM's name for it", metavar="NAME")
    hf_token: str = secret("token for the Hugging Face hub (default: HF_TOKEN, or the saved login)")
    reasoning_parser: str | None = option(None, "reasoning format (default: detected)", metavar="NAME|FILE")
    tool_call_parser: str | None = option(None, "tool-call format (default: detected)", metavar="NAME|FILE")
    tool_strict_level: Literal["auto", "function", "parameter"] = option(
        "auto", "other than auto, every tool counts as strict"
    )
    exclude_tools_when_tool_choice_none: bool = option(
        False, "keep tools that may not be called from the prompt"
    )
    lora_modules: tuple[str, ...] = option(
        (), "LoRA adapters to serve, with --enable-lora", metavar="NAME=PATH"
    )
    role: Literal["both", "prefill", "decode"] = option(
        "both", "whether it only reads prompts for decoders, or goes on from those that read them"
    )
    headless: bool = option(False, "add this machine's devices to another worker's engine")
    drain_seconds: float = option(20.0, "time to finish requests after SIGTERM", metavar="S", minimum=0)
    # Far above any step on a GPU, and above a kernel's first compilation: a false alarm costs a model load.
    stall_seconds: float = option(
        60.0,
        "exit if the engine holds requests but takes no step for this long; 0 is never",
        metavar="S",
        minimum=0,
    )
    max_audio_seconds: float = option(3600.0, "longest audio to transcribe", metavar="S", minimum=1)
    max_images: int = option(32, "most images in one prompt", minimum=1)
    max_image_pixels: int = option(100_000_000, "most pixels in one prompt's images together", minimum=1)
    sim_step_ms: float = option(15.0, "simulator: length of a step; 0 is unpaced", metavar="MS", minimum=0)
    sim_tokens_per_step: int = option(1, "simulator: tokens per request and step", minimum=1)
    sim_prefill_us: float = option(0.0, "simulator: time per uncached prompt token", metavar="US", minimum=0)
    sim_cache_tokens: int = option(1_000_000, "simulator: size of the prefix cache", minimum=0)
    sim_vary: bool = option(False, "simulator: sampled output differs between attempts, as on a GPU")
    sim_abilities: tuple[Ability, ...] = option((), "simulator: what it can do (default: generate)")
    sim_faults: bool = option(False, "simulator: ((crash)) in a prompt kills it, and ((hang)) stalls it")
    # Not an option: every argument that tokenbus does not know, for the engine to parse.
    engine_args: tuple[str, ...] = ()
