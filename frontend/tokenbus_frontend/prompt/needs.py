"""What probing learns about a chat template."""

from typing import Literal

import msgspec


class TemplateNeeds(msgspec.Struct, frozen=True, kw_only=True):
    """Where a template departs from the most common form of messages."""

    knows_developer: bool = False
    # Roles whose content must be a list of parts.
    list_content_roles: frozenset[str] = frozenset()
    arguments_as_text: bool = False
    drops_first_system: bool = False
    takes_later_system: bool = True
    drops_tools: bool = False
    # Mistral's templates insist on nine letters and digits.
    short_call_ids: bool = False
    # Kimi's ids are `functions.NAME:N`, with N counted through the conversation or through one turn.
    named_call_ids: Literal["conversation", "turn"] | None = None
    one_call_a_turn: bool = False
    # Reasoning or content may come before a turn's calls, but not both.
    one_text_before_calls: bool = False
    # As `{"type": "thinking"}` in the content, and not as a key of the message.
    reasoning_as_part: bool = False
    # Roles whose images the template writes itself. The others get the placeholder in their text.
    image_roles: frozenset[str] = frozenset()
    image_placeholder: str = ""
