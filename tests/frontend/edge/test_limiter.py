"""What a request has cost its key by the time it ends."""

from types import SimpleNamespace

import pytest

from tests.support.tokenizers import KINDS, MARKERS, small_card, small_tokenizer
from tokenbus_frontend.dialects.openai.completions import parse_completion
from tokenbus_frontend.edge.allowance import Allowance
from tokenbus_frontend.edge.keys import Key
from tokenbus_frontend.edge.limiter import Limiter
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.model import Model
from tokenbus_protocol.job import PromptReport

PROMPT = [10, 11, 12]
KIND = next(iter(KINDS)), next(iter(MARKERS))
ANSWER = small_tokenizer(*KIND).encode("hello world" + " hello" * 400, add_special_tokens=False).ids


@pytest.fixture
def charged(monkeypatch):
    """Two choices get all of `ANSWER` in one step. `read` of them are read, and the request ends."""
    amounts = []
    monkeypatch.setattr(Allowance, "spend", lambda self, amount, now: self.limit and amounts.append(amount))

    async def run(read):
        limiter = Limiter(SimpleNamespace(id="f", is_discovered=True))
        limiter.set_keys({b"": Key("key", tokens_per_minute=10**6)})
        visit, model = Visit("/", {}), Model(small_card(*KIND))
        visit.owner = "key"
        body = {"prompt": PROMPT, "n": 2, "stop": "world", "max_tokens": len(ANSWER)}
        request = parse_completion(body).request
        generation = Generation(request, model, model.prepare(request), lambda ticket: None)
        await limiter.open(visit)
        await limiter.hold_tokens(visit, generation)
        for ticket in generation.tickets:
            ticket.report, ticket.prompt_tokens = PromptReport(len(PROMPT)), len(PROMPT)
            ticket.tokens += ANSWER
        # A slow reader's tokens are charged as they come.
        limiter._charge_long_answers(0)
        assert sum(amounts) == len(PROMPT) + 2 * len(ANSWER)
        for ticket in generation.tickets[:read]:
            generation.read(ticket)
        limiter.close(visit)
        return sum(amounts), generation.usage()

    return run


async def test_tokens_past_a_stop_string_are_not_charged(charged):
    amount, usage = await charged(read=2)
    assert 0 < usage.completion_tokens < 30
    assert amount == usage.prompt_tokens + usage.completion_tokens


@pytest.mark.parametrize("read", [0, 1])
async def test_tokens_that_a_client_left_unread_are_charged(charged, read):
    amount, usage = await charged(read)
    assert amount == usage.prompt_tokens + usage.completion_tokens + (2 - read) * len(ANSWER)
