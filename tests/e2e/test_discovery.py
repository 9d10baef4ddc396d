from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.cluster import listed_models
from tests.support.processes import try_get, wait_until

UNREADABLE_CARD = """
import msgspec
from tokenbus_protocol import card

encode = card.encode_card
card.encode_card = lambda own: encode(msgspec.structs.replace(own, tokenizer="of a later release"))
"""


def complete(frontend, model, **fields):
    body = {"model": model, "prompt": "[[[Hello]]]", **fields}
    return httpx.post(f"{frontend.url}/v1/completions", json=body, timeout=120)


def test_processes_find_each_other_when_nats_starts_last(cluster):
    fleet = cluster(nats=False)
    fleet.add_worker(wait=False)
    frontend = fleet.add_frontend(wait=False)
    wait_until(lambda: try_get(f"{frontend.url}/health"))
    assert httpx.get(f"{frontend.url}/ready").status_code == 503
    fleet.start_nats()
    fleet.wait_for_model("smol")
    assert complete(frontend, "smol").json()["choices"][0]["text"] == "Hello"


def test_a_frontend_serves_several_models_from_its_first_ready_moment_and_only_its_namespace(cluster):
    fleet = cluster()
    fleet.add_worker("--served-model-name", "org/a b.*", "alias", wait=False)
    fleet.add_worker("--max-model-len", 8, name="short", wait=False)
    fleet.add_worker("--namespace", "other", name="elsewhere", wait=False)
    for worker in fleet.workers:
        worker.wait_ready()
    frontend = fleet.add_frontend()
    assert sorted(listed_models(frontend.url)) == ["alias", "org/a b.*", "short"]
    statuses = {
        name: complete(frontend, name, prompt=[5] * 20).status_code
        for name in ("org/a b.*", "alias", "short", "elsewhere")
    }
    assert statuses == {"org/a b.*": 200, "alias": 200, "short": 400, "elsewhere": 404}


def test_an_expected_model_is_waited_for(cluster):
    fleet = cluster()
    patient = fleet.add_frontend("--expect-model", "smol", "--wait-seconds", 120)
    hasty = fleet.add_frontend("--expect-model", "smol", "--wait-seconds", 0.2)
    refusal = complete(hasty, "smol")
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
    assert listed_models(patient.url) == []
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(complete, patient, "smol")
        fleet.add_worker()
        assert waiting.result().json()["choices"][0]["text"] == "Hello"


def test_a_card_that_cannot_be_read_is_an_error_only_while_a_worker_has_it(cluster):
    fleet = cluster()
    frontend = fleet.add_frontend("--wait-seconds", 0.2)
    later = {"PYTHONPATH": str(fleet.folder)}
    (fleet.folder / "sitecustomize.py").write_text(UNREADABLE_CARD)
    worker = fleet.add_worker("--drain-seconds", 0, env=later)
    frontend.wait_for_log("Cannot serve smol")
    refusal = complete(frontend, "smol")
    assert (refusal.status_code, "cannot be served" in refusal.text) == (500, True)
    worker.terminate()
    wait_until(lambda: complete(frontend, "smol").status_code == 503, "the usual wait", timeout=30)
