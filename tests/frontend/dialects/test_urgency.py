import pytest

from tokenbus_frontend.pipeline.dialect import GeneratingRoute
from tokenbus_frontend.server.routes import ROUTES

PARSERS = {path: each.parse for each in ROUTES if isinstance(each, GeneratingRoute) for path in each.paths}
HI = [{"role": "user", "content": "Hi"}]
WITH_BOTH = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/chat/completions/batch": {"messages": [HI]},
    "/v1/completions": {"prompt": "Hi"},
    "/v1/responses": {"input": "Hi"},
    "/v1/embeddings": {"input": "Hi"},
    "/v1/rerank": {"query": "Hi", "documents": ["Hi"]},
    "/v2/rerank": {"query": "Hi", "documents": ["Hi"]},
    "/score": {"queries": "Hi", "documents": "Hi"},
    "/classify": {"input": "Hi"},
    "/inference/v1/generate": {"token_ids": [1]},
}
BODIES = WITH_BOTH | {"/v2/chat": {"messages": HI}, "/v2/embed": {"texts": ["Hi"]}}


def urgency(path, **fields):
    request = PARSERS[path]({"model": "smol", **BODIES[path], **fields}).request
    return request.is_flex, request.priority


@pytest.mark.parametrize("path", BODIES)
def test_a_route_reads_priority_and_the_flex_tier(path):
    assert urgency(path) == (False, 0)
    assert urgency(path, priority=-3, service_tier="flex") == (path in WITH_BOTH, -3)


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("value", [None, "auto", "priority", "", [], {"a": 1}, float("inf")])
def test_other_values_are_accepted_and_change_nothing(path, value):
    assert urgency(path, priority=value, service_tier=value) == (False, 0)


@pytest.mark.parametrize(("given", "read"), [("7", 7), (2.0, 2), (1e30, 2**63 - 1), (-1e30, -(2**63))])
def test_a_priority_is_any_number_that_the_bus_can_carry(given, read):
    assert urgency("/v1/completions", priority=given) == (False, read)
