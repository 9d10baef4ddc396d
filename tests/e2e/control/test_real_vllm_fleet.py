"""Adapters, a prefill worker and reloaded weights on real vLLM, against vLLM's own server.

The tests share three engines, and the last ones kill them, so their order matters.
"""

import sys

import psutil
import pytest
from safetensors.torch import load_file, save_file

from tests.support.adapters import write_real_adapter
from tests.support.cluster import VLLM_DEADLINE_SECONDS
from tests.support.control import complete, control, error_of
from tests.support.hub import download_model
from tests.support.processes import free_port, try_get, wait_until
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.streams import Stream

pytestmark = pytest.mark.vllm

ENGINE = (
    *("--dtype", "float32", "--max-model-len", 1024, "--kv-cache-memory-bytes", 2**28, "--enforce-eager"),
    *("--enable-lora", "--max-loras", 2, "--max-lora-rank", 8),
)
LOOPBACK = {"VLLM_NIXL_SIDE_CHANNEL_HOST": "127.0.0.1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"}
MODELS = ("smol", "first", "second")
STORY = {"prompt": "Once upon a time", "temperature": 0, "max_tokens": 24, "ignore_eos": True, "logprobs": 0}
MIN_PREFILL_TOKENS = 100
EXPIRED = "vllm:nixl_num_kv_expired_reqs_total"


def long_story(topic, **fields):
    return {
        **STORY,
        "max_tokens": 6,
        "prompt": f"{topic} went down to the sea, and then came home. " * 12,
        **fields,
    }


LONG = {
    "base": long_story("Ann"),
    "adapter": long_story("Bob", model="first"),
    "unreachable": long_story("Cat"),
    "orphaned": long_story("Eve"),
    "alone": long_story("Dan"),
}


@pytest.fixture(scope="module")
def adapters(module_cluster):
    return {
        name: write_real_adapter(module_cluster.folder / name, seed) for seed, name in enumerate(MODELS[1:])
    }


@pytest.fixture(scope="module")
def expected(module_cluster, adapters, pool):
    """What `vllm serve` answers."""
    port = free_port()
    server = module_cluster.spawn(
        "vllm-serve",
        *(sys.executable, "-m", "vllm.entrypoints.openai.api_server"),
        *("--model", download_model(), "--served-model-name", "smol"),
        *("--host", "127.0.0.1", "--port", port, *ENGINE),
        *("--lora-modules", *(f"{name}={path}" for name, path in adapters.items())),
        env={
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "OMP_WAIT_POLICY": "PASSIVE",
            "VLLM_HOST_IP": "127.0.0.1",
        },
    )
    url = f"http://127.0.0.1:{port}"
    server.wait_until(lambda: try_get(f"{url}/v1/models"), "vLLM's server", VLLM_DEADLINE_SECONDS)
    requests = {model: {**STORY, "model": model} for model in MODELS} | LONG
    streams = {}
    # Not in one batch, where its CPU kernels would give the base model an adapter.
    for model in MODELS:
        own = {name: fields for name, fields in requests.items() if fields.get("model", "smol") == model}
        streams |= {name: Stream(pool, url, fields) for name, fields in own.items()}
        for stream in streams.values():
            stream.reading.result()
    server.close()
    return streams


@pytest.fixture(scope="module")
def fleet(module_cluster, adapters):
    cluster = module_cluster
    own = ("--lora-modules", f"first={adapters['first']}")
    for role in ("decode", "prefill"):
        cluster.add_worker(*ENGINE, *own, "--role", role, engine="vllm", wait=False, env=LOOPBACK)
    cluster.add_frontend("--enable-control", "--min-prefill-tokens", MIN_PREFILL_TOKENS)
    for worker in cluster.workers:
        worker.wait_ready(VLLM_DEADLINE_SECONDS)
    cluster.wait_for_model("first")
    cluster.decoder, cluster.prefiller = cluster.workers
    loaded = control(cluster, "/v1/load_lora_adapter", lora_name="second", lora_path=adapters["second"])
    assert len(loaded.raise_for_status().json()["workers"]) == 2
    return cluster


def assert_equal(stream, reference):
    ours, theirs = stream.outcome(), reference.outcome()
    assert (ours["ids"], ours["texts"]) == (theirs["ids"], theirs["texts"])
    assert ours["usage"]["total_tokens"] == theirs["usage"]["total_tokens"]
    assert stream.logprobs() == pytest.approx(reference.logprobs(), abs=2e-3)


def prompt_tokens(worker, source):
    return Scrape(worker).total("vllm:prompt_tokens_by_source_total", source=source)


def test_two_adapters_and_the_base_answer_in_one_batch_as_vllms_server_does(fleet, expected, pool):
    assert len({str(expected[model].outcome()["ids"]) for model in MODELS}) == 3
    streams = {model: Stream(pool, fleet.url, {**STORY, "model": model}) for model in MODELS}
    for stream in streams.values():
        stream.wait_for_chunks(1)
    assert not any(stream.reading.done() for stream in streams.values())
    for model, stream in streams.items():
        assert_equal(stream, expected[model])


@pytest.mark.parametrize(
    ("shape", "cause"), [({"rank": 16}, "max_lora_rank"), ({"hidden": 640}, "size"), (None, "header")]
)
def test_a_bad_adapter_is_refused_and_the_engine_lives(fleet, expected, pool, tmp_path, shape, cause):
    path = write_real_adapter(tmp_path, 5, **(shape or {}))
    if shape is None:
        (tmp_path / "adapter_model.safetensors").write_bytes(b"version https://git-lfs.github.com/spec/v1")
    refusal = control(fleet, "/v1/load_lora_adapter", lora_name="bad", lora_path=path)
    assert cause in error_of(refusal, 400)["message"]
    assert control(fleet, "/v1/completions", model="bad", prompt="Hi").status_code == 404
    short = Stream(pool, fleet.url, {**STORY, "model": "second", "max_tokens": 4})
    assert short.outcome()["ids"][0] == expected["second"].outcome()["ids"][0][:4]


@pytest.mark.parametrize("name", ["base", "adapter"])
def test_a_long_prompt_is_prefilled_by_one_engine_and_decoded_by_another(fleet, expected, pool, name):
    length = expected[name].usage["prompt_tokens"]
    sources = [
        (fleet.prefiller, "local_compute"),
        (fleet.decoder, "external_kv_transfer"),
        (fleet.decoder, "local_compute"),
    ]
    before = [prompt_tokens(*each) for each in sources]

    stream = Stream(pool, fleet.url, LONG[name])

    assert_equal(stream, expected[name])
    assert stream.usage["prompt_tokens_details"]["cached_tokens"] == 0
    prefilled, fetched, computed = (
        prompt_tokens(*each) - old for each, old in zip(sources, before, strict=True)
    )
    assert (prefilled, fetched + computed) == (length, length)
    assert computed <= 1
    wait_for_total(fleet.prefiller, "vllm:kv_cache_usage_perc", 0)


def test_a_prompt_that_the_decoder_has_cached_goes_straight_to_it(fleet, expected, pool):
    def goes_straight():
        before = prefills(fleet)
        assert_equal(Stream(pool, fleet.url, LONG["adapter"]), expected["adapter"])
        return prefills(fleet) == before

    wait_until(goes_straight, "the frontend to hear of the decoder's cache")


def test_reloaded_weights_change_the_logprobs_and_bad_ones_change_nothing(fleet, expected, pool, tmp_path):
    def reload(version, change):
        weights = load_file(download_model() / "model.safetensors")
        change(weights)
        (tmp_path / version).mkdir()
        save_file(weights, tmp_path / version / "model.safetensors")
        return control(fleet, "/reload_weights", weights_path=str(tmp_path / version), weight_version=version)

    def tuned(weights):
        weights["model.layers.3.mlp.down_proj.weight"] *= 0.5

    def misshapen(weights):
        tuned(weights)
        weights["model.norm.weight"] = weights["model.norm.weight"][:100].clone()

    for refusal in (
        reload("misshapen", misshapen),
        reload("partial", lambda each: each.pop("model.norm.weight")),
    ):
        assert "model.norm.weight" in error_of(refusal, 400)["message"]
    cut = tmp_path / "misshapen" / "model.safetensors"
    cut.write_bytes(cut.read_bytes()[:-1000])
    error_of(control(fleet, "/reload_weights", weights_path=str(cut.parent), weight_version="cut"), 400)
    assert_equal(Stream(pool, fleet.url, LONG["base"]), expected["base"])

    reload("step-1", tuned).raise_for_status()
    changed = Stream(pool, fleet.url, LONG["base"])
    assert changed.outcome()["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert changed.logprobs() != pytest.approx(expected["base"].logprobs(), abs=0.01)
    assert changed.headers["x-tokenbus-weight-version"] == "step-1"

    control(
        fleet, "/reload_weights", weights_path=str(download_model()), weight_version="step-0"
    ).raise_for_status()
    assert_equal(Stream(pool, fleet.url, LONG["adapter"]), expected["adapter"])


def test_a_request_that_the_decoder_refuses_leaves_no_blocks_held(fleet):
    before = prefills(fleet)
    refusal = complete(
        fleet, **long_story("Fay", ignore_eos=False, structured_outputs={"grammar": "root ::= ("})
    )
    assert error_of(refusal, 400)["code"] == "engine_refused"
    assert prefills(fleet) == before + 1
    wait_for_total(fleet.prefiller, "vllm:kv_cache_usage_perc", 0)
    assert Scrape(fleet.prefiller).total(EXPIRED) == 0


def test_an_adapters_stream_and_a_transfer_survive_their_decoders_death(fleet, expected, pool):
    successor = fleet.add_worker(*ENGINE, "--role", "decode", engine="vllm", env=LOOPBACK)
    # Both were loaded before it started.
    successor.wait_for_log("Applied adapter second")
    successor.wait_for_log("Applied weights step-0")
    successor.freeze()
    wait_for_total(fleet.frontend, "tokenbus_workers", 1)
    stream = Stream(pool, fleet.url, {**STORY, "model": "second"})
    stream.wait_for_chunks(3)
    engine_of(fleet.decoder).suspend()
    orphaned = prefilled(fleet, pool, "orphaned")

    fleet.decoder.close()
    successor.thaw()

    assert_equal(stream, expected["second"])
    assert_equal(orphaned, expected["orphaned"])
    generated = Scrape(successor).total("tokenbus_worker_generated_tokens_total")
    assert 0 < generated - LONG["orphaned"]["max_tokens"] < STORY["max_tokens"]
    wait_for_total(fleet.prefiller, EXPIRED, 1)
    wait_for_total(fleet.prefiller, "vllm:kv_cache_usage_perc", 0)
    fleet.decoder = successor


def test_the_decoder_prefills_if_the_prefill_worker_dies_before_the_transfer(fleet, expected, pool):
    engine = engine_of(fleet.decoder)
    engine.suspend()
    try:
        stream = prefilled(fleet, pool, "unreachable")
        fleet.prefiller.close()
    finally:
        engine.resume()
    assert_equal(stream, expected["unreachable"])
    assert_equal(Stream(pool, fleet.url, LONG["alone"]), expected["alone"])
    wait_for_total(fleet.decoder, "vllm:kv_cache_usage_perc", 0)


def prefills(fleet):
    return Scrape(fleet.prefiller).total("tokenbus_worker_jobs_total", outcome="finished")


def prefilled(fleet, pool, name):
    before, stream = prefills(fleet), Stream(pool, fleet.url, LONG[name])
    wait_until(lambda: prefills(fleet) > before, "the prefill")
    return stream


def engine_of(worker):
    """While it is suspended, its worker stays on the bus and fetches nothing."""
    return next(
        each for each in psutil.Process(worker.pid).children() if "EngineCore" in " ".join(each.cmdline())
    )
