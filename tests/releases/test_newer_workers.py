"""What today's workers can do, beside processes of the release that know nothing of it."""

from tests.support.adapters import write_adapter
from tests.support.control import complete, error_of, load, text_of
from tests.support.scrapes import Scrape, wait_for_total

LONG = "So it goes. " * 200


def test_a_released_frontend_never_sends_a_prefill_worker_a_job(cluster, versions, tmp_path):
    fleet = cluster()
    prefiller, _ = (fleet.add_worker("--role", role, "--enable-lora") for role in ("prefill", "decode"))
    old, new = fleet.add_frontend(command=versions["old"].command), fleet.add_frontend("--enable-control")
    versions["old"].assert_runs(old)
    fleet.wait_for_model()
    load(new, "sql", write_adapter(tmp_path, 0)).raise_for_status()

    texts = {text_of(old, prompt=LONG, cache_salt=str(turn)) for turn in range(6)}

    assert Scrape(prefiller).total("tokenbus_worker_jobs_total") == 0
    assert texts == {text_of(new, prompt=LONG)}
    assert Scrape(prefiller).total("tokenbus_worker_jobs_total") == 1
    assert complete(old, "sql").status_code == 404
    assert "malformed" not in old.log.lower()


def test_a_released_worker_is_reported_and_never_answers_for_an_adapter(cluster, versions, tmp_path):
    fleet = cluster()
    old = fleet.add_worker(command=versions["old"].command, wait=False)
    fleet.add_worker("--enable-lora")
    wait_for_total(fleet.add_frontend("--enable-control"), "tokenbus_workers", 2)
    versions["old"].assert_runs(old)

    assert (
        "release has no control" in error_of(load(fleet, "sql", write_adapter(tmp_path, 0)), 502)["message"]
    )

    assert len({text_of(fleet, "sql") for _ in range(6)}) == 1
    assert Scrape(old).total("tokenbus_worker_jobs_total") == 0
