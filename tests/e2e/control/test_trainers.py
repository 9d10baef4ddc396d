"""Pausing a model and reloading its weights, on every worker."""

import httpx
import pytest

from tests.support.adapters import write_sim_checkpoint
from tests.support.control import complete, control, error_of, text_of
from tests.support.processes import wait_until
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.streams import Stream

WORKER = ("--sim-step-ms", 5, "--stall-seconds", 1, "--max-num-seqs", 2)
LONG = {"prompt": "Hello", "max_tokens": 300}
VERSION = "x-tokenbus-weight-version"


@pytest.fixture(scope="module")
def fleet(module_cluster):
    cluster = module_cluster
    for _ in range(2):
        cluster.add_worker(*WORKER, wait=False)
        cluster.add_frontend("--enable-control", "--wait-seconds", 1, wait=False)
    for frontend in cluster.frontends:
        wait_for_total(frontend.wait_ready(), "tokenbus_workers", 2)
    return cluster


def reload(frontend, folder, version):
    path = write_sim_checkpoint(folder / version, list(version.encode()))
    return control(frontend, "/reload_weights", weights_path=path, weight_version=version)


def get(frontend, path):
    return httpx.get(frontend.url + path).raise_for_status().json()


def test_a_pause_lets_answers_end_and_holds_new_ones_past_every_deadline(fleet, pool):
    other = fleet.frontends[1]
    # More choices than slots, so that some begin during the pause.
    running = Stream(pool, other.url, {**LONG, "max_tokens": 100, "n": 6})
    wait_until(lambda: running.choices[0], "tokens")
    assert len(control(fleet, "/pause").json()["workers"]) == 2
    assert running.outcome()["usage"]["completion_tokens"] == 600
    assert get(other, "/is_paused") == {"is_paused": True}

    held = pool.submit(complete, other)
    with pytest.raises(TimeoutError):
        held.result(timeout=3)
    control(fleet, "/resume").raise_for_status()

    assert held.result().status_code == 200
    assert get(fleet, "/is_paused") == {"is_paused": False}
    assert all(worker.running for worker in fleet.workers)


def test_a_reload_waits_for_streams_and_each_reply_names_its_version(fleet, pool, tmp_path):
    other = fleet.frontends[1]
    reload(fleet, tmp_path, "step-1").raise_for_status()
    before = text_of(other, **LONG)
    stream = Stream(pool, other.url, LONG)
    stream.wait_for_chunks(3)

    reload(fleet, tmp_path, "step-2").raise_for_status()

    assert (stream.outcome()["texts"], stream.headers[VERSION]) == ([before], "step-1")
    after = complete(other, **LONG)
    assert after.json()["choices"][0]["text"] != before
    assert after.headers[VERSION] == "step-2"
    assert list(get(other, "/weight_info")["workers"].values()) == ["step-2"] * 2


def test_a_reload_lets_a_beam_search_end_on_its_weights(fleet, pool, tmp_path):
    search = {"use_beam_search": True, "n": 2, "max_tokens": 100}
    reload(fleet, tmp_path, "before").raise_for_status()
    whole, generated = text_of(fleet, **search), tokens_generated(fleet)
    reply = pool.submit(complete, fleet, **search)
    wait_until(lambda: tokens_generated(fleet) > generated, "a step")
    reload(fleet, tmp_path, "after").raise_for_status()
    assert (reply.result().json()["choices"][0]["text"], reply.result().headers[VERSION]) == (whole, "before")


def test_a_pause_that_keeps_answers_moves_them_to_the_new_weights(fleet, pool, tmp_path):
    reload(fleet, tmp_path, "old").raise_for_status()
    old, generated = text_of(fleet, **LONG), tokens_generated(fleet)
    reply = pool.submit(complete, fleet.frontends[1], **LONG)
    wait_until(lambda: tokens_generated(fleet) > generated + 10, "tokens")

    control(fleet, "/pause?mode=keep").raise_for_status()
    reload(fleet, tmp_path, "new").raise_for_status()
    assert not reply.done()
    control(fleet, "/resume").raise_for_status()

    mixed, new = reply.result().json()["choices"][0]["text"], text_of(fleet, **LONG)
    assert (mixed[:20], mixed[-20:]) == (old[:20], new[-20:])
    assert reply.result().json()["usage"]["completion_tokens"] == LONG["max_tokens"]
    assert reply.result().headers[VERSION] == "old, new"


def tokens_generated(fleet):
    return sum(Scrape(worker).total("tokenbus_worker_generated_tokens_total") for worker in fleet.workers)


def test_a_pause_that_aborts_ends_answers_with_an_error(fleet, pool):
    generated = tokens_generated(fleet)
    reply = pool.submit(complete, fleet.frontends[1], max_tokens=5000)
    wait_until(lambda: tokens_generated(fleet) > generated, "tokens")
    control(fleet, "/pause?mode=abort").raise_for_status()
    assert error_of(reply.result(), 503)["code"] == "aborted"
    control(fleet, "/resume").raise_for_status()
    assert complete(fleet).status_code == 200


def test_a_reset_empties_every_workers_cache(fleet):
    def cached():
        reply = complete(fleet, prompt="So it goes. " * 50).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    wait_until(cached, "a hit")
    assert control(fleet, "/reset_prefix_cache").json()["success"] is True
    assert cached() == 0


def test_bad_control_requests_name_their_cause_and_change_nothing(fleet, tmp_path):
    before = text_of(fleet)
    empty = {"weights_path": str(tmp_path), "weight_version": "v"}
    assert "holds no weights" in error_of(control(fleet, "/reload_weights", **empty), 400)["message"]
    for version in ("a\r\nb: c", "v\n", "é", ""):
        refusal = control(fleet, "/reload_weights", **{**empty, "weight_version": version})
        assert error_of(refusal, 400)["param"] == "weight_version"
    assert error_of(control(fleet, "/pause?mode=nap"), 400)["param"] == "mode"
    assert error_of(control(fleet, "/pause?model=other"), 404)["param"] == "model"
    assert text_of(fleet) == before


def test_a_worker_that_joins_later_answers_only_with_the_fleets_weights_and_pause(cluster, pool, tmp_path):
    fleet = cluster()
    first = fleet.add_worker(*WORKER, wait=False)
    fleet.add_frontend("--enable-control")
    fleet.wait_for_model()
    reload(fleet, tmp_path, "step-1").raise_for_status()
    whole = text_of(fleet, **LONG)
    stream = Stream(pool, fleet.url, LONG)
    stream.wait_for_chunks(3)
    first.kill()
    second = fleet.add_worker(*WORKER)
    assert stream.outcome()["texts"] == [whole]

    control(fleet, "/pause").raise_for_status()
    held = pool.submit(text_of, fleet, **LONG)
    second.kill()
    third = fleet.add_worker(*WORKER)
    third.wait_for_log("Applied pause")
    wait_for_total(fleet.frontend, "tokenbus_workers", 1)
    assert Scrape(third).total("tokenbus_worker_jobs_total") == 0
    control(fleet, "/resume").raise_for_status()
    assert held.result() == whole


def test_an_answer_whose_weights_have_gone_fails_rather_than_move(cluster, pool, tmp_path):
    fleet = cluster()
    for _ in range(2):
        fleet.add_worker(*WORKER, wait=False)
    wait_for_total(fleet.add_frontend("--enable-control", "--wait-seconds", 1), "tokenbus_workers", 2)
    reply = pool.submit(complete, fleet, max_tokens=8000)
    wait_until(lambda: tokens_generated(fleet), "tokens")
    idle, busy = sorted(fleet.workers, key=lambda each: Scrape(each).total("tokenbus_worker_running_jobs"))
    reloading = pool.submit(reload, fleet, tmp_path, "step-1")
    idle.wait_for_log("Applied weights")

    busy.kill()

    assert error_of(reply.result(), 503)["code"] == "weights_changed"
    assert "did not answer" in error_of(reloading.result(), 502)["message"]


@pytest.mark.vllm
def test_trls_client_generates_and_scores_and_is_told_that_nccl_is_refused(vllm_cluster):
    from trl.generation.vllm_client import VLLMClient

    client = VLLMClient(base_url=vllm_cluster.url)
    sampled = client.generate(["The capital of France is", "Two and two"], n=2, max_tokens=5, logprobs=0)
    prompt, answer = sampled["prompt_ids"][0], sampled["completion_ids"][0]
    scored = client.get_sequence_logprobs([prompt + answer], [len(prompt)], top_logprobs=3)

    assert len(sampled["completion_ids"]) == 4
    assert [each for [each] in scored["actual_logprobs"][0]] == pytest.approx(
        [each for [each] in sampled["logprobs"][0]], abs=1e-3
    )
    chat = client.chat([[{"role": "user", "content": "Hi"}]], max_tokens=3)
    assert len(chat["completion_ids"][0]) == len(chat["logprobs"][0]) > 0
    with pytest.raises(Exception, match="NCCL is not supported"):
        client.init_communicator()
