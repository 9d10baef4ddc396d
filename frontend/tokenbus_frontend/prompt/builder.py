"""From a request's prompt source to token ids."""

import contextlib
import sys

from jinja2 import TemplateError
from msgspec.structs import replace

from tokenbus_frontend.prompt.guard import Guard, strings_in, unsigned
from tokenbus_frontend.prompt.images import Placeholder
from tokenbus_frontend.prompt.limit import Limit
from tokenbus_frontend.prompt.messages import normalise
from tokenbus_frontend.prompt.probe import probe_images, probe_needs, render_samples
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.prompt.repair.media import readable
from tokenbus_frontend.prompt.shared_ids import shared
from tokenbus_frontend.prompt.template import ChatTemplate, TemplateMessage
from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.prompt.variables import TemplateTool, over_defaults, template_tools, thinking_variables
from tokenbus_frontend.request import Conversation, PromptSource
from tokenbus_frontend.request.abilities import require
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported
from tokenbus_frontend.request.meter import Scratch, spend
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Media

# Of the copies of a message that are made for a template, without its text.
_MESSAGE_BYTES = 512
_NOT_UNICODE = "holds a lone surrogate, which is not valid Unicode"
_TOOLS_DROPPED = (
    "cannot be used: this model's chat template drops them, so the model would never see them. "
    "Leave them out, or start its worker with a --chat-template that shows them"
)


class _ChatFormat:
    """A template with what was learned about it."""

    def __init__(self, source: str, card: ModelCard, tokenizer: Tokenizer, guard: Guard | None) -> None:
        self._card = card
        self._guard = guard
        sign = guard.sign if guard else None
        self._template = ChatTemplate(source, card.special_tokens, sign, card.default_template_kwargs)
        self._needs = probe_needs(self._template, card.content_format)
        samples = render_samples(self._template, self._needs)
        self._usually_composed = guard.composed_spellings(samples) if guard else set()
        self.placeholder = Placeholder(self._learn_images(tokenizer), tokenizer)
        self._most_images = card.max_images if self.placeholder.text else 0

    def _learn_images(self, tokenizer: Tokenizer) -> str:
        """The template knows best what stands for an image: one class of an engine serves many families."""
        if "images" not in self._card.abilities:
            return ""
        suggested = self._card.image_placeholder
        roles, spellings = probe_images(self._template, self._needs, tokenizer.special_spellings)
        if suggested and not roles:
            roles, spellings = probe_images(self._template, self._needs, [suggested])
        if self._card.content_format == "string":
            roles = frozenset()
        text = "".join(spellings) or suggested
        signed = self._guard.sign(text) if self._guard else text
        self._needs = replace(self._needs, image_roles=roles, image_placeholder=signed)
        return text

    def _check_images(self, images: list[Media]) -> None:
        require("images", self._card, images[0].field or "messages")
        if not self.placeholder.text:
            problem = "cannot be used: this model's chat template has no place for images"
            raise unsupported(images[0].field, f"{problem}. Start its worker with a --chat-template that has")
        if len(images) > (most := self._card.max_images):
            problem = f"is one image too many: the prompt has {len(images)}, and this model takes {most}"
            raise invalid(images[most].field, f"{problem} (--max-images)", code="too_many_images")

    def render(
        self,
        conversation: Conversation,
        tools: list[TemplateTool] | None,
        images: list[Media],
        repairs: set[str],
    ) -> str:
        """`images` collects the conversation's, and `repairs` those that it needed."""
        toolset = conversation.toolset
        if (
            tools
            and self._needs.drops_tools
            and toolset
            and toolset.choice != "none"
            and not toolset.is_from_history
        ):
            raise unsupported("tools", _TOOLS_DROPPED)
        if defaults := self._card.default_template_kwargs:
            conversation = over_defaults(conversation, defaults)
        spend(_MESSAGE_BYTES * len(conversation.messages))
        history = readable(conversation.messages, self._most_images, repairs)
        continues = conversation.continue_final_message
        messages = normalise(history, self._needs, images, repairs, continues)
        if images:
            self._check_images(images)
        try:
            return self._rendered(messages, conversation, tools)
        except ApiError:
            for needs in self._needs.last_resorts():
                images.clear()
                refused, messages = messages, normalise(history, needs, images, repairs, continues)
                if messages != refused:
                    with contextlib.suppress(ApiError):
                        return self._rendered(messages, conversation, tools)
            raise

    def _rendered(
        self, messages: list[TemplateMessage], conversation: Conversation, tools: list[TemplateTool] | None
    ) -> str:
        rendered = self._template.render(
            messages,
            add_generation_prompt=conversation.add_generation_prompt,
            continue_final_message=conversation.continue_final_message,
            tools=tools,
            thinking=thinking_variables(conversation),
            template_kwargs=conversation.template_kwargs,
        )
        if self._guard is None:
            return rendered
        client_data = (messages, tools, conversation.reasoning_effort, conversation.template_kwargs)
        return self._guard.settle_composed(rendered, self._usually_composed, client_data)


class PromptBuilder:
    """Threads may share it."""

    def __init__(self, card: ModelCard, *, trust_special_tokens: bool = False) -> None:
        self._vocab_size = card.vocab_size
        self._hides_unused_tools = card.hide_unused_tools
        self._tokenizer = Tokenizer(card.tokenizer)
        self._guard = None if trust_special_tokens else Guard(self._tokenizer)
        self._formats: dict[str, _ChatFormat] = {}
        self._why_no_chat = "has no default chat template" if card.chat_templates else "has no chat template"
        for name in card.chat_templates.keys() & {"default", "tool_use"}:
            try:
                self._formats[name] = _ChatFormat(
                    card.chat_templates[name], card, self._tokenizer, self._guard
                )
            except (TemplateError, SyntaxError) as error:
                self._why_no_chat = f"has a chat template that does not compile ({unsigned(str(error))})"

    @property
    def ids_around_text(self) -> tuple[list[int], list[int]]:
        """The special tokens that open and close a raw text."""
        return self._tokenizer.opening_ids, self._tokenizer.closing_ids

    @property
    def takes_conversations(self) -> bool:
        return "default" in self._formats

    def build(
        self,
        source: PromptSource,
        *,
        add_special_tokens: bool | None = None,
        cache_salt: str | None = None,
        limit: Limit | None = None,
    ) -> Prompt:
        with Scratch():
            if isinstance(source, Conversation):
                return self._from_conversation(source, bool(add_special_tokens), cache_salt, limit)
            if isinstance(source, str):
                return self._from_text(source, add_special_tokens is not False, limit)
            return self._from_token_ids(source)

    def kept(self, prompt: Prompt, *, is_one_of_many: bool) -> Prompt:
        """Charged to its request, which holds it until the end."""
        # Sharing ids takes as long as encoding them, so a lone prompt goes without.
        if is_one_of_many:
            prompt.token_ids = shared(prompt.token_ids)
        own_ids = 0 if is_one_of_many else len(prompt.token_ids) - prompt.reused_ids
        size = 8 * len(prompt.token_ids) + 32 * own_ids
        # Any other text is the request's own.
        spend(size + sys.getsizeof(prompt.text) * prompt.is_chat)
        return prompt

    def spellings_of(self, words: list[str]) -> list[list[int]]:
        """Each word's tokens, at the start of a text and after a space."""
        texts = (space + word.lstrip() for word in words for space in ("", " "))
        spellings = dict.fromkeys(tuple(shared(self._tokenizer.encode(text))) for text in texts)
        spend(16 * sum(map(len, spellings)))
        return [list(ids) for ids in spellings if ids]

    def _from_conversation(
        self,
        conversation: Conversation,
        add_special_tokens: bool,
        cache_salt: str | None,
        limit: Limit | None,
    ) -> Prompt:
        toolset = conversation.toolset
        is_hidden = toolset is None or (self._hides_unused_tools and toolset.choice == "none")
        tools = None if is_hidden else template_tools(toolset)
        chat_format = self._format(tools)
        images: list[Media] = []
        repairs: set[str] = set()
        rendered = chat_format.render(conversation, tools, images, repairs) if conversation.messages else ""
        text = unsigned(rendered)
        if not _is_unicode(text):
            raise invalid(_field_with_surrogate(conversation), _NOT_UNICODE)
        tokenizer = self._tokenizer
        part = limit.needed(rendered, "messages", tokenizer, may_cut=not images) if limit else rendered
        plain = text if part is rendered else unsigned(part)
        reused: list[int] = []
        token_ids = (
            self._guard.encode(part, plain, cache_salt, reused) if self._guard else tokenizer.encode(plain)
        )
        if add_special_tokens and token_ids:
            opening = tokenizer.opening_ids
            template_opened = token_ids[: len(opening)] == opening
            token_ids = ([] if template_opened else opening) + token_ids + tokenizer.closing_ids
        segments = chat_format.placeholder.segments(token_ids, text, images) if images else None
        return Prompt(token_ids, text, True, segments, frozenset(repairs), reused_ids=sum(reused))

    def _format(self, tools: list[TemplateTool] | None) -> _ChatFormat:
        chat_format = self._formats.get("tool_use" if tools and "tool_use" in self._formats else "default")
        if chat_format is None:
            raise invalid(
                "messages",
                f"cannot be used: this model {self._why_no_chat}. "
                "Use completions, or start its worker with --chat-template",
            )
        return chat_format

    def _from_text(self, text: str, add_special_tokens: bool, limit: Limit | None) -> Prompt:
        if not _is_unicode(text):
            raise invalid("prompt", _NOT_UNICODE)
        tokenizer = self._tokenizer
        token_ids = tokenizer.encode(limit.needed(text, "prompt", tokenizer) if limit else text)
        if add_special_tokens and text and (tokenizer.opening_ids or tokenizer.closing_ids):
            token_ids = tokenizer.opening_ids + token_ids + tokenizer.closing_ids
        return Prompt(token_ids, text, False)

    def _from_token_ids(self, token_ids: list[int]) -> Prompt:
        for extreme in (min(token_ids, default=0), max(token_ids, default=0)):
            if not 0 <= extreme < self._vocab_size:
                problem = f"holds token id {extreme}, outside the vocabulary (0 to {self._vocab_size - 1})"
                raise invalid("prompt", problem)
        return Prompt(token_ids, None, False)


def _field_with_surrogate(conversation: Conversation) -> str:
    fields = {
        "chat_template_kwargs": conversation.template_kwargs,
        "tools": template_tools(conversation.toolset),
    }
    faulty = (field for field, data in fields.items() if not all(map(_is_unicode, strings_in(data))))
    return next(faulty, "messages")


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False
