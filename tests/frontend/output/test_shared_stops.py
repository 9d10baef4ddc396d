from tests.frontend.output.harness import script_for
from tokenbus_frontend.output.stops import stops_of


def test_stop_strings_are_not_compiled_again_once_other_requests_have_filled_the_cache():
    script = script_for()
    choice, events = script.start(stop=["ab"]), []
    stops_of.cache_clear()
    for token in script.ids(*"acac"):
        choice.feed(token, None, events)
    assert "".join(event.text for event in events) == "acac"
    assert stops_of.cache_info().misses == 0
