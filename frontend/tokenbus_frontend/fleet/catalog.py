"""The models that can be served: fetches each card that workers announce, and loads it once."""

import asyncio
import logging
import random
import time
from collections.abc import Callable

from tokenbus_frontend.fleet.listing import Listing, listing_of
from tokenbus_frontend.fleet.roster import Roster
from tokenbus_frontend.model import Model
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.card import ModelCard, card_digest, decode_card
from tokenbus_protocol.messages import CardRequest
from tokenbus_protocol.rules import Send

logger = logging.getLogger(__name__)

_ASK_AGAIN_SECONDS = 2.0
# A card that no worker has any more is kept this long, in case one comes back with it.
_KEEP_UNUSED_SECONDS = 300.0


class Catalog:
    def __init__(self, frontend: str, roster: Roster, send: Send, load: Callable[[ModelCard], Model]):
        # By card digest.
        self.models: dict[str, Model] = {}
        # By name, the latest model that was loaded, however long ago.
        self.listings: dict[str, Listing] = {}
        self._frontend = frontend
        self._roster = roster
        self._send = send
        self._load = load
        self._asked: dict[str, float] = {}
        self._loading: dict[str, asyncio.Task[None]] = {}
        # Why a card could not be loaded.
        self._unusable: dict[str, str] = {}
        self._last_used: dict[str, float] = {}

    @property
    def is_complete(self) -> bool:
        return not self._missing()

    def problem(self, name: str) -> ApiError | None:
        """Why a worker that serves this name now cannot be used."""
        if self._unusable:
            for peer in self._roster.peers.values():
                if peer.is_serving and peer.card in self._unusable and name in peer.heartbeat.names:
                    return ApiError(500, f"The model {name!r} cannot be served: {self._unusable[peer.card]}")
        return None

    def tick(self) -> None:
        now = time.monotonic()
        for digest in self._missing() - self._loading.keys():
            if now >= self._asked.get(digest, 0.0):
                self._asked[digest] = now + _ASK_AGAIN_SECONDS
                holder = random.choice([peer for peer in self._roster.peers.values() if peer.card == digest])
                self._send(holder.subject, CardRequest(self._frontend))
        in_use = {peer.card for peer in self._roster.peers.values()}
        for digest, pool in list(self._roster.pools.items()):
            if digest in in_use or pool.open_orders:
                self._last_used[digest] = now
            elif now - self._last_used.setdefault(digest, now) > _KEEP_UNUSED_SECONDS:
                del self._roster.pools[digest], self.models[digest], self._last_used[digest]

    def receive(self, encoded: bytes) -> None:
        digest = card_digest(encoded)
        if digest in self._missing() and digest not in self._loading:
            self._loading[digest] = asyncio.create_task(self._add(digest, encoded))

    def _missing(self) -> set[str]:
        return {peer.card for peer in self._roster.peers.values()} - {*self.models, *self._unusable}

    async def _add(self, digest: str, encoded: bytes) -> None:
        names: list[str] = []
        try:
            card = decode_card(encoded)
            names = card.names
            model = await asyncio.to_thread(self._load, card)
        except Exception as error:
            logger.error("Cannot serve %s: %s", ", ".join(names) or f"card {digest}", error)
            self._unusable[digest] = str(error)
        else:
            self.models[digest] = model
            self.listings |= dict.fromkeys(names, listing_of(model, has_worker=False))
            self._roster.add_card(digest, model.card)
            logger.info("Serving %s with defaults %s", ", ".join(names), card.generation_defaults)
        finally:
            del self._loading[digest]
            self._asked.pop(digest, None)
