"""A request with `compaction` is answered by a summary, which the client sends in place of the turns."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.anthropic import signature
from tokenbus_frontend.dialects.anthropic.encoder import Display, MessageEncoder, frame
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Json, Progress
from tokenbus_frontend.request import Conversation, Message
from tokenbus_frontend.request.events import Event, Finish, Text, Usage

_INSTRUCTIONS = (
    "Summarise the conversation so far for whoever goes on with it, who will see nothing else. "
    "Keep the goal, the decisions, exact names and values, and what remains to be done."
)


class Compaction(msgspec.Struct):
    type: Literal["summarize"]
    instructions: str | None = None

    def ask(self, conversation: Conversation) -> None:
        """The tools stay in the prompt, so that its prefix is still cached."""
        conversation.messages.append(Message("user", [(self.instructions or "").strip() or _INSTRUCTIONS]))
        conversation.add_generation_prompt, conversation.continue_final_message = True, False
        conversation.overflow = "squeeze"
        if conversation.toolset is not None:
            conversation.toolset.choice, conversation.toolset.named = "none", None


class CompactionEncoder(MessageEncoder):
    """A summary that was cut short must not replace the turns, so its block has no content."""

    def __init__(self, progress: Progress) -> None:
        super().__init__(Display(hides_thinking=False, held_tools=set()), progress)
        self._texts: list[str] = []

    def event(self, event: Event) -> bytes:
        if type(event) is Text:
            self._texts.append(event.text)
        if not isinstance(event, Finish):
            return self._start_message()
        self._finish = event
        block = self._block(event)
        start = frame("content_block_start", index=0, content_block=block | {"content": None})
        delta = {"type": "compaction_delta", "content": block["content"], "encrypted_content": None}
        rest = frame("content_block_delta", index=0, delta=delta) + frame("content_block_stop", index=0)
        return self._start_message() + start + rest

    def whole(self, answer: Answer, usage: Usage) -> Json:
        (choice,) = answer.choices
        self._texts.append(choice.text)
        return self._message([self._block(choice.finish)], usage) | self._stop(choice.finish, usage)

    def _block(self, finish: Finish) -> Json:
        if finish.reason == "length" or not (summary := "".join(self._texts).strip()):
            return {"type": "compaction", "content": None}
        return {"type": "compaction", "content": summary, "signature": signature.PLAIN}

    def _stop(self, finish: Finish, usage: Usage) -> Json:
        if finish.reason == "length":
            return super()._stop(finish, usage)
        return {"stop_reason": "compaction", "stop_sequence": None}
