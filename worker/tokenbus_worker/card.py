"""Builds the model card, in the same way for every engine."""

import hashlib
import logging
from dataclasses import dataclass

from tokenbus_protocol.card import ModelCard, VectorSizes
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.formats.catalog import Choice, choose_format
from tokenbus_protocol.formats.report import describe_calls, describe_reasoning, with_format
from tokenbus_protocol.formats.template import detected_names
from tokenbus_worker.model_files.chat_template import read_chat_templates
from tokenbus_worker.model_files.response_format import read_response_format
from tokenbus_worker.model_files.template_path import find_template
from tokenbus_worker.model_files.tokenizer import TokenizerFiles
from tokenbus_worker.settings import WorkerSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LoadedModel:
    """What only the engine knows of the model."""

    # Equal for two engines that compute the same thing: the weights and their quantization.
    identity: str
    max_model_len: int
    vocab_size: int
    max_logprobs: int
    eos_token_ids: list[int]
    generation_defaults: dict[str, float | int]
    vector_sizes: VectorSizes | None = None
    labels: tuple[str, ...] = ()
    abilities: tuple[str, ...] = ("generate",)
    job_options: tuple[str, ...] = ()
    max_images: int = 0
    image_placeholder: str = ""


def operator_templates(settings: WorkerSettings) -> dict[str, str]:
    """Read before the model loads, so that a bad file costs no wait. Formats are only checked."""
    read_response_format(settings.reasoning_parser, "reasoning")
    read_response_format(settings.tool_call_parser, "tool-call")
    return read_chat_templates(find_template(settings.chat_template)) if settings.chat_template else {}


def build_card(
    settings: WorkerSettings, templates: dict[str, str], tokenizer: TokenizerFiles, model: LoadedModel
) -> ModelCard:
    return card_and_format(settings, templates, tokenizer, model)[0]


def card_and_format(
    settings: WorkerSettings, templates: dict[str, str], tokenizer: TokenizerFiles, model: LoadedModel
) -> tuple[ModelCard, Choice]:
    if model.generation_defaults:
        logger.info(
            "Sampling defaults in force: %s. --generation-config vllm turns off the model's own.",
            model.generation_defaults,
        )
    chat_templates = templates or tokenizer.chat_templates
    if not chat_templates and "generate" in model.abilities:
        logger.warning("The model has no chat template, so it serves completions only; see --chat-template.")
    reasoning_template = read_response_format(settings.reasoning_parser, "reasoning")
    tool_call_template = read_response_format(settings.tool_call_parser, "tool-call")
    card = ModelCard(
        names=list(dict.fromkeys(settings.served_model_name or [settings.model])),
        lineage=hashlib.sha256(f"{model.identity} {tokenizer.vocabulary_digest}".encode()).hexdigest()[:32],
        max_model_len=model.max_model_len,
        vocab_size=model.vocab_size,
        tokenizer=tokenizer.serialized,
        eos_token_ids=list(dict.fromkeys([*tokenizer.eos_token_ids, *model.eos_token_ids])),
        special_tokens=tokenizer.special_tokens,
        chat_templates=chat_templates,
        default_template_kwargs=settings.default_chat_template_kwargs or {},
        content_format=settings.chat_template_content_format,
        strict_tools=settings.tool_strict_level != "auto",
        hide_unused_tools=settings.exclude_tools_when_tool_choice_none,
        reasoning_parser=None if reasoning_template else settings.reasoning_parser,
        tool_call_parser=None if tool_call_template else settings.tool_call_parser,
        reasoning_template=reasoning_template,
        tool_call_template=tool_call_template,
        response_template=tokenizer.response_template,
        generation_defaults=model.generation_defaults,
        max_logprobs=model.max_logprobs,
        max_images=model.max_images,
        image_placeholder=model.image_placeholder,
        vector_sizes=model.vector_sizes,
        text_prefixes=tokenizer.text_prefixes if "embed" in model.abilities else {},
        labels=list(model.labels),
        pair_format=tokenizer.pair_format if "rerank" in model.abilities else None,
        abilities=list(model.abilities),
        job_options=list(model.job_options),
    )
    choice = _chosen_format(card)
    return with_format(card, choice), choice


def _chosen_format(card: ModelCard) -> Choice:
    try:
        choice = choose_format(card)
    except ValueError as error:
        raise StartupError(f"{error}. Give --reasoning-parser and --tool-call-parser") from None
    for purpose, name in (("reasoning", card.reasoning_parser), ("tool-call", card.tool_call_parser)):
        if name in detected_names(purpose):
            logger.info("--%s-parser %s is not in the catalogue, so the format is detected.", purpose, name)
    if card.chat_templates:
        logger.info("Reasoning: %s. Tool calls: %s.", describe_reasoning(choice), describe_calls(choice))
    return choice
