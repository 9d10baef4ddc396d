"""The fields that chat and generate share."""

import re
from collections.abc import Mapping

import msgspec

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.ollama.options import API_DEFAULTS, SPELLING, parse_options
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation, GenerationRequest, Message, PromptSource
from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.job import Grammar

UNSUPPORTED: Unsupported = {"_debug_render_only": (False,)}
_ZERO_DURATION = re.compile(r"[+-]?0[0.]*(?:[nuµm]?s|m|h)?")


class SharedFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    stream: bool | None = None
    options: Json | None = None
    format: str | Json | None = None
    think: bool | str | None = None
    logprobs: bool | int | None = None
    top_logprobs: ranges.Alternatives | None = None
    keep_alive: float | str | None = None

    @property
    def ranks_tokens(self) -> bool:
        """Whether logprobs are asked for in the integer form."""
        return type(self.logprobs) is int

    @property
    def unloads(self) -> bool:
        return _ZERO_DURATION.fullmatch(str(self.keep_alive)) is not None

    def conversation(self, messages: list[Message]) -> Conversation:
        if isinstance(self.think, bool):
            return Conversation(messages, thinking=self.think)
        if self.think:
            return Conversation(messages, thinking=self.think != "none", reasoning_effort=self.think)
        return Conversation(messages)

    def request(self, prompt: PromptSource, spelling: Mapping[str, str]) -> GenerationRequest:
        return GenerationRequest(
            id=new_id("ollama-"),
            model=self.model,
            prompts=[prompt],
            sampling=parse_options(self.options or {}),
            stream=self.stream is not False,
            api_defaults=API_DEFAULTS,
            grammar=self._grammar(),
            logprobs=self._alternatives(),
            spelling={
                **SPELLING,
                "grammar": "format",
                "thinking": "think",
                "reasoning_effort": "think",
                "logprobs": "logprobs" if self.ranks_tokens else "top_logprobs",
                **spelling,
            },
        )

    def _grammar(self) -> Grammar | None:
        if isinstance(self.format, dict):
            return Grammar("json_schema", msgspec.json.encode(self.format).decode())
        if self.format == "json":
            return Grammar("json_object")
        if self.format:
            raise invalid("format", f'must be "json" or a JSON schema, got {self.format[:50]!r}')
        return None

    def _alternatives(self) -> int | None:
        if self.logprobs is True:
            return self.top_logprobs or 0
        if self.top_logprobs:
            raise invalid("top_logprobs", "needs `logprobs` to be true")
        return None if self.logprobs is False else self.logprobs
