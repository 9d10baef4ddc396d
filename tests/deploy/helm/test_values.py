"""Values reach the product as they were meant, and bad ones are refused."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.deploy_tools import ROOT
from tests.support.helm import GROUPS_API, Refused, container_of, pod_of, ports_of, render
from tests.support.rendered_pods import RenderedPods
from tokenbus_frontend.edge.routes import parse_routes
from tokenbus_frontend.request.template import RequestTemplate

INGRESS = {"enabled": True, "host": "llm.example.com"}
SECRET = {"name": "s"}


def model(**settings):
    return {"models": [{"model": "org/m", **settings}]}


def external(**settings):
    return {"nats": {"external": {"url": "nats://bus.example", **settings}}}


def test_every_command_parses_and_drains_within_its_grace_period(install):
    for pod in install.of("frontend") + install.of("worker"):
        settings = pod.settings()
        assert (settings.admin_host, settings.admin_port) == ("", ports_of(pod.workload)["admin"])
        assert settings.drain_seconds + 10 <= pod_of(pod.workload)["terminationGracePeriodSeconds"]
        assert settings.namespace == "llm-tokenbus"


def test_frontends_expect_every_name_that_workers_serve(install):
    served = {name for pod in install.of("worker") for name in pod.settings().served_model_name}
    assert set(install.of("frontend")[0].settings().expect_model) == served


def test_workers_have_a_user_name_and_somewhere_to_write(install):
    for pod in install.of("worker"):
        mounts = [each for each in pod.container["volumeMounts"] if not each.get("readOnly")]
        writable = {each["mountPath"] for each in mounts}
        variables = pod.environment()
        assert {variables["HOME"], variables["HF_HOME"], "/tmp", "/dev/shm"} <= writable
        assert variables["USER"]


def test_a_models_settings_reach_its_workers(installs):
    pod = installs["everything"].of("worker")[0]
    settings, spec = pod.settings(), pod_of(pod.workload)
    assert settings.served_model_name == ("Qwen/Qwen3-32B", "qwen")
    assert (settings.reasoning_parser, settings.log_format, settings.drain_seconds) == ("qwen3", "json", 600)
    assert settings.engine_args == (
        *("--cudagraph-capture-sizes", "1", "2", "4"),
        "--no-enable-prefix-caching",
        "--enforce-eager",
        "--gpu-memory-utilization=0.85",
        '--hf-overrides={"max_position_embeddings":2000000}',
        "--max-model-len=1000000",
        "--max-num-seqs=128",
        "--tensor-parallel-size=4",
    )
    template = "  {% for m in messages %}\t<{{ m.role }}> é\r\n{% endfor %}\n\n"
    assert pod.read(settings.chat_template) == template
    assert {"HF_TOKEN": "hf_1", "VLLM_RPC_TIMEOUT": "10000000"}.items() <= pod.environment().items()
    assert pod.container["image"].startswith("registry.example.com:5000/team/tokenbus-worker:")
    assert pod.container["resources"]["limits"] == {"nvidia.com/gpu": 4}
    assert (spec["nodeSelector"], spec["runtimeClassName"]) == ({"gpu": "h100", "pool": "gpu"}, "nvidia")


@pytest.mark.vllm
def test_vllm_parses_the_rendered_engine_options(installs):
    program = (
        "import sys; from vllm.engine.arg_utils import AsyncEngineArgs;"
        "from vllm.utils.argparse_utils import FlexibleArgumentParser;"
        "o = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser()).parse_args();"
        "print(o.max_model_len, o.enable_prefix_caching, o.hf_overrides, o.cudagraph_capture_sizes)"
    )
    arguments = installs["everything"].of("worker")[0].settings().engine_args
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert output.splitlines()[-1] == "1000000 False {'max_position_embeddings': 2000000} [1, 2, 4]"


def test_zero_an_empty_list_and_null_override_the_defaults(installs):
    pod = installs["everything"].of("worker")[-1]
    assert pod.settings().engine_args == ()
    assert pod.container["resources"]["limits"] == {}
    assert not {"tolerations", "nodeSelector"} & pod_of(pod.workload).keys()
    assert render(model(replicas=0)).workers[0]["spec"]["replicas"] == 0


def test_a_worker_that_asks_for_no_gpu_sees_none(installs):
    first, *_, last = installs["everything"].of("worker")
    assert "NVIDIA_VISIBLE_DEVICES" not in first.environment()
    assert last.environment()["NVIDIA_VISIBLE_DEVICES"] == "void"


def test_a_repository_with_a_host_gets_no_registry(everything):
    assert container_of(everything.workers[-1])["image"] == "other.example/cpu-worker:7"


def test_an_empty_key_file_leaves_keys_on(installs):
    (pod,) = installs["smallest"].of("frontend")
    assert pod.read(pod.settings().api_keys) == ""


def test_a_long_load_outlasts_neither_probes_nor_the_rollout(everything):
    large, small = everything.workers
    probe = container_of(large)["startupProbe"]
    assert 7201 <= probe["periodSeconds"] * probe["failureThreshold"] < 7210
    assert large["spec"]["progressDeadlineSeconds"] > 7210 + pod_of(large)["terminationGracePeriodSeconds"]
    assert large["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    assert small["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_the_frontends_settings_reach_it(installs, tmp_path):
    (pod,) = installs["everything"].of("frontend")
    settings, file = pod.settings(), tmp_path / "template.json"
    assert (settings.host, settings.port) == ("", ports_of(pod.workload)["http"])
    assert (settings.store_max_bytes, str(settings.usage_log)) == (5_000_000_000, "-")
    assert settings.cors_origin == ("https://a.example", "https://b.example")
    assert (settings.nats_user, settings.nats_password) == ("tokenbus", "sesame")
    file.write_text(pod.read(settings.request_template))
    template = RequestTemplate.load(file)
    assert (template.model, template.sampling.max_tokens, template.sampling.temperature) == (
        "small",
        10**6,
        0,
    )


def test_an_external_nats_gets_its_files_and_replaces_the_charts(installs):
    install = installs["external"]
    assert "tokenbus-nats" not in json.dumps(install.manifests)
    for pod in install.pods:
        settings = pod.settings()
        files = (settings.nats_credentials, settings.nats_ca, settings.nats_cert, settings.nats_key)
        assert [pod.read(file) for file in files] == ["credentials", "ca", "cert", "key"]
        assert settings.nats == "tls://a.example:4222,tls://b.example:4222"


@pytest.mark.parametrize(
    ("login", "expected"),
    [({"user": "007", "passwordSecret": SECRET}, ("007", "p", "")), ({"tokenSecret": SECRET}, ("", "", "t"))],
)
def test_an_external_nats_gets_its_login(login, expected):
    for pod in RenderedPods(render(external(**login)), {"s": {"password": "p", "token": "t"}}).pods:
        settings = pod.settings()
        assert (settings.nats_user, settings.nats_password, settings.nats_token) == expected


@pytest.mark.parametrize("password", ["", "se/same", "sesame\n", 'se"same'])
def test_nats_refuses_a_password_that_it_would_misread(installs, password):
    command = installs["defaults"].of("nats")[0].container["command"]
    done = subprocess.run(command, env={"PASSWORD": password}, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "may hold only letters" in done.stderr and "same" not in done.stderr


def test_routes_reach_the_frontend_and_a_change_replaces_no_pod():
    def frontend(weight):
        routes = {"gpt-4.1*": {"models": {"small": weight, "org/v1.5": 0.5}, "fallbacks": ["small"]}}
        return RenderedPods(render({"frontend": {"routes": routes}}), {}).of("frontend")[0]

    pod = frontend(9)
    route = parse_routes(pod.read(pod.settings().routes).encode()).match("gpt-4.1-mini")
    assert (route.weights, route.fallbacks) == ({"small": 9, "org/v1.5": 0.5}, ("small",))
    assert frontend(1).workload == pod.workload


def test_files_that_are_read_once_replace_pods_and_keys_do_not():
    def pods(keys="#", temperature=0, template="a"):
        frontend = {"requestTemplate": {"temperature": temperature}}
        manifests = render(
            {"apiKeys": {"content": keys}, "frontend": frontend, **model(chatTemplate=template)}
        )
        return {container_of(each)["name"]: each["spec"]["template"] for each in manifests.workloads}

    before = pods()

    def replaced(**change):
        return [name for name, pod in pods(**change).items() if pod != before[name]]

    assert replaced(keys="# more") == []
    assert replaced(temperature=1) == ["frontend"]
    assert replaced(template="b") == ["worker"]


def test_an_open_endpoint_takes_the_operators_word():
    assert render({"ingress": INGRESS, "apiKeys": {"allowPublicWithoutKeys": True}}).of("Ingress")


def test_the_manuals_values_render():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert render(example, "--set", "apiKeys.content=#", "--api-versions", GROUPS_API)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"ingress": INGRESS}, "would open the API to anyone"),
        ({"frontend": {"service": {"type": "LoadBalancer"}}}, "would open the API to anyone"),
        ({"frontend": {"service": {"type": "NodePort"}}}, "would open the API to anyone"),
        ({"httpRoute": {"enabled": True, "parentRefs": [SECRET]}}, "would open the API to anyone"),
        ({"httpRoute": {"enabled": True}, "apiKeys": {"content": "#"}}, "needs httpRoute.parentRefs"),
        ({"httpRoute": {"hostnames": ["https://llm.example.com"]}}, "httpRoute.hostnames"),
        ({"httpRoute": {"timeout": "1 hour"}}, "httpRoute.timeout"),
        ({"ingress": {"enabled": True}, "apiKeys": {"content": "#"}}, "needs ingress.host"),
        ({"ingress": {"host": "https://llm.example.com"}}, "ingress.host"),
        ({"apiKeys": {"content": "#", "existingSecret": SECRET}}, "not both"),
        ({"apiKeys": {"allowPublicWithoutKeys": "false"}}, "allowPublicWithoutKeys"),
        ({"frontends": {}}, "frontends"),
        ({"frontend": {"lameDuckSeconds": 30, "drainSeconds": 20}}, "cannot be longer"),
        (
            {"frontend": {"options": {"api-keys": "/k"}}},
            "frontend: the chart sets the option api-keys itself",
        ),
        ({"frontend": {"autoscaling": {"enabled": True}, "resources": None}}, "needs frontend.resources"),
        ({"frontend": {"autoscaling": {"minReplicas": 11}}}, "above maxReplicas"),
        ({"models": [{"name": "m"}]}, "models.0.*model"),
        (
            {"models": [{"model": "m"}, {"model": "m"}]},
            r"models\[0\] \(m\) and models\[1\] \(m\) need different",
        ),
        (
            {"models": [{"model": "a"}, {"model": "b", "aliases": ["a"]}]},
            "the name a would mean both a and b",
        ),
        (model(prefill={"gpu": 2}), "models.0.prefill.*gpu"),
        (model(prefill={"model": "other"}), "models.0.prefill.*model"),
        (model(prefill={"enabled": "yes"}), "models.0.prefill.enabled"),
        (model(prefill={"enabled": True}, options={"role": "both"}), "option role itself; see prefill"),
        (
            model(prefill={"enabled": True, "options": {"drain-seconds": 9}}),
            r"models\[0\] \(org/m\), prefill: .* see drainSeconds",
        ),
        (
            model(prefill={"enabled": True, "autoscaling": {"enabled": True, "minReplicas": 0}}),
            "prefill: autoscaling.minReplicas must be at least 1",
        ),
        (
            model(prefill={"enabled": True, "autoscaling": {"enabled": True}}),
            "prefill: autoscaling needs monitoring.prometheusUrl",
        ),
        (model(gpu=2), "models.0.*gpu"),
        (model(gpus=0.5), "models.0.gpus"),
        (model(nodes=0), "models.0.nodes"),
        (model(nodes=2), "several nodes need the LeaderWorkerSet controller"),
        (model(nodes=2, options={"engine": "sim"}), "the simulator runs on one node"),
        (model(nodes=2, options={"node-rank": 1}), "sets the option node-rank itself; see nodes"),
        (model(name=7), "models.0.name"),
        (model(sharedMemory="8GB"), "models.0.sharedMemory"),
        (model(disruptionBudget={"maxUnavailable": 0}), "maxUnavailable"),
        (model(options={"--max-model-len": 1}), "--max-model-len"),
        (model(options={"drain-seconds": 900}), r"models\[0\] \(org/m\): .* see drainSeconds"),
        (model(options={"nats-password": "p"}), "see nats.external"),
        (model(options={"chat-template": "/t"}, chatTemplate="t"), "not both"),
        (model(resources={"limits": {"nvidia.com/gpu": 2}}), "with gpus"),
        (model(autoscaling={"enabled": True}), "needs monitoring.prometheusUrl"),
        (
            {**model(autoscaling={"enabled": True}), "monitoring": {"prometheusUrl": "http://p.example"}},
            "needs monitoring.serviceMonitor",
        ),
        ({"modelCache": {"hostPath": "/m", "existingClaim": "c"}}, "choose one"),
        ({"nats": {"bundled": {"replicas": 2}}}, "nats.bundled.replicas"),
        (external(url="nats://me:word@bus.example"), "would show its credentials"),
        (external(url="", tokenSecret=SECRET), "no url"),
        (external(tokenSecret=SECRET, credentialsSecret=SECRET), "choose one"),
        (external(user="me"), "user and passwordSecret go together"),
        (external(certSecret=SECRET), "certSecret and keySecret go together"),
    ],
)
def test_bad_values_are_refused_with_the_reason(bad, message):
    with pytest.raises(Refused, match=message):
        render(bad)
