"""What docker-compose makes of the compose files."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.support.compose import CPU, SPLIT, TLS, VARIABLES, ComposeProject, seconds
from tests.support.deploy_tools import ROOT
from tests.support.hub import SMOL
from tokenbus.command_line import parse_command_line
from tokenbus_frontend.edge.routes import parse_routes
from tokenbus_frontend.settings import FrontendSettings

FRONTENDS = ("frontend-1", "frontend-2")


@pytest.fixture(scope="module")
def defaults(tmp_path_factory):
    return ComposeProject(tmp_path_factory.mktemp("compose")).services()


@pytest.fixture(scope="module", params=[(), (CPU,)], ids=["gpu", "cpu"])
def services(request, tmp_path_factory):
    return ComposeProject(tmp_path_factory.mktemp("compose"), *request.param).services()


def settings_of(service):
    line = parse_command_line(service["command"], service["environment"])
    return line.worker_settings() if line.command == "worker" else line.settings(FrontendSettings)


def published(services):
    return {
        (name, port.get("host_ip"), port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }


def test_one_switch_trades_the_gpus_for_the_cpu_image(defaults, tmp_path):
    assert defaults["worker"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    project = ComposeProject(tmp_path)
    example = (ROOT / ".env.example").read_text()
    (tmp_path / ".env").write_text(re.sub(rf"#(COMPOSE_FILE=.*{CPU})", r"\1", example))
    worker = project.services()["worker"]
    assert "deploy" not in worker
    assert "-cpu:" in worker["build"]["args"]["VLLM_IMAGE"]
    assert worker["image"] != defaults["worker"]["image"]
    assert (settings_of(worker).engine, settings_of(worker).model) == ("vllm", SMOL)


def test_by_default_only_this_machine_can_connect_and_only_with_a_key(services):
    assert {address for _, address, _ in published(services)} == {"127.0.0.1"}
    assert "ports" not in services["nats"]
    assert not services["balancer"]["networks"].keys() & services["nats"]["networks"].keys()
    for name in FRONTENDS:
        mount, _ = services[name]["volumes"]
        assert str(settings_of(services[name]).api_keys.parent) == mount["target"]


def test_tls_opens_one_port_and_asks_for_its_certificate(defaults, tmp_path):
    services = ComposeProject(tmp_path / "whole", CPU, TLS, TLS_FOLDER="./tls").services()
    assert published(services) - published(defaults) == {("balancer", None, 8443)}
    refusal = ComposeProject(tmp_path / "half", TLS).run("config", check=False)
    assert refusal.returncode != 0
    assert "fullchain.pem" in refusal.stderr


def test_a_drain_ends_within_its_grace_period(services):
    for name in (*FRONTENDS, "worker"):
        assert settings_of(services[name]).drain_seconds + 10 <= seconds(services[name]["stop_grace_period"])


def test_a_model_may_take_an_hour_to_load(services):
    assert seconds(services["worker"]["healthcheck"]["start_period"]) >= 3600


@pytest.mark.parametrize("overrides", [(), (SPLIT,)], ids=["plain", "split"])
def test_an_empty_variable_is_as_good_as_none(tmp_path, overrides):
    # In one folder, since mounts have absolute paths.
    project = ComposeProject(tmp_path, *overrides)
    without = project.services()
    with (tmp_path / ".env").open("a") as settings:
        settings.writelines(f"{name}=\n" for name in VARIABLES if name != "COMPOSE_FILE")
    assert project.services() == without


def test_one_switch_splits_the_worker_in_two_with_a_gpu_each(tmp_path):
    project = ComposeProject(tmp_path)
    plain = project.services()
    example = (ROOT / ".env.example").read_text()
    (tmp_path / ".env").write_text(re.sub(rf"#(COMPOSE_FILE=.*{SPLIT})", r"\1", example))
    services = project.services()
    assert published(services) - published(plain) == {("prefill", "127.0.0.1", 9000)}
    ports = [port["published"] for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == len(set(ports))

    unsplit = plain.pop("worker")
    for name, role, gpu in (("worker", "decode", "0"), ("prefill", "prefill", "1")):
        service = services.pop(name)
        assert service["environment"] == unsplit["environment"] | {"TOKENBUS_ROLE": role}
        devices = service["deploy"]["resources"]["reservations"]["devices"]
        assert devices == [{"driver": "nvidia", "device_ids": [gpu], "capabilities": ["gpu"]}]
        assert ("build" in service) == (name == "worker")
        for field in unsplit.keys() - {"environment", "deploy", "build", "ports"}:
            assert service[field] == unsplit[field], field
    assert services == plain


def test_both_halves_get_the_model_and_its_options_and_prefill_its_own_too(tmp_path):
    settings = {"MODEL": "Qwen/Qwen3-8B", "WORKER_ARGS": "--dtype half", "PREFILL_ARGS": "--max-num-seqs 8"}
    services = ComposeProject(tmp_path, SPLIT, **settings).services()
    decode, prefill = (settings_of(services[name]) for name in ("worker", "prefill"))
    assert decode.model == prefill.model == "Qwen/Qwen3-8B"
    assert decode.engine_args == ("--dtype", "half")
    assert prefill.engine_args == ("--dtype", "half", "--max-num-seqs", "8")


def test_a_routes_folder_is_mounted_where_the_frontends_read_it(defaults, tmp_path):
    service = ComposeProject(tmp_path, ROUTES_FOLDER="./deploy/routes").services()["frontend-1"]
    mount, file = service["volumes"][1], settings_of(service).routes
    assert mount["target"] == str(file.parent)
    assert parse_routes(Path(mount["source"], file.name).read_bytes()).targets == set()
    assert settings_of(defaults["frontend-1"]).routes is None


def test_the_example_names_every_variable():
    files = [ROOT / "docker-compose.yml", ROOT / CPU, ROOT / SPLIT, ROOT / TLS]
    used = {name for file in files for name in re.findall(r"\$\{(\w+)", file.read_text())}
    assert used | {"COMPOSE_FILE"} == set(VARIABLES)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["unix", "windows"])
def test_settings_reach_the_processes_that_need_them(tmp_path, line_end):
    project = ComposeProject(
        tmp_path,
        MODEL="Qwen/Qwen3-8B",
        MODEL_NAME="qwen",
        HF_TOKEN="hf_secret",
        WORKER_ARGS="""--tool-call-parser hermes -tp 2 --hf-overrides '{"a": 1}'""",
        FRONTEND_ARGS="--processes 4",
        KEYS_FOLDER="./keys",
    )
    (tmp_path / ".env").write_text((tmp_path / ".env").read_text(), newline=line_end)
    services = project.services()
    worker, frontend = settings_of(services["worker"]), settings_of(services["frontend-2"])
    assert (worker.model, worker.tool_call_parser) == ("Qwen/Qwen3-8B", "hermes")
    assert worker.engine_args == ("-tp", "2", "--hf-overrides", '{"a": 1}')
    assert worker.served_model_name == frontend.expect_model == ("qwen",)
    assert frontend.processes == 4
    assert [name for name, service in services.items() if "hf_secret" in str(service)] == ["worker"]
    for name in (*FRONTENDS, "keys"):
        assert services[name]["volumes"][0]["source"] == str(tmp_path / "keys")


def test_images_are_pinned_and_ours_carry_the_release(services):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for service in services.values():
        name, tag = service["image"].split(":")
        assert re.match(r"\d+\.\d+\.\d+", tag)
        if name.startswith("tokenbus-"):
            assert (tag.removesuffix("-cpu"), service["pull_policy"]) == (version, "never")


def test_the_worker_image_has_the_vllm_that_its_pins_were_resolved_with(services):
    dockerfile = (ROOT / services["worker"]["build"]["dockerfile"]).read_text()
    arguments = dict(re.findall(r"ARG (\w+)=(\S+)", dockerfile)) | services["worker"]["build"].get("args", {})
    pinned = re.search(r"^vllm(-cpu)?==(\S+)", (ROOT / arguments["PINS"]).read_text(), re.MULTILINE)
    assert arguments["VLLM_IMAGE"] == f"vllm/vllm-openai{pinned[1] or ''}:v{pinned[2]}"
