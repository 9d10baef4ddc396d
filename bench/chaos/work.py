"""Background responses and batches, whose clients go to any frontend that will answer."""

import asyncio
import json
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx

from bench.chaos.cases import Case, Json
from bench.chaos.site import BATCH_KEY, Site
from bench.chaos.transcript import Transcript, judge, transcribe
from tests.support.work import CHAT, jsonl, spent_by

_PATIENCE_SECONDS = 600
_PAUSE_SECONDS = 0.1
_READERS = 16
_NUMBER = re.compile(rb'"sequence_number":(\d+)')
_DONE = b"data: [DONE]"


@dataclass
class Work:
    """What became of it."""

    responses: int = 0
    reconnections: int = 0
    batches: int = 0
    lines: int = 0
    tokens: int = 0
    faults: list[str] = field(default_factory=list)
    # By the start of the id: "resp" or "batch".
    takeovers: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


async def drill_work(site: Site, cases: list[Case], lines: int, rounds: int, chance: random.Random) -> Work:
    """Batches of so many lines follow each other, beside background streams, until the last fault is over."""
    async with httpx.AsyncClient(timeout=_PATIENCE_SECONDS, trust_env=False) as http:
        clients = _Clients(site, http, chance)
        await clients.record(cases)
        striking = asyncio.create_task(asyncio.to_thread(site.inflict_on_work, rounds))
        readers = [clients.read_responses(striking.done) for _ in range(_READERS)]
        await asyncio.gather(clients.run_batches(lines, striking.done), *readers)
    work = clients.work
    work.faults = await striking
    logs = "".join(site.frontend_logs())
    work.takeovers = {kind: len(re.findall(rf"{kind}_\w+: resumed", logs)) for kind in ("resp", "batch")}
    if (charged := spent_by(site, BATCH_KEY)) != (work.lines, work.tokens):
        work.problems.append(f"{work.lines} lines of {work.tokens} tokens were charged as {charged}")
    return work


class _Clients:
    def __init__(self, site: Site, http: httpx.AsyncClient, chance: random.Random) -> None:
        self.work = Work()
        self._site = site
        self._http = http
        self._chance = chance
        self._responses: list[tuple[Json, Transcript]] = []
        self._chats: list[tuple[Json, Transcript]] = []

    async def record(self, cases: list[Case]) -> None:
        for case in cases:
            if case.path == "/v1/responses" and case.stream:
                body = json.loads(case.body) | {"background": True, "store": True, "stream": False}
                self._responses.append((body, transcribe((await self._respond(body))[1])))
            elif case.path == CHAT and not case.stream:
                body = json.loads(case.body) | {"service_tier": "flex"}
                reply = await self._call("POST", CHAT, self._site.key, json=body)
                self._chats.append((body, transcribe(_compact(reply.json()))))

    async def read_responses(self, is_enough: Callable[[], bool]) -> None:
        while not is_enough():
            body, expected = self._chance.choice(self._responses)
            id, events = await self._respond(body)
            verdict, reason = judge(expected, events)
            numbers = list(map(int, _NUMBER.findall(events)))
            if verdict != "same":
                self.work.problems.append(f"{id} {verdict}: {reason}")
            elif numbers != list(range(len(numbers))) or await self._follow(id) != events:
                self.work.problems.append(f"{id} has a gap, or differs when it is read again")
            self.work.responses += 1

    async def run_batches(self, lines: int, is_enough: Callable[[], bool]) -> None:
        key, chats = self._site.batch_key, self._chance.choices(self._chats, k=lines)
        content = jsonl({"custom_id": str(number), "body": body} for number, (body, _) in enumerate(chats))
        form = {"files": {"file": content}, "data": {"purpose": "batch"}}
        file = (await self._call("POST", "/v1/files", key, **form)).json()["id"]
        while not (self.work.batches and is_enough()):
            batch = await self._next_batch(file)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while batch["status"] in ("validating", "in_progress") and time.monotonic() < deadline:
                await asyncio.sleep(5 * _PAUSE_SECONDS)
                batch = (await self._call("GET", f"/v1/batches/{batch['id']}", key)).json()
            self.work.batches += 1
            self.work.lines += lines
            if batch["status"] != "completed" or batch["error_file_id"]:
                self.work.problems.append(f"a batch did not answer every line: {batch}")
                return
            output = await self._call("GET", f"/v1/files/{batch['output_file_id']}/content", key)
            self._check_output(output.content, [expected for _, expected in chats])

    async def _next_batch(self, file: str) -> Json:
        """A POST that got no answer may have made one, so the list is read before another is sent."""
        key = self._site.batch_key
        while True:
            listed = (await self._call("GET", "/v1/batches?limit=100", key)).json()["data"]
            if len(listed) > self.work.batches:
                return dict(listed[0])
            await self._try("POST", "/v1/batches", key, json={"input_file_id": file, "endpoint": CHAT})

    def _check_output(self, output: bytes, expected: list[Transcript]) -> None:
        results = list(map(json.loads, output.splitlines()))
        if sorted(int(each["custom_id"]) for each in results) != list(range(len(expected))):
            self.work.problems.append(f"{len(expected)} lines were not answered once each: {len(results)}")
        for each in results:
            body = each["response"]["body"]
            self.work.tokens += body["usage"]["total_tokens"]
            verdict, reason = judge(expected[int(each["custom_id"])], _compact(body))
            if verdict != "same":
                self.work.problems.append(f"{each['id']} {verdict}: {reason}")

    async def _respond(self, body: Json) -> tuple[str, bytes]:
        id = (await self._call("POST", "/v1/responses", self._site.key, json=body)).json()["id"]
        return id, await self._follow(id)

    async def _follow(self, id: str) -> bytes:
        """Its numbered events, from as many connections as it takes."""
        events: list[bytes] = []
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not await self._read_on(id, events):
                self.work.reconnections += 1
                await asyncio.sleep(_PAUSE_SECONDS)
        return b"".join(events)

    async def _read_on(self, id: str, events: list[bytes]) -> bool:
        url = f"{self._chance.choice(self._site.urls)}/v1/responses/{id}"
        query, rest = {"stream": "true", "starting_after": str(len(events) - 1)}, b""
        try:
            async with self._http.stream("GET", url, params=query, headers=_bearer(self._site.key)) as reply:
                if reply.is_client_error:
                    raise RuntimeError(f"{id} was lost: {await reply.aread()!r}")
                async for chunk in reply.aiter_bytes():
                    *whole, rest = (rest + chunk).split(b"\n\n")
                    events += [each + b"\n\n" for each in whole if _NUMBER.search(each)]
                    if _DONE in whole:
                        return True
        except httpx.TransportError:
            pass
        return False

    async def _call(self, method: str, path: str, key: str, **options: Any) -> httpx.Response:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while (reply := await self._try(method, path, key, **options)) is None:
                await asyncio.sleep(_PAUSE_SECONDS)
        return reply

    async def _try(self, method: str, path: str, key: str, **options: Any) -> httpx.Response | None:
        """None if its frontend is away."""
        url = self._chance.choice(self._site.urls) + path
        try:
            reply = await self._http.request(method, url, headers=_bearer(key), **options)
        except httpx.TransportError:
            return None
        if reply.status_code in (502, 503):
            return None
        if not reply.is_success:
            raise RuntimeError(f"{method} {path} got {reply.status_code}: {reply.text}")
        return reply


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def _compact(body: Json) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()
