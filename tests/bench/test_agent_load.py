import itertools
from contextlib import closing

import orjson
import pytest
from tokenizers import Tokenizer

from bench.cost.agent import Agent, copy_with_tools
from bench.cost.client import Connection
from bench.cost.prompts import Prompts
from tests.support.cluster import Cluster
from tests.support.hub import download_model


@pytest.fixture(scope="module")
def agent():
    return Agent(Prompts(Tokenizer.from_file(str(download_model() / "tokenizer.json"))))


def test_a_turn_is_about_100_kb_and_adds_a_hundredth_to_the_one_before(agent):
    for before, after in itertools.pairwise(agent.session(20)):
        assert 85_000 < len(before.body) < 115_000
        assert len(before.body) / len(after.body) == pytest.approx(0.99, abs=0.004)
        old, new = orjson.loads(before.body), orjson.loads(after.body)
        *history, call, result = new["messages"]
        assert new | {"messages": history} == old
        assert result["tool_call_id"] == call["tool_calls"][0]["id"]


def test_sessions_share_only_their_tools_and_system_message(agent):
    one, other = (orjson.loads(agent.session(1)[0].body) for _ in range(2))
    assert len(one["tools"]) == 20 and one["tools"] == other["tools"]
    assert [each for each in one["messages"] if each in other["messages"]] == one["messages"][:1]


async def test_the_models_copy_serves_a_turn_at_its_expected_length(agent, tmp_path):
    model = copy_with_tools(download_model(), tmp_path / "model")
    with Cluster(tmp_path) as cluster:
        cluster.add_worker("--tool-call-parser", "hermes", model=model, wait=False)
        cluster.add_frontend()
        cluster.wait_for_model("smol")
        with closing(await Connection.open(int(cluster.url.rpartition(":")[2]))) as connection:
            for exchange in await connection.send_each(agent.session(3)):
                exchange.check()
