"""Workers of one model with a long and a short context."""

from tests.support.stage import add_worker, get_under_way, wait_until_joined
from tests.support.traffic import Exchange, answers, completion, send


def test_a_request_goes_to_or_waits_for_a_worker_whose_context_fits_it(stage):
    url, long_prompt, long_answer = stage.frontend.url, completion(2, [5] * 1001), completion(400, [5] * 20)
    expected = answers(send(url, [long_prompt, long_answer]))
    long = stage.victim("--max-model-len", 4096, step_ms=50)
    short = add_worker(stage.cluster, "--max-model-len", 256, step_ms=0)
    wait_until_joined(stage.frontend, short)
    stage.frontend.wait_until(lambda: stage.log.count("Serving agent") == 2, "both cards")
    assert answers(send(url, [long_prompt] * 20)) == [expected[0]] * 20

    [exchange] = get_under_way(stage.frontend, [long_answer])
    long.kill()
    stage.frontend.wait_until(lambda: "at token 236" in stage.log or not exchange.is_alive(), "the short one")
    stage.bring_spare()
    assert exchange.answer() == expected[1]
    assert Exchange(url, long_prompt).answer() == expected[0]
