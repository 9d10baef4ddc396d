"""One request's place in its conversation: what it takes from the store, and what it leaves there."""

import logging

import msgspec

from tokenbus_frontend.dialects.responses.fields import ResponseFields
from tokenbus_frontend.dialects.responses.item_ids import response_of
from tokenbus_frontend.dialects.responses.items import output_text
from tokenbus_frontend.dialects.responses.messages import to_messages
from tokenbus_frontend.dialects.responses.tools import Tools
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import current_claim
from tokenbus_frontend.store.responses import History, ResponseStore

logger = logging.getLogger(__name__)


class Exchange:
    def __init__(self, fields: ResponseFields, items: list[Json]) -> None:
        self.fields = fields
        self.tools = Tools(fields.tools or [])
        self.conversation = Conversation(
            to_messages(fields.instructions, items),
            template_kwargs=fields.chat_template_kwargs or {},
            thinking=None if fields.effort is None else fields.effort != "none",
            reasoning_effort=fields.effort,
            overflow="drop_turns" if fields.truncation == "auto" else "refuse",
        )
        # The items of `previous_response_id`, if a WebSocket has them in place of the store.
        self.remembered: list[Json] | None = None
        self._items = items
        self._history = History()
        self._owner = ""
        # Set while the response is to be stored, or has been.
        self._store: ResponseStore | None = None
        # Otherwise `tool_choice` may name a tool that an item yet to be recalled brings.
        if not fields.previous_response_id and all(item["type"] != "item_reference" for item in items):
            self._offer_tools()

    @property
    def is_stored(self) -> bool:
        return self._store is not None

    @property
    def items(self) -> list[Json]:
        """The input, and after `recall` the earlier turns before it."""
        return self._history.items + self._items

    async def recall(self, store: ResponseStore, owner: str) -> None:
        """Put earlier turns and referenced items into the conversation."""
        references = [at for at, item in enumerate(self._items) if item["type"] == "item_reference"]
        if references:
            await self._follow(references, store, owner)
        if (previous := self.fields.previous_response_id) and self.remembered is None:
            try:
                self._history = await store.history(owner, previous)
            except ApiError as error:
                raise _blaming("previous_response_id", error, "previous_response_not_found") from None
        if references or previous:
            earlier = self.remembered or self._history.items
            items = earlier + self._items
            self.conversation.messages = to_messages(self.fields.instructions, items, len(earlier))
        if self.remembered:
            self._items = self.remembered + self._items
        if references or previous:
            self._offer_tools()

    def _offer_tools(self) -> None:
        self.tools.add_from(self.items)
        choice, parallel = self.fields.tool_choice or "auto", self.fields.parallel_tool_calls is not False
        toolset = self.conversation.toolset = self.tools.toolset(choice, parallel)
        if toolset is not None:
            toolset.is_from_history = not self.tools.offered and toolset.choice != "required"

    async def reserve(self, store: ResponseStore, owner: str) -> None:
        """Decide whether the response will be stored, while a refusal can still have its own status."""
        wanted = self.fields.store
        if wanted is False or (wanted is None and not await store.stream.is_available()):
            return
        try:
            await store.stream.require()
            if (previous := self.fields.previous_response_id) and self.remembered is None:
                await store.mark_continued(owner, previous)
        except ApiError as error:
            raise _blaming("store", error) from None
        self._store, self._owner = store, owner

    async def save(self, response: Json) -> None:
        """A client that did not ask for storage gets its answer anyway, with `store` false."""
        if self._store is None:
            return
        output = [without_logprobs(item) for item in response["output"]]
        try:
            if not self._history.turns:
                await self._share_resent_turns(self._store, response["id"])
            await self._store.save(self._owner, response, self._items, output, self._history)
        except ApiError as error:
            self._store = None
            logger.warning("Response %s was not stored: %s", response["id"], error.message)
            if self.fields.store:
                raise

    async def _share_resent_turns(self, store: ResponseStore, response_id: str) -> None:
        """Agents send their whole history each time. Storing all of it again would take quadratic space."""
        sources = (response_of(item["id"]) for item in reversed(self._items))
        latest = next((source for source in sources if source not in (None, response_id)), None)
        if latest is None:
            return
        try:
            history = await store.history(self._owner, latest)
        except ApiError as error:
            if error.code == "store_unavailable":
                raise
            return
        stored = history.items
        if len(stored) > len(self._items):
            return
        for old, resent in zip(stored, self._items, strict=False):
            came_without_id = response_of(resent["id"]) == response_id
            if old != (resent | {"id": old["id"]} if came_without_id else resent):
                return
        await store.mark_continued(self._owner, latest)
        self._history, self._items = history, self._items[len(stored) :]

    async def _follow(self, references: list[int], store: ResponseStore, owner: str) -> None:
        async def items_of(response_id: str, at: int) -> list[Json]:
            try:
                turn = await store.turn(owner, response_id)
            except ApiError as error:
                if error.status == 404:
                    return []
                raise _blaming(f"input[{at}].id", error) from None
            return turn.input + turn.output

        sources = {response_of(self._items[at]["id"]) or "": at for at in references}
        known = {item["id"]: item for source in sources.items() for item in await items_of(*source)}
        sizes: dict[str, int] = {}
        for at in references:
            if (id := self._items[at]["id"]) not in known:
                message = f"Item with id {id[:100]!r} not found. Only a stored response's items can be named"
                raise ApiError(404, message, field=f"input[{at}].id", code="item_not_found")
            self._items[at] = known[id]
            # Each mention is stored and rendered anew.
            sizes[id] = sizes.get(id) or len(msgspec.json.encode(known[id]))
            current_claim.get().grow_now(sizes[id])


def _blaming(field: str, error: ApiError, code_if_missing: str | None = None) -> ApiError:
    code = code_if_missing if error.code == "response_not_found" else error.code
    message = f"Cannot use `{field}`. {error.message}"
    return ApiError(error.status, message, field=field, code=code, retry_after=error.retry_after)


def without_logprobs(item: Json) -> Json:
    if item["type"] != "message":
        return item
    return item | {"content": [output_text(part["text"]) for part in item["content"]]}
