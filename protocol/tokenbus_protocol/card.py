"""The model card: all that a frontend needs to serve a model, with no access to its files."""

import hashlib
from typing import Any

import msgspec


class VectorSizes(msgspec.Struct, frozen=True):
    """The lengths that a model's embeddings can have."""

    full: int
    # Whether the start of a vector is an embedding too, and at which lengths. None listed means at any.
    is_matryoshka: bool = False
    listed: tuple[int, ...] = ()


class PairFormat(msgspec.Struct, frozen=True):
    """The special tokens that join two texts into one input."""

    opening: list[int]
    between: list[int]
    closing: list[int]
    # If the model tells the texts apart by token type: how many of `between` still have the first's.
    second_type_at: int | None = None


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    names: list[str]
    # A digest of weights, quantization and vocabulary. A request may move between equal lineages.
    lineage: str
    max_model_len: int
    # The model's, which may be larger than the tokenizer's.
    vocab_size: int
    # In the `tokenizers` JSON format.
    tokenizer: str
    # Every id that ends an answer, unless the request says `ignore_eos`.
    eos_token_ids: list[int]
    # What chat templates see as `bos_token`, `eos_token` and so on.
    special_tokens: dict[str, str] = {}
    # By name: "default", and for some models "tool_use". Empty if the model only completes text.
    chat_templates: dict[str, str] = {}
    # The operator's variables for the chat template. A request's own come first.
    default_template_kwargs: dict[str, Any] = {}
    # How the template gets a message's content: "string", "openai" (a list of parts), or "auto" to probe.
    content_format: str = "auto"
    # The operator's rules for tools: all count as strict; none are shown when none may be called.
    strict_tools: bool = False
    hide_unused_tools: bool = False
    # Formats that the operator named.
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None
    # In Hugging Face's `response_template` format: the operator's two files, and the model's own.
    # A worker puts its choice into the first two, as far as the first release can read it.
    reasoning_template: dict[str, Any] | None = None
    tool_call_template: dict[str, Any] | None = None
    response_template: dict[str, Any] | None = None
    # The whole description of the format that the worker chose. Without it, the frontend chooses.
    response_format: dict[str, Any] | None = None
    # From generation_config.json, in OpenAI's spelling.
    generation_defaults: dict[str, float | int] = {}
    max_logprobs: int = 20
    # Most images in one prompt, and what stands for one if the chat template does not say.
    max_images: int = 0
    image_placeholder: str = ""
    # For the ability to embed.
    vector_sizes: VectorSizes | None = None
    # Also for that: what the model wants before a text, by the text's purpose, such as "query".
    text_prefixes: dict[str, str] = {}
    # For the ability to classify: the name of each class.
    labels: list[str] = []
    # For the ability to rerank.
    pair_format: PairFormat | None = None
    # A frontend uses a feature only if it is listed, since an older worker would ignore its fields.
    abilities: list[str] = msgspec.field(default_factory=lambda: ["generate"])
    # Likewise for fields of a job: those of `JOB_OPTIONS` that the engine heeds.
    job_options: list[str] = []


def encode_card(card: ModelCard) -> bytes:
    return msgspec.msgpack.encode(card, order="deterministic")


def decode_card(encoded: bytes) -> ModelCard:
    return msgspec.msgpack.decode(encoded, type=ModelCard)


def card_digest(encoded: bytes) -> str:
    return hashlib.sha256(encoded).hexdigest()[:32]
