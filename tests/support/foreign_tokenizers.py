"""Small models with Mistral's, Kimi's and DeepSeek's kinds of files, and no weights."""

import base64
import json
from functools import cache
from importlib.resources import files

from tokenizers import AddedToken, Tokenizer

from tests.support.tokenizers import small_tokenizer

WORDS = 3000
MISTRAL_MARKERS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] "
    "[TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] "
    "[/SYSTEM_PROMPT] [TOOL_CONTENT] [ARGS] [CALL_ID]"
)
# By id. As in Kimi's, some ids have no name, and some tokens are not special.
TIKTOKEN_MARKERS = {WORDS: "[BOS]", WORDS + 1: "[EOS]", WORDS + 4: "<|turn|>", WORDS + 7: "<think>"}
# With the Han class and the set intersection that Kimi's pattern has.
TIKTOKEN_PATTERN = [r"[\p{Han}]+", r" ?[\p{L}\p{M}&&[^\p{Han}]]{1,3}", r"\p{N}{1,3}", r"\s+(?!\S)", r"[\s\S]"]
TIKTOKEN_CODE = """
import base64, json, pathlib, tiktoken

class Own:
    pat_str = "|".join({pattern!r})

    @classmethod
    def from_pretrained(cls, folder):
        folder, self = pathlib.Path(folder), cls()
        (folder / "ran").touch()
        rows = map(str.split, (folder / "tiktoken.model").read_text().splitlines())
        added = json.loads((folder / "tokenizer_config.json").read_text())["added_tokens_decoder"]
        self.model = tiktoken.Encoding(
            "own",
            pat_str=cls.pat_str,
            mergeable_ranks={{base64.b64decode(token): int(rank) for token, rank in rows}},
            special_tokens={{token["content"]: int(id) for id, token in added.items()}},
        )
        return self

    def encode(self, text):
        return self.model.encode({text}, allowed_special="all")
"""


def write_json(folder, name, content):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps(content))
    return folder


@cache
def _tekken():
    """Mistral Nemo's real file, cut down to its commonest tokens."""
    whole = json.loads((files("mistral_common") / "data/tekken_240718.json").read_bytes())
    return whole["config"], whole["vocab"][:WORDS]


def write_mistral(folder, version=13):
    config, vocabulary = _tekken()
    markers = MISTRAL_MARKERS.split() + ["[THINK]", "[/THINK]"] * (version >= 13)
    markers += ["[MODEL_SETTINGS]", "[/MODEL_SETTINGS]"] * (version >= 15)
    sizes = {"num_vocab_tokens": WORDS, "default_vocab_size": WORDS + 40, "default_num_special_tokens": 40}
    tekken = {"config": config | sizes | {"version": f"v{version}"}, "vocab": vocabulary}
    if version > 3:
        tekken["special_tokens"] = [
            {"rank": rank, "token_str": text, "is_control": True} for rank, text in enumerate(markers)
        ]
    if version >= 15:
        effort = {"type": "enum", "accepts_none": True, "default": "none", "values": ["none", "high"]}
        tekken["model_settings_builder"] = {"reasoning_effort": effort}
    write_json(folder, "params.json", {})
    return write_json(folder, "tekken.json", tekken)


def write_tiktoken(folder, text="text"):
    """`text` is what the model's code makes of a text before it encodes it."""
    added = {id: {"content": each, "special": each != "<think>"} for id, each in TIKTOKEN_MARKERS.items()}
    config = {
        "auto_map": {"AutoTokenizer": ["own_code.Own", None]},
        "added_tokens_decoder": added,
        "bos_token": {"content": "[BOS]"},
        "eos_token": "[EOS]",
    }
    write_json(folder, "tokenizer_config.json", config)
    rows = (f"{token['token_bytes']} {token['rank']}\n" for token in _tekken()[1])
    (folder / "tiktoken.model").write_text("".join(rows))
    (folder / "own_code.py").write_text(TIKTOKEN_CODE.format(pattern=TIKTOKEN_PATTERN, text=text))
    (folder / "chat_template.jinja").write_text("{% for m in messages %}<|turn|>{{ m.content }}{% endfor %}")
    return folder


def tiktoken_ranks():
    return {base64.b64decode(token["token_bytes"]): token["rank"] for token in _tekken()[1]}


def write_deepseek(folder, architecture):
    bos, eos = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
    write_json(folder, "config.json", {"architectures": [architecture]})
    config = {"tokenizer_class": "LlamaTokenizerFast", "bos_token": bos, "eos_token": eos}
    tokenizer = Tokenizer.from_str(small_tokenizer(markers="added").to_str())
    tokenizer.add_special_tokens([bos, eos, "｜DSML｜"])
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in ("<｜User｜>", "<｜Assistant｜>")])
    tokenizer.save(str(write_json(folder, "tokenizer_config.json", config) / "tokenizer.json"))
    return folder
