import pytest

from tests.frontend.prompt.small_models import builder_of, chat
from tests.support.tokenizers import TURN
from tokenbus_frontend.prompt.shared_ids import shared
from tokenbus_frontend.request.memory import Claim, Memory
from tokenbus_frontend.request.meter import run_metered


def test_equal_ids_become_one_object_also_after_higher_ones_were_seen():
    [first] = shared([int("70000")])
    assert shared([0, 300_000, 5]) == [0, 300_000, 5]
    assert shared([int("70000")])[0] is first


@pytest.mark.parametrize("ids", [[], [2**40, 1]])
def test_ids_beyond_any_vocabulary_stay_as_they_are(ids):
    assert shared(ids) == ids


async def test_a_history_from_the_cache_is_charged_only_a_pointer_for_each_id():
    builder = builder_of("{% for each in messages %}" + TURN + "{{ each.content }}{% endfor %}")
    history, claims = chat(" hello world" * 1000, "u"), [Claim(Memory(2**30, 0)) for _ in range(3)]
    for claim in claims:
        # In a thread, since a slow try on the loop is begun again, and the cache would count both.
        prompt = await run_metered(
            claim, True, lambda: builder.kept(builder.build(history), is_one_of_many=False)
        )
    assert 0 < len(prompt.token_ids) - prompt.reused_ids < 5
    assert claims[0].size - claims[2].size == 32 * prompt.reused_ids
