"""Converts Mistral's and Kimi's tokenizers to the one kind that frontends run, and checks the result."""

import ast
import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import AddedToken, processors

from tokenbus_worker.model_files.folder import read_json
from tokenbus_worker.model_files.renderers import shipped_template

# The two kinds split text with different regex engines, so these try what patterns tell apart.
_SAMPLES = (
    "Hello, world! I'm sure THEY'LL say it's camelCase, HTTPServer or snake_case.",
    "1 12 123 1234 1234567 3.14159 -0.5e10 ٣٤٥٦ ½ Ⅷ",
    "  two\tspaces  \n\n\n\r\n   def f(x):\n        return x/2 # ok?!\n/path\u00a0\u3000 ",
    "你好，世界。中文English混合text漢字かなカナ 한국어 々〇",
    "Ünïcödé e\u0301 ǅ Привет, МИР! مرحبا नमस्ते สวัสดี 🦩👩‍👩‍👧 \x00\x7f\ufffd",
    '{"name": "get_weather", "arguments": {"days": [1, 20, 300]}}',
)
_SAMPLED_TOKENS = 2000


class LoadedTokenizer(NamedTuple):
    # A `tokenizers.Tokenizer`.
    backend: Any
    special_tokens: dict[str, str]
    # One template, or several by name.
    chat_template: Any
    response_template: dict[str, Any] | None = None
    # The format that the tokenizer's file itself prescribes.
    native_template: str | None = None
    # Whether the model is given token type ids.
    has_token_types: bool = False


def convert_tekken(path: Path) -> LoadedTokenizer:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    from transformers.integrations.mistral import MistralConverter

    original = Tekkenizer.from_file(path)
    converted = MistralConverter(str(path)).converted()
    _check(converted, lambda text: original.encode(text, bos=False, eos=False), path.name)
    converted.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", original.bos_id)]
    )
    effort = original.model_settings_builder and original.model_settings_builder.reasoning_effort
    template = shipped_template(
        "mistral",
        version=int(original.version.value.removeprefix("v")),
        can_think=converted.token_to_id("[THINK]") is not None,
        efforts=effort.values if effort else [],
        usual_effort=(effort and effort.default) or "",
    )
    special_tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    return LoadedTokenizer(converted, special_tokens, _template_in(path.parent), native_template=template)


def convert_tiktoken(path: Path, trust_remote_code: bool) -> LoadedTokenizer:
    import tiktoken
    from transformers.convert_slow_tokenizer import TikTokenConverter
    from transformers.dynamic_module_utils import get_class_from_dynamic_module

    folder = path.parent
    config = read_json(folder / "tokenizer_config.json")
    class_name = tokenizer_code(folder)
    pattern = _pattern_in(folder / f"{class_name.partition('.')[0]}.py")
    # tiktoken's own reader keeps a copy by path, and would miss a change to the file.
    rows = map(bytes.split, filter(None, path.read_bytes().splitlines()))
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    converter = TikTokenConverter(pattern=pattern)
    converter.load_tiktoken_bpe = lambda _: ranks
    converted = converter.converted()
    added = {int(id): token for id, token in config.get("added_tokens_decoder", {}).items()}
    # Ids are given in turn, so those that the model leaves unnamed need a name.
    ids = range(len(ranks), max(added, default=0) + 1)
    tokens = [added.get(id, {"content": f"<|reserved_token_{id}|>"}) for id in ids]
    converted.add_tokens(
        [AddedToken(each["content"], special=each.get("special", True), normalized=False) for each in tokens]
    )
    named = {token["content"]: id for id, token in added.items()}
    if trust_remote_code:
        own = get_class_from_dynamic_module(class_name, str(folder)).from_pretrained(str(folder))
        _check(converted, own.encode, class_name, "a".join(named))
    else:
        encoding = tiktoken.Encoding(path.name, pat_str=pattern, mergeable_ranks=ranks, special_tokens=named)
        _check(
            converted, lambda text: encoding.encode(text, allowed_special="all"), path.name, "a".join(named)
        )
    # A token is given as its text, or as an object that holds it.
    roles = {name: each for name, each in config.items() if name.endswith("_token")}
    texts = {name: each["content"] if isinstance(each, dict) else each for name, each in roles.items()}
    special_tokens = {name: text for name, text in texts.items() if isinstance(text, str)}
    return LoadedTokenizer(converted, special_tokens, _template_in(folder), config.get("response_template"))


def _template_in(folder: Path) -> Any:
    if (file := folder / "chat_template.jinja").exists():
        return file.read_text(encoding="utf-8")
    return read_json(folder / "tokenizer_config.json").get("chat_template")


def tokenizer_code(folder: Path) -> str:
    """`module.Class` of a tokenizer that comes as code with the model, or nothing."""
    classes = read_json(folder / "tokenizer_config.json").get("auto_map") or {}
    names = classes.get("AutoTokenizer", []) if isinstance(classes, dict) else classes
    return str(next(filter(None, names), ""))


def _pattern_in(code: Path) -> str:
    """A tiktoken file lacks the pattern that splits text. The model's code has it, and need not be run."""
    for node in ast.walk(ast.parse(code.read_bytes())):
        match node:
            case ast.Assign([ast.Name("pat_str")], ast.Constant(str(pattern))):
                return pattern
            case ast.Assign(
                [ast.Name("pat_str")], ast.Call(ast.Attribute(ast.Constant(str(bar)), "join"), [branches])
            ):
                return bar.join(ast.literal_eval(branches))
    raise ValueError(f"{code.name} does not spell out `pat_str`, the pattern that splits text")


def _check(converted: Any, encode: Callable[[str], list[int]], original: str, *more_samples: str) -> None:
    size = converted.get_vocab_size()
    vocabulary = converted.decode(list(range(0, size, size // _SAMPLED_TOKENS + 1)))
    for text in (*_SAMPLES, *more_samples, vocabulary):
        ids = encode(text)
        is_same = converted.encode(text, add_special_tokens=False).ids == ids
        if not is_same or converted.decode(ids, skip_special_tokens=False) != text:
            raise ValueError(f"once converted, it differs from {original} on the text {text[:80]!r}")
