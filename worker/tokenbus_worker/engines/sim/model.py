"""Describes a model from its configuration files alone."""

from pathlib import Path

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import JOB_OPTIONS
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.sim.arguments import SimArguments
from tokenbus_worker.engines.sim.embedding import labels, vector_sizes
from tokenbus_worker.model_files.folder import read_json
from tokenbus_worker.model_files.generation import eos_token_ids, sampling_defaults
from tokenbus_worker.model_files.sentence_config import read_sentence_config

_CONTEXT_KEYS = ("max_seq_length", "max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_DEFAULT_CONTEXT = 8192


def describe_model(folder: Path, arguments: SimArguments, tokenizer_size: int) -> LoadedModel:
    config = read_json(folder / "config.json")
    config |= config.get("text_config") or {}
    config |= read_sentence_config(folder) | arguments.hf_overrides
    source = arguments.generation_config
    generation_file = (folder if source in ("auto", "vllm") else Path(source)) / "generation_config.json"
    if source not in ("auto", "vllm") and not generation_file.exists():
        raise StartupError(f"--generation-config: there is no {generation_file}")
    generation = read_json(generation_file)
    context = next((config[key] for key in _CONTEXT_KEYS if config.get(key)), _DEFAULT_CONTEXT)
    return LoadedModel(
        identity="sim",
        max_model_len=arguments.max_model_len or context,
        vocab_size=max(config.get("vocab_size") or 0, tokenizer_size),
        max_logprobs=20,
        job_options=JOB_OPTIONS,
        vector_sizes=vector_sizes(config),
        labels=labels(config),
        eos_token_ids=eos_token_ids(generation or config),
        generation_defaults=sampling_defaults(
            ({} if source == "vllm" else generation) | arguments.override_generation_config
        ),
    )
