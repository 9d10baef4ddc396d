"""Reads a model's tokenizer and chat templates as vLLM sees them."""

import asyncio
import hashlib
import logging
import os
import sys
from pathlib import Path
from typing import Any

import msgspec

from tokenbus_protocol.card import PairFormat
from tokenbus_protocol.errors import StartupError
from tokenbus_worker.model_files.chat_template import templates_by_name
from tokenbus_worker.model_files.conversion import (
    LoadedTokenizer,
    convert_tekken,
    convert_tiktoken,
    tokenizer_code,
)
from tokenbus_worker.model_files.folder import read_json
from tokenbus_worker.model_files.pair_format import read_pair_format
from tokenbus_worker.model_files.renderers import DEEPSEEK_MODES, resolve_mode, shipped_template
from tokenbus_worker.model_files.sentence_config import apply_lower_casing, read_text_prefixes

logger = logging.getLogger(__name__)


class TokenizerFiles(msgspec.Struct, frozen=True, kw_only=True):
    serialized: str
    vocabulary_digest: str
    eos_token_ids: list[int]
    special_tokens: dict[str, str]
    chat_templates: dict[str, str]
    response_template: dict[str, Any] | None
    pair_format: PairFormat | None = None
    text_prefixes: dict[str, str] = {}


def read_tokenizer(folder: Path, trust_remote_code: bool = False, mode: str = "auto") -> TokenizerFiles:
    """`mode` is vLLM's `--tokenizer-mode`."""
    mode = resolve_mode(folder, mode)
    try:
        loaded = _load(folder, trust_remote_code, mode)
    except StartupError:
        raise
    except ModuleNotFoundError as error:
        raise StartupError(f"The tokenizer in {folder} needs the package {error.name}") from error
    except Exception as error:  # The tokenizers library raises plain Exception.
        raise StartupError(f"Cannot load a tokenizer from {folder}: {error}") from error
    backend, special_tokens = loaded.backend, loaded.special_tokens
    backend.no_truncation()
    backend.no_padding()
    apply_lower_casing(folder, backend)
    vocabulary = msgspec.msgpack.encode(backend.get_vocab(), order="deterministic")
    eos_id = backend.token_to_id(special_tokens["eos_token"]) if "eos_token" in special_tokens else None
    return TokenizerFiles(
        serialized=backend.to_str(),
        vocabulary_digest=hashlib.sha256(vocabulary).hexdigest(),
        eos_token_ids=[] if eos_id is None else [eos_id],
        special_tokens=special_tokens,
        chat_templates=templates_by_name(_template(folder, mode, loaded)),
        response_template=loaded.response_template,
        pair_format=read_pair_format(backend, has_token_types=loaded.has_token_types),
        text_prefixes=read_text_prefixes(folder),
    )


def _load(folder: Path, trust_remote_code: bool, mode: str) -> LoadedTokenizer:
    is_fast = (folder / "tokenizer.json").exists()
    if (folder / "tekken.json").exists() and (mode == "mistral" or not is_fast):
        return convert_tekken(folder / "tekken.json")
    if (folder / "tiktoken.model").exists() and not is_fast and tokenizer_code(folder):
        return convert_tiktoken(folder / "tiktoken.model", trust_remote_code)
    from transformers import AutoTokenizer, TokenizersBackend

    if mode in DEEPSEEK_MODES:
        # As in vLLM. The class that these models name would rebuild the tokenizer as Llama's.
        tokenizer = TokenizersBackend.from_pretrained(str(folder))
    else:
        # Beside vLLM, transformers would prefer a Mistral model's tekken.json, which frontends cannot run.
        tokenizer = AutoTokenizer.from_pretrained(
            str(folder), trust_remote_code=trust_remote_code, mistral_format=False
        )
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise StartupError(
            f"{folder} has no fast tokenizer (tokenizer.json), nor a tekken.json or tiktoken.model to make "
            f"one from; transformers loaded {type(tokenizer).__name__}"
        )
    # Given only a config.json, transformers makes up an empty tokenizer.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no vocabulary (tokenizer.json)")
    return LoadedTokenizer(
        backend,
        {name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
        tokenizer.chat_template,
        getattr(tokenizer, "response_template", None),
        has_token_types="token_type_ids" in tokenizer.model_input_names,
    )


def _template(folder: Path, mode: str, loaded: LoadedTokenizer) -> Any:
    if mode in DEEPSEEK_MODES:
        return shipped_template(mode)
    if mode == "mistral" and loaded.native_template:
        return loaded.native_template
    if mode != "hf":
        logger.warning("Chats use the model's own template, and may differ from vLLM's in mode %r.", mode)
    return _processor_template(folder) or loaded.chat_template or loaded.native_template


def _processor_template(folder: Path) -> Any:
    """A multimodal model's own template. The tokenizer finds it only in chat_template.jinja."""
    if (folder / "chat_template.jinja").exists():
        return None
    files = (read_json(folder / name) for name in ("chat_template.json", "processor_config.json"))
    return next((file["chat_template"] for file in files if file.get("chat_template")), None)


async def read_tokenizer_without_torch(folder: Path, mode: str = "auto") -> TokenizerFiles:
    """transformers imports torch wherever it is installed, which takes seconds and hundreds of megabytes.

    Hiding torch cannot be undone, so it is done in a child process.
    """
    if "transformers" in sys.modules:
        return await asyncio.to_thread(read_tokenizer, folder, mode=mode)
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, str(folder), mode),
        stdout=asyncio.subprocess.PIPE,
        env={"TRANSFORMERS_VERBOSITY": "error", **os.environ},
    )
    try:
        output, _ = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
    if child.returncode:
        raise StartupError(f"Reading the tokenizer in {folder} ended with status {child.returncode}")
    result: TokenizerFiles | str = msgspec.msgpack.decode(output, type=TokenizerFiles | str)
    if isinstance(result, str):
        raise StartupError(result)
    return result


def _answer_parent() -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    folder, mode, *_ = (*sys.argv[1:], "auto")
    try:
        pipe.write(msgspec.msgpack.encode(read_tokenizer(Path(folder), mode=mode)))
    except StartupError as error:
        pipe.write(msgspec.msgpack.encode(str(error)))
    pipe.flush()


if __name__ == "__main__":
    _answer_parent()
