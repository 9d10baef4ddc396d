"""What a sentence-transformers model says of its inputs, beside its tokenizer's own files."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers

from tokenbus_worker.model_files.folder import read_json


def read_sentence_config(folder: Path) -> dict[str, Any]:
    """Usually sentence_bert_config.json. Old models name their architecture instead."""
    return next((read_json(path) for path in sorted(folder.glob("sentence_*_config.json"))), {})


def read_text_prefixes(folder: Path) -> dict[str, str]:
    prompts = read_json(folder / "config_sentence_transformers.json").get("prompts")
    named = prompts.items() if isinstance(prompts, dict) else ()
    return {name: prefix for name, prefix in named if isinstance(prefix, str) and prefix}


def apply_lower_casing(folder: Path, tokenizer: Tokenizer) -> None:
    """As part of the tokenizer, so that frontends need not know of it and /tokenize agrees."""
    if read_sentence_config(folder).get("do_lower_case"):
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
