"""Reads a model's tokenizer and chat templates as transformers sees them."""

import asyncio
import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import msgspec

from tokenbus_protocol.errors import StartupError
from tokenbus_worker.model_files.folder import read_json
from tokenbus_worker.model_files.sentence_config import apply_lower_casing


class TokenizerFiles(msgspec.Struct, frozen=True, kw_only=True):
    serialized: str
    vocabulary_digest: str
    eos_token_ids: list[int]
    special_tokens: dict[str, str]
    chat_templates: dict[str, str]
    response_template: dict[str, Any] | None


def read_tokenizer(folder: Path, trust_remote_code: bool = False, mode: str = "auto") -> TokenizerFiles:
    from transformers import AutoTokenizer

    # Beside vLLM, transformers would prefer a Mistral model's tekken.json, which frontends cannot run.
    choice = {"mistral_format": False} if mode == "hf" or (folder / "tokenizer.json").exists() else {}
    try:
        tokenizer = AutoTokenizer.from_pretrained(str(folder), trust_remote_code=trust_remote_code, **choice)
    except Exception as error:  # The tokenizers library raises plain Exception.
        raise StartupError(f"Cannot load a tokenizer from {folder}: {error}") from error
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise StartupError(
            f"{folder} has no fast tokenizer (tokenizer.json), and frontends can run no other kind; "
            f"transformers loaded {type(tokenizer).__name__}"
        )
    # Given only a config.json, transformers makes up an empty tokenizer.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise StartupError(f"Cannot load a tokenizer from {folder}: it has no vocabulary (tokenizer.json)")
    backend.no_truncation()
    backend.no_padding()
    apply_lower_casing(folder, backend)
    vocabulary = msgspec.msgpack.encode(backend.get_vocab(), order="deterministic")
    special_tokens = tokenizer.special_tokens_map
    return TokenizerFiles(
        serialized=backend.to_str(),
        vocabulary_digest=hashlib.sha256(vocabulary).hexdigest(),
        eos_token_ids=[] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id],
        special_tokens={name: text for name, text in special_tokens.items() if isinstance(text, str)},
        chat_templates=_by_name(_processor_template(folder) or tokenizer.chat_template),
        response_template=getattr(tokenizer, "response_template", None),
    )


def _processor_template(folder: Path) -> Any:
    """A multimodal model's own template. The tokenizer finds it only in chat_template.jinja."""
    if (folder / "chat_template.jinja").exists():
        return None
    files = (read_json(folder / name) for name in ("chat_template.json", "processor_config.json"))
    return next((file["chat_template"] for file in files if file.get("chat_template")), None)


def _by_name(templates: Any) -> dict[str, str]:
    if isinstance(templates, list):
        return {entry["name"]: entry["template"] for entry in templates}
    if isinstance(templates, dict):
        return templates
    return {"default": templates} if templates else {}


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
    try:
        pipe.write(msgspec.msgpack.encode(read_tokenizer(Path(sys.argv[1]), mode=sys.argv[2])))
    except StartupError as error:
        pipe.write(msgspec.msgpack.encode(str(error)))
    pipe.flush()


if __name__ == "__main__":
    _answer_parent()
