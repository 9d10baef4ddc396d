"""The chart's pods under a real kubelet, reached through their Service."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

from tests.support.deploy_tools import find_tool
from tests.support.helm import render
from tests.support.node import url_of
from tests.support.processes import try_get, wait_until
from tests.support.steady_load import SteadyLoad

ANSWER = "From the chart."


def client(site):
    direct = httpx.Client(trust_env=False)
    return openai.OpenAI(base_url=f"{site.url}/v1", api_key=site.key, max_retries=0, http_client=direct)


def streamed_answer(site):
    messages = [{"role": "user", "content": "Hi"}]
    stream = client(site).chat.completions.create(model="", messages=messages, stream=True)
    return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)


def all_pods(site):
    return [pod for each in ("frontend", "worker", "nats") for pod in site.pods(each)]


def ids_of(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_the_quickstart_answers_those_who_have_a_key(site):
    assert streamed_answer(site) == ANSWER
    assert httpx.get(f"{site.url}/v1/models", trust_env=False).status_code == 401
    assert try_get(f"{site.url}/console")
    status = site.kubectl("exec", "deployment/tokenbus-frontend", "--", "tokenbus", "status", "--json")
    assert json.loads(status)["models"]["Org/Smol+1.5"]["workers"] == 2


def test_models_of_different_kinds_share_a_release(site):
    api = client(site)
    assert [api.models.retrieve(name).abilities for name in ("smol", "mini")] == [
        ["generate", "images"],
        ["embed"],
    ]
    assert len(api.embeddings.create(model="mini", input=["a", "b"]).data) == 2


def test_nats_takes_its_password_and_no_pod_logs_it(site):
    def reply_to(login):
        with socket.create_connection((address, 4222), timeout=60) as connection:
            connection.sendall(f"CONNECT {json.dumps(login)}\r\n".encode())
            with connection.makefile() as lines:
                lines.readline()
                return lines.readline().strip()

    address = site.get("service/tokenbus-nats")["spec"]["clusterIP"]
    assert reply_to({"user": "tokenbus", "pass": site.password}) == "+OK"
    assert reply_to({}) == "-ERR 'Authorization Violation'"
    logs = site.kubectl("logs", "--selector=app.kubernetes.io/name=tokenbus", "--tail=-1")
    assert "Server is ready" in logs and site.password not in logs


def test_a_new_key_reaches_the_running_frontends(site):
    before, key = ids_of(all_pods(site)), site.add_key("team-b")
    site.deploy()
    for pod in site.pods("frontend"):
        url = url_of(pod["status"]["podIP"], 8000)
        wait_until(lambda url=url: try_get(f"{url}/v1/models", {"x-api-key": key}), "the new key")
    assert ids_of(all_pods(site)) == before


def test_replacing_every_pod_under_load_loses_no_request_and_no_stored_response(site):
    stored = client(site).responses.create(input="Hi", store=True)
    before = all_pods(site)
    assert not any(each["restartCount"] for pod in before for each in pod["status"]["containerStatuses"])
    with SteadyLoad(site.url, site.key, "smol") as load:
        load.wait_for_more()
        site.kubectl("rollout", "restart", "statefulset,deployment")
        site.wait_for_rollout()
        # Sooner than the frontends' grace period, so they left by themselves.
        wait_until(lambda: not ids_of(before) & ids_of(all_pods(site)), "the old pods to go")
        load.wait_for_more()
    print(f"{load.completed} answers")
    assert load.failures == []
    assert client(site).responses.retrieve(stored.id).output_text == ANSWER


def frontend_gauges(site, namespace):
    """With the labels that the Prometheus operator adds for a ServiceMonitor."""
    service, series = "tokenbus-admin-frontend", {}
    (part,) = site.get("endpointslices", f"--selector=kubernetes.io/service-name={service}")["items"]
    for pod in part["endpoints"]:
        text = try_get(url_of(pod["addresses"][0], part["ports"][0]["port"]) + "/metrics").text
        added = {"namespace": namespace, "service": service, "pod": pod["targetRef"]["name"]}
        for family in text_string_to_metric_families(text):
            for sample in family.samples if family.type == "gauge" else []:
                pairs = ",".join(
                    f"{name}={json.dumps(value)}" for name, value in (sample.labels | added).items()
                )
                series[f"{sample.name}{{{pairs}}}"] = sample.value
    return series


def assert_the_autoscaler_counts(site, requests, file):
    monitoring = {"serviceMonitor": {"enabled": True}, "prometheusUrl": "http://prometheus.example"}
    models = [{**site.values["models"][0], "autoscaling": {"enabled": True}}]
    (scaler,) = render({"models": models, "monitoring": monitoring}).of("ScaledObject")

    def counted():
        series = frontend_gauges(site, scaler["metadata"]["namespace"])
        queued = sum(value for name, value in series.items() if name.startswith("tokenbus_queued_requests"))
        return series if queued == requests else None

    query = scaler["spec"]["triggers"][0]["metadata"]["query"]
    test = {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": str(value)} for name, value in wait_until(counted).items()
        ],
        "promql_expr_test": [{"expr": query, "exp_samples": [{"labels": "{}", "value": requests}]}],
    }
    file.write_text(json.dumps({"tests": [test]}))
    subprocess.run([find_tool("promtool"), "test", "rules", file], check=True)


def test_requests_for_a_model_at_zero_wait_and_count_for_its_autoscaler(site, tmp_path):
    workers = site.get("deployments", "--selector=app.kubernetes.io/component=worker")["items"]
    (name,) = (each["metadata"]["name"] for each in workers if "smol" in each["metadata"]["name"])
    site.kubectl("scale", "deployment", name, "--replicas=0")
    wait_until(lambda: len(site.pods("worker")) == 1, "the workers to go")
    assert_the_autoscaler_counts(site, 0, tmp_path / "idle.yml")
    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(streamed_answer, site) for _ in range(2)]
        assert_the_autoscaler_counts(site, 2, tmp_path / "waiting.yml")
        site.kubectl("scale", "deployment", name, "--replicas=2")
        assert [answer.result() for answer in answers] == [ANSWER] * 2
    site.wait_for_rollout()
