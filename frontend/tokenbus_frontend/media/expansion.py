"""Asks workers for the true token ids of prompts with images, without generating anything."""

import asyncio
import time

from tokenbus_frontend.fleet.order import Order
from tokenbus_frontend.fleet.placement import Placement
from tokenbus_frontend.fleet.pool import Pool
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_protocol.job import Job
from tokenbus_protocol.process.logs import current_request_id


async def expand_images(
    prompts: list[Prompt],
    cache_salt: str | None,
    owner: str,
    placement: Placement,
    pool: Pool,
    request: GenerationRequest | None = None,
) -> None:
    """An order like any other, so it waits its turn and survives its worker."""
    wanted = [prompt for prompt in prompts if prompt.segments]
    jobs = [
        Job(prompt=prompt.segments or [], task="images", max_tokens=0, cache_salt=cache_salt)
        for prompt in wanted
    ]
    order = Order("an image count", jobs)
    if request is not None:
        order.is_flex, order.priority = request.is_flex, request.priority
    has_news = asyncio.Event()
    order.owner, order.request_id = owner, current_request_id.get() or ""
    order.notify = lambda _: has_news.set()
    try:
        placement.open(order, pool, time.monotonic())
        while order.error is None and any(ticket.finish is None for ticket in order.tickets):
            await has_news.wait()
            has_news.clear()
        if order.error is not None:
            raise order.error
        for prompt, ticket in zip(wanted, order.tickets, strict=True):
            assert ticket.report is not None and ticket.report.token_ids is not None
            prompt.token_ids = ticket.report.token_ids
    finally:
        placement.close(order)
        order.forget()
