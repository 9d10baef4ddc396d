import orjson
import pytest

from tests.support.tokenizers import small_card
from tokenbus_frontend.dialects.common.vectors import json_in_pieces
from tokenbus_frontend.dialects.openai.embeddings import parse_embeddings
from tokenbus_frontend.model import Model
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.card import VectorSizes


@pytest.mark.parametrize("count", [0, 1, 2, 500])
def test_the_pieces_of_a_reply_are_small_and_join_to_its_json(count):
    items = [[index / 7] * 1000 for index in range(count)]
    pieces = list(json_in_pieces({"model": "m]}"}, "data", items))
    assert orjson.loads(b"".join(pieces)) == {"model": "m]}", "data": items}
    assert max(map(len, pieces)) < 300_000


def test_a_piece_is_rendered_only_when_it_is_asked_for():
    items = iter([[0.123456789] * 1000] * 500)
    next(json_in_pieces({}, "data", items))
    assert len(list(items)) > 450


def test_a_model_that_lists_its_dimensions_has_only_those_and_its_own():
    model = Model(small_card(abilities=["embed"], vector_sizes=VectorSizes(96, True, (32, 64))))

    def dimensions_of_job(asked):
        request = parse_embeddings({"input": [5], "dimensions": asked}).request
        return request.task.jobs(request, model, model.prepare(request))[0].dimensions

    assert [dimensions_of_job(asked) for asked in (32, 96, None)] == [32, None, None]
    with pytest.raises(ApiError, match="must be one of 32, 64, 96 for this model, got 48"):
        dimensions_of_job(48)
