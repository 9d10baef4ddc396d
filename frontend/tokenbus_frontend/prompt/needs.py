"""What probing learns about a chat template."""

from typing import Literal

import msgspec
from msgspec.structs import replace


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
    # Otherwise only its place tells which call a result answers.
    shows_result_ids: bool = False
    # Histories that it refuses, or of which it silently loses a part. See `repair`.
    refuses_cut_arguments: bool = False
    refuses_unanswered_calls: bool = False
    refuses_stray_results: bool = False
    refuses_repeated_roles: bool = False
    refuses_user_after_result: bool = False
    # Other than by a user's turn.
    refuses_other_openings: bool = False
    refuses_empty_turns: bool = False
    drops_calls: bool = False
    drops_results: bool = False

    @property
    def minds_order(self) -> bool:
        return (
            self.refuses_repeated_roles
            or self.refuses_user_after_result
            or self.refuses_other_openings
            or self.refuses_empty_turns
        )

    def last_resorts(self) -> list["TemplateNeeds"]:
        """For a history that it refuses although the probes passed: every repair, then tool use in words."""
        refusals = {name: True for name in self.__struct_fields__ if name.startswith("refuses_")}
        strict = replace(self, takes_later_system=False, shows_result_ids=False, **refusals)
        return [strict, replace(strict, drops_calls=True, drops_results=True)]
