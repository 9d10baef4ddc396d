"""Lets requests in: by their key, and within its limits."""

import asyncio
import ipaddress
import logging
import os
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from tokenbus_frontend.edge.budgets import Budgets
from tokenbus_frontend.edge.cors import Cors
from tokenbus_frontend.edge.key_file import KeyFile
from tokenbus_frontend.edge.keys import Key, Keys, digest_of
from tokenbus_frontend.edge.limiter import Limiter
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.messages import UsagePage
from tokenbus_protocol.process.bus import Bus

logger = logging.getLogger(__name__)


class Gate:
    def __init__(self, settings: FrontendSettings, fleet: Fleet, store_bus: Bus | None = None) -> None:
        self._host = settings.host
        self._cors = Cors(settings.cors_origin) if settings.cors_origin else None
        self._file = None if settings.api_keys is None else KeyFile(settings.api_keys)
        self._keys: Keys = {}
        # A key that is being rotated has two secrets.
        self._by_name: dict[str, list[Key]] = {}
        self._limiter = Limiter(fleet)
        self._budgets = Budgets(fleet, store_bus or fleet.bus, self._limiter.others, settings.wait_seconds)
        if self._file is not None:
            self._set_keys(self._file.keys)
        if settings.api_key:
            self._use(_given_keys(settings))

    def metrics(self) -> Iterator[Metric]:
        is_rejected = self._file is not None and self._file.is_rejected
        yield GaugeMetricFamily(
            "tokenbus_key_file_rejected", "1 while the key file has a mistake", is_rejected
        )
        help = "Age of the oldest spending that is not in JetStream"
        yield GaugeMetricFamily(
            "tokenbus_spending_unsaved_seconds", help, self._budgets.keeper.unsaved_seconds
        )

    async def run(self) -> None:
        """Runs beside the server, until cancelled."""
        if self._file is not None:
            if not self._keys:
                logger.warning("The key file has no keys, so nobody is let in. See `tokenbus keys add`")
            await asyncio.gather(self._file.watch(self._set_keys), self._limiter.run(), self._budgets.run())
        elif not (self._keys or _is_loopback(self._host)):
            logger.warning("Listening on %r without --api-keys: anyone who reaches it can use it", self._host)

    async def close(self) -> None:
        """After the last request."""
        await self._budgets.close()

    async def enter(self, visit: Visit, is_public: bool) -> None:
        """Before the body is read."""
        if self._cors is not None:
            self._cors.add_headers(visit)
        if is_public or (self._file is None and not self._keys):
            return
        self._let_in(visit, self._identify(visit))
        # The other methods only look things up. A key at its limit must still be able to stop its work.
        if visit.scope["method"] == "POST" and not visit.route.endswith("/cancel"):
            await self._limiter.open(visit)

    def check_budget(self, visit: Visit) -> None:
        """For a route that generates nothing itself, but leaves work."""
        self._budgets.check(visit)

    def knows(self, owner: str) -> bool:
        return self._key_named(owner) is not None or (self._file is None and not self._keys)

    def recognise(self, visit: Visit) -> None:
        """For work that `visit.owner` left earlier. Its key may have changed since."""
        if (key := self._key_named(visit.owner)) is not None:
            self._let_in(visit, key)
        elif not self.knows(visit.owner):
            raise ApiError(401, "The API key was revoked or has expired", code="invalid_api_key")

    async def reenter(self, visit: Visit, *, requests: int) -> None:
        """As `enter`, for such work. `requests` is 0 if it was counted when it was left."""
        self.recognise(visit)
        await self._limiter.open(visit, requests)

    def has_room_for_bulk(self, owner: str) -> bool:
        return self._limiter.has_room_for_bulk(owner)

    def book(self, owner: str, model: str, usage: Usage) -> None:
        """For work that ended with no generation running."""
        if self._file is not None:
            self._budgets.book(owner, model, usage)

    def charge_here(self, page: UsagePage) -> None:
        """For visits that leave without being booked. `charge` tells the other frontends and JetStream."""
        if self._file is not None:
            self._budgets.keeper.count(page)

    async def charge(self, page: UsagePage) -> None:
        if self._file is not None:
            await self._budgets.keeper.enter(page)

    def check_socket(self, visit: Visit) -> None:
        (self._cors or Cors(())).check_socket(visit)

    async def admit(self, visit: Visit, generation: Generation) -> None:
        """Once the prompts are known, and before a worker sees them."""
        if len(generation.tickets) > 1:
            self._limiter.hold_slots(visit, generation)
        await self._limiter.hold_tokens(visit, generation)
        if visit.owner in self._budgets.by_key:
            await self._budgets.hold(visit, generation)

    def leave(self, visit: Visit, *, books: bool = True) -> None:
        self._limiter.close(visit)
        if self._file is not None:
            self._budgets.settle(visit, books=books)

    def _let_in(self, visit: Visit, key: Key) -> None:
        visit.owner, visit.models, visit.is_admin = key.name, key.models, key.admin
        if (key.tokens_per_day or key.tokens_per_month) and visit.is_generating:
            self._budgets.check(visit)

    def _key_named(self, name: str) -> Key | None:
        return next((key for key in self._by_name.get(name, ()) if not key.has_expired), None)

    def _set_keys(self, keys: Keys) -> None:
        self._use(keys)
        self._limiter.set_keys(keys)
        self._budgets.set_keys(keys)

    def _use(self, keys: Keys) -> None:
        self._keys, self._by_name = keys, {}
        for key in keys.values():
            self._by_name.setdefault(key.name, []).append(key)

    def _identify(self, visit: Visit) -> Key:
        """Some clients send both headers, with a placeholder in one. Timing can reveal only a digest."""
        problem = ""
        for name, secret in visit.scope["headers"]:
            if name == b"authorization" and secret[:7].lower() == b"bearer ":
                secret = secret[7:].strip()
            elif name != b"x-api-key":
                continue
            if secret:
                if (key := self._keys.get(digest_of(secret))) is not None and not key.has_expired:
                    return key
                problem = "has expired" if key is not None else problem or "is not valid"
        visit.reply_headers.append((b"www-authenticate", b"Bearer"))
        missing = "An API key is required: send it as `Authorization: Bearer KEY` or `x-api-key: KEY`"
        raise ApiError(401, f"The API key {problem}" if problem else missing, code="invalid_api_key")


def _given_keys(settings: FrontendSettings) -> Keys:
    """They have no limits. They share a name, and so their stored responses, as a key is replaced."""
    if settings.api_keys is not None:
        raise StartupError("Give either --api-key or --api-keys, not both")
    if not all(secret.strip() for secret in settings.api_key):
        raise StartupError("--api-key is blank")
    return {digest_of(os.fsencode(secret.strip())): Key("api-key") for secret in settings.api_key}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
