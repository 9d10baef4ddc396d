"""One job's windows of audio, each as a request to vLLM."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import RequestOutputKind, SamplingParams

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.speech.decoding import Samples
from tokenbus_worker.engines.vllm.queueing import add_request
from tokenbus_worker.engines.vllm.releases import cleaned_transcript
from tokenbus_worker.engines.vllm.sampling import sampling_fields
from tokenbus_worker.engines.vllm.speech_model import SpeechModel

# Twice what fast speech takes in the costliest script. It ends a loop long before a large context would.
_MOST_TOKENS_PER_SECOND = 80
_PENALTY_FOR_REPEATS = 1.0


class VllmRecognizer:
    def __init__(
        self, llm: Any, model: SpeechModel, card: ModelCard, job: Job, on_queued: Callable[[], None]
    ) -> None:
        self.rate = model.rate
        self.window_seconds = model.window_seconds
        self._llm = llm
        self._model = model
        self._card = card
        self._job = job
        self._on_queued = on_queued
        # By way of tokens, so that a hint cannot spell a special one.
        self._hint = model.encode(f" {job.hint.strip()}") if job.hint.strip() else []
        self._text_tokens: int | None = None
        try:
            self.language: str | None = model.interface.validate_language(job.language)
        except (ValueError, VLLMValidationError) as error:
            raise Refusal(str(error), "language") from error
        self.lacks_language = self.language is None and model.interface.supports_explicit_language_detection

    async def warm_up(self) -> None:
        await self.recognize(np.zeros(self.rate, np.int16))

    async def prompt_tokens(self, window: Samples) -> int:
        if not self._model.is_encoder_decoder:
            return len(self._model.token_ids(await self._prompt(window)))
        # An encoder's audio is no part of the prompt, which is therefore the same for every window.
        if self._text_tokens is None:
            self._text_tokens = len(self._model.token_ids(await self._prompt(window)))
        return self._text_tokens + self._model.audio_tokens(window)

    async def detect_language(self, window: Samples) -> int:
        model = self._model
        allowed = model.interface.get_language_token_ids(model.tokenizer)
        prompt = await model.language_prompt(window)
        completion = await self._complete(prompt, max_tokens=1, temperature=0, allowed_token_ids=allowed)
        return int(completion.token_ids[0])

    def set_language(self, token: int) -> None:
        self.language = self._model.interface.parse_language_detection_output([token], self._model.tokenizer)

    async def recognize(self, window: Samples, *, penalize_repeats: bool = False) -> list[int] | None:
        model, prompt = self._model, await self._prompt(window)
        fields = sampling_fields(self._job, len(model.token_ids(prompt)), self._card)
        plausible = (len(window) // self.rate + 1) * _MOST_TOKENS_PER_SECOND
        fields["max_tokens"] = min(fields["max_tokens"], plausible)
        if penalize_repeats:
            fields |= {"temperature": 0, "frequency_penalty": _PENALTY_FOR_REPEATS}
        completion = await self._complete(prompt, **fields)
        if completion.finish_reason == "length":
            return None
        tokens = [token for token in completion.token_ids if token not in self._card.eos_token_ids]
        # Some models wrap what they heard in a format of their own.
        text = model.decode(tokens)
        cleaned = cleaned_transcript(model.interface, text, self._llm.model_config)
        return tokens if cleaned.strip() == text.strip() else model.encode(cleaned)

    def join(self, first: list[int], second: list[int]) -> list[int]:
        model = self._model
        is_unspaced = self._job.task == "transcribe" and self.language in model.interface.no_space_languages
        texts = [model.decode(tokens).strip() for tokens in (first, second)]
        return model.encode(("" if is_unspaced else " ").join(filter(None, texts)))

    async def _prompt(self, window: Samples) -> Any:
        # Until the language is detected, another stands in to count the tokens.
        language = self.language or ("en" if self.lacks_language else None)
        prompt = await self._model.prompt(window, self._job.task, language, self._hint)
        if (length := len(self._model.token_ids(prompt))) >= self._card.max_model_len:
            raise Refusal(
                f"The prompt is too long: with the audio, its {length} tokens leave no room for a transcript "
                f"within this model's maximum context length of {self._card.max_model_len}",
                "prompt",
            )
        if self._job.cache_salt:
            prompt.get("decoder_prompt", prompt)["cache_salt"] = self._job.cache_salt
        return prompt

    async def _complete(self, prompt: Any, **fields: Any) -> Any:
        parameters = SamplingParams(**fields, detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY)
        request_id = uuid.uuid4().hex
        try:
            outputs = await add_request(self._llm, request_id, prompt, parameters)
            self._on_queued()
            completion = (await outputs.get()).outputs[0]
        except BaseException:
            if not self._llm.errored:
                await self._llm.abort(request_id)
            raise
        if completion.finish_reason not in ("stop", "length"):
            raise RuntimeError(f"vLLM ended the request with {completion.finish_reason!r}")
        return completion
