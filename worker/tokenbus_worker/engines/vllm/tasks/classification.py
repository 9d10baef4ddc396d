"""Models that classify a text. One with a single class may also rerank, by scoring a pair of texts."""

import logging
from dataclasses import replace
from typing import Any

import msgspec

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.vllm.releases import compressed_token_types
from tokenbus_worker.engines.vllm.tasks.pooling import Pooling, usable_context

logger = logging.getLogger(__name__)

# What turns the same weights into other scores, so that one list must not mix them.
_POOLER_OPTIONS = ("seq_pooling_type", "use_activation", "logit_mean", "logit_sigma")
_HEAD_OPTIONS = (
    "problem_type",
    "sentence_transformers",
    "sbert_ce_default_activation_function",
    "classifier_from_token",
)


class Classification(Pooling):
    name = "classify"

    def describe(self, llm: Any, model: LoadedModel) -> LoadedModel:
        config = llm.vllm_config.model_config
        head = config.hf_config
        scoring = [getattr(config.pooler_config, name) for name in _POOLER_OPTIONS]
        scoring += [getattr(head, name, None) for name in _HEAD_OPTIONS]
        return replace(
            model,
            identity=f"{model.identity} classify {scoring}",
            max_model_len=usable_context(head, model.max_model_len),
            abilities=("classify", "rerank"),
            generation_defaults={},
            labels=tuple(str(head.id2label.get(index, f"LABEL_{index}")) for index in range(head.num_labels)),
        )

    def options(self, job: Job) -> dict[str, Any]:
        if job.second_text_at is None:
            return {}
        types = compressed_token_types(len(job.prompt_token_ids()), job.second_text_at)
        return {"extra_kwargs": {"compressed_token_type_ids": types}}

    async def warm_up(self, llm: Any, card: ModelCard) -> ModelCard:
        await super().warm_up(llm, card)
        if reason := self._why_no_reranker(llm.vllm_config.model_config, card):
            logger.warning("The model serves /classify, but not /rerank or /score: %s.", reason)
            return msgspec.structs.replace(card, abilities=["classify"], pair_format=None)
        if card.pair_format and card.pair_format.second_type_at is not None:
            await self.try_out(llm, Job(prompt=[[0, 1]], max_tokens=0, second_text_at=1))
        return card

    def _why_no_reranker(self, config: Any, card: ModelCard) -> str | None:
        """Any classifier scores two texts, but in vain unless they are joined as in its training."""
        if len(card.labels) != 1:
            return f"it has {len(card.labels)} labels, and a reranker has one"
        if self.settings.chat_template:
            return "--chat-template gives it a score template, and those are not supported"
        if card.pair_format is None or not card.pair_format.between or "sep_token" not in card.special_tokens:
            return "its tokenizer has no separator for two texts, so it needs a score template"
        is_language_model = getattr(config.hf_config, "classifier_from_token", None)
        if is_language_model or config.is_multimodal_model or not config.use_sep_token:
            return "it needs a score template, and those are not supported"
        return None
