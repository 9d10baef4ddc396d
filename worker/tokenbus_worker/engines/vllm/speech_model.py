"""A model's prompts for speech, from vLLM's `SupportsTranscription`."""

import asyncio
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vllm.config.speech_to_text import SpeechToTextParams
from vllm.exceptions import VLLMValidationError
from vllm.model_executor.model_loader import get_model_cls
from vllm.renderers.inputs.preprocess import parse_model_prompt

from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.speech.decoding import Samples

# Also for models that take minutes at once: that may not fit the context, and would stream nothing meanwhile.
_LONGEST_WINDOW_SECONDS = 30.0
# vLLM marks Whisper's hint with `<|prev|>`, which is no token, and puts it after the transcript's start.
_HINT_MARKER = "<|startofprev|>"
_MOST_NESTED_SPELLINGS = 3


class SpeechModel:
    def __init__(self, llm: Any) -> None:
        self._renderer = llm.renderer
        self._model_config = config = llm.vllm_config.model_config
        self.interface = get_model_cls(config)
        self.tokenizer = llm.renderer.get_tokenizer()
        self.config = self.interface.get_speech_to_text_config(config, "transcribe")
        self.rate = int(self.config.sample_rate)
        self.window_seconds = min(self.config.max_audio_clip_s or math.inf, _LONGEST_WINDOW_SECONDS)
        self.is_encoder_decoder = bool(config.is_encoder_decoder)
        self._hint_marker = self.tokenizer.get_vocab().get(_HINT_MARKER) if self.is_encoder_decoder else None
        self._special_ids = frozenset(self.tokenizer.all_special_ids)
        self.abilities = ("transcribe", "translate") if self._translates() else ("transcribe",)

    def encode(self, text: str) -> list[int]:
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        return [token for token in tokens if token not in self._special_ids]

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def audio_tokens(self, window: Samples) -> int:
        seconds = len(window) / self.rate
        return int(self.interface.get_num_audio_tokens(seconds, self.config, self._model_config) or 0)

    async def prompt(self, window: Samples, task: str, language: str | None, hint: list[int]) -> Any:
        is_marked = self._hint_marker is not None
        text = "" if is_marked else self._plain_text(hint)
        try:
            prompt = await self._render(await asyncio.to_thread(self._raw, window, task, language, text))
        except (ValueError, VLLMValidationError) as error:
            raise Refusal(str(error)) from error
        if hint and is_marked:
            # As Whisper was trained: the end of the hint, in at most half of the context.
            kept = hint[-(self._model_config.max_model_len // 2 - 1) :]
            self.token_ids(prompt)[:0] = [self._hint_marker, *kept]
        return prompt

    async def language_prompt(self, window: Samples) -> Any:
        return await self._render(self.interface.get_language_detection_prompt(_floats(window), self.config))

    def token_ids(self, prompt: Any) -> list[Any]:
        """Those that take room in the context."""
        tokens: list[Any] = prompt.get("decoder_prompt", prompt)["prompt_token_ids"]
        return tokens

    def _plain_text(self, hint: list[int]) -> str:
        """The model encodes the text again, and taking one special token out may have spelled another."""
        text = self.decode(hint)
        for _ in range(_MOST_NESTED_SPELLINGS):
            if len(plainer := self.decode(self.encode(text))) >= len(text):
                return text
            text = plainer
        raise Refusal("The prompt spells special tokens", "prompt")

    async def _render(self, raw: Any) -> Any:
        # The media cache takes a rendered prompt for one that the engine has seen. Not all of these are sent.
        prompts = [parse_model_prompt(self._model_config, raw)]
        return (await self._renderer.render_cmpl_async(prompts, skip_mm_cache=True))[0]

    def _raw(self, window: Samples, task: str, language: str | None, hint: str) -> Any:
        parameters = SpeechToTextParams(
            audio=_floats(window),
            stt_config=self.config,
            model_config=self._model_config,
            language=language,
            task_type=task,
            request_prompt=hint,
            to_language="en" if task == "translate" else None,
        )
        return self.interface.get_generation_prompt(parameters)

    def _translates(self) -> bool:
        """vLLM does not say. A model that cannot either refuses the task or ignores it."""
        silence = np.zeros(self.rate, np.int16)
        try:
            prompts = {repr(self._raw(silence, task, "de", "")) for task in ("transcribe", "translate")}
        except Exception:
            return False
        return len(prompts) == 2


def _floats(window: Samples) -> NDArray[np.float32]:
    return window.astype(np.float32) / np.float32(2**15)
