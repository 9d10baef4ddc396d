"""What a model's choices share in turning tokens into events."""

from dataclasses import replace

from tokenbus_frontend.output.choice import ChoiceOutput
from tokenbus_frontend.output.opening import first_region, prefill_of
from tokenbus_frontend.output.piece import Role
from tokenbus_frontend.output.vocabulary import Vocabulary
from tokenbus_frontend.output.writer import EventWriter
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, GenerationRequest, PromptSource, Toolset
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.catalog import response_template_of
from tokenbus_protocol.formats.reading.regions import Region, ResponseFormat
from tokenbus_protocol.formats.reading.splitter import Splitter
from tokenbus_protocol.job import Job

__all__ = ["ChoiceOutput", "OutputDecoder", "Vocabulary", "active_toolset"]

_UNSPLIT = Region(Role.ANSWER)


def active_toolset(source: PromptSource) -> Toolset | None:
    """The tools that the answer may call."""
    toolset = source.toolset if isinstance(source, Conversation) else None
    return toolset if toolset and toolset.tools and toolset.choice != "none" else None


class OutputDecoder:
    def __init__(self, card: ModelCard) -> None:
        """Raises ValueError, with the reason, if the card's tokenizer or format is unusable."""
        self.vocabulary = vocabulary = Vocabulary(card.tokenizer)
        template = response_template_of(card)
        self.format = ResponseFormat(template)
        self._format_without_calls = ResponseFormat(replace(template, calls=()))
        self._eos_ids = frozenset(card.eos_token_ids)
        special = {token: vocabulary.decode([token]) for token in vocabulary.special_ids}
        self._marker_ids = {token for token, text in special.items() if self.format.mentions(text)}
        self._boundary_ids = {
            token for token in vocabulary.added_ids if self.format.mentions(vocabulary.decode([token]))
        }
        self._call_marker_ids = {
            token for token, text in special.items() if any(call.mentions(text) for call in template.calls)
        }

    def choice(self, index: int, request: GenerationRequest, prompt: Prompt, job: Job) -> ChoiceOutput:
        region, fresh, starts_text = _UNSPLIT, False, False
        toolset = None
        if prompt.is_chat:
            source = request.prompts[index // request.n]
            prefill, toolset = prefill_of(source), active_toolset(source)
            response_format = self.format if toolset else self._format_without_calls
            region, fresh = first_region(response_format, prompt.text or "", prefill)
            # After a marker the splitter drops the space, and counts its token where it belongs.
            starts_text = not (prefill or fresh)
        return ChoiceOutput(
            EventWriter(index, request, self.vocabulary),
            Splitter(region, fresh, {tool.name: tool for tool in toolset.tools} if toolset else None),
            request.sampling,
            prompt,
            job,
            eos_ids=self._eos_ids,
            marker_ids=self._marker_ids if prompt.is_chat else frozenset(),
            call_marker_ids=self._call_marker_ids if toolset else frozenset(),
            parallel=toolset is None or toolset.parallel,
            echoes=request.repeats_prompt,
            drop_first_space=starts_text and self.vocabulary.pads_first_word and region.role is Role.ANSWER,
            boundary_ids=self._boundary_ids,
        )
