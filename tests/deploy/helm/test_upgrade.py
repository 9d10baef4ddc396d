"""Helm against a real API server and its controllers. There is no node, so pods stay pending."""

import itertools
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.control_plane import ControlPlane, Release
from tests.support.helm import CHART, Refused, container_of
from tests.support.processes import wait_until
from tests.support.releases import RELEASED, export

KEYS = {"apiKeys": {"content": "#"}}
ROUTE = {"enabled": True, "parentRefs": [{"name": "public"}], "hostnames": ["llm.example.com"]}
EVERYTHING = Path(__file__).with_name("everything.yaml").read_text()
FRONTEND, WORKER = "deployment/tokenbus-frontend", "deployment/tokenbus-worker-smol"
OTHERS_KINDS = {
    "HTTPRoute": "gateway.networking.k8s.io/v1",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
}
# Helm 4 patches as Helm 3 did with this flag, and for any release that Helm 3 installed.
either_helm = pytest.mark.parametrize("mode", ["--server-side=true", "--server-side=false"])
_numbers = itertools.count()


def definition(kind, api):
    """Makes another project's kind known, with any content and no controller."""
    group, version = api.split("/")
    plural = f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {
            "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
        },
    }
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
    }


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("kubernetes"), nats=False) as processes:
        plane = ControlPlane(processes)
        plane.apply(*itertools.starmap(definition, OTHERS_KINDS.items()))
        plane.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
        yield plane


@pytest.fixture(scope="module")
def released_chart(tmp_path_factory):
    return export(RELEASED, tmp_path_factory.mktemp("released") / "source") / "deploy/helm/tokenbus"


@pytest.fixture
def release(plane):
    return Release(plane, f"test-{next(_numbers)}")


def replicas(release, workload=FRONTEND):
    return release.get(workload)["spec"]["replicas"]


def password(release):
    return release.get("secret/tokenbus-nats")["data"]["password"]


def test_the_controllers_make_every_pod_under_the_restricted_policy_and_uninstall_removes_them(release):
    release.install()
    wanted = {"frontend": 2, "worker": 1, "nats": 3}
    wait_until(lambda: {each: len(release.pods(each)) for each in wanted} == wanted, "the pods")
    release.helm("uninstall", "tokenbus")
    wait_until(lambda: not release.get("pods")["items"], "the pods to go")
    assert len(release.get("persistentvolumeclaims")["items"]) == 3


@either_helm
def test_the_released_chart_upgrades_to_this_one_and_rolls_back(release, released_chart, mode):
    def state():
        workloads = release.get("deployments,statefulsets")["items"]
        return {each["metadata"]["name"]: each["spec"]["template"] for each in workloads}

    release.install(EVERYTHING, mode, chart=released_chart)
    before = state()
    release.install(EVERYTHING)
    after = state()
    assert after.keys() == before.keys() and after != before
    assert after["tokenbus-nats"] == before["tokenbus-nats"]
    release.helm("rollback", "tokenbus")
    assert state() == before


def test_the_released_values_can_be_reused_with_a_new_route(release, released_chart):
    release.install(KEYS, chart=released_chart)
    before = password(release)
    release.install({"httpRoute": ROUTE}, "--reuse-values")
    assert release.get("httproute/tokenbus")["spec"]["rules"][0]["timeouts"] == {"request": "0s"}
    assert password(release) == before


def test_a_generated_password_survives_an_upgrade_and_a_rollback(release):
    release.install()
    before = password(release)
    release.install({"worker": {"replicas": 3, "options": {"max-model-len": 7}}})
    assert (password(release), replicas(release, WORKER)) == (before, 3)
    release.helm("rollback", "tokenbus")
    assert (password(release), replicas(release, WORKER)) == (before, 1)
    assert "--max-model-len=7" not in container_of(release.get(WORKER))["args"]


def test_an_upgrade_that_forgets_the_keys_is_refused(release):
    release.install(KEYS)
    with pytest.raises(Refused, match="would turn the release's API keys off"):
        release.install({"worker": {"replicas": 2}})
    release.install({"apiKeys": {"allowPublicWithoutKeys": True}})


@either_helm
def test_autoscaling_starts_from_the_running_replicas_and_upgrades_leave_its_count(release, mode):
    def scaled(at_least):
        return {
            "frontend": {"autoscaling": {"enabled": True, "minReplicas": at_least}},
            "worker": {"autoscaling": {"enabled": True, "query": "1"}},
            "monitoring": {"prometheusUrl": "http://prometheus.example"},
        }

    release.install({"frontend": {"replicas": 4}, "worker": {"replicas": 4}}, mode)
    release.install(scaled(2))
    assert (replicas(release), replicas(release, WORKER)) == (4, 4)
    release.install(scaled(6))
    wait_until(lambda: replicas(release) == 6, "the autoscaler")
    release.install(scaled(2))
    assert (replicas(release), replicas(release, WORKER)) == (6, 4)


@pytest.mark.parametrize("is_released", [False, True])
def test_an_upgrade_after_kubectl_scale_keeps_the_count_and_says_so(release, released_chart, is_released):
    release.install(chart=released_chart if is_released else CHART)
    release.kubectl("scale", FRONTEND, "--replicas=5")
    release.kubectl("scale", WORKER, "--replicas=0")
    for length in (7, 8):
        notes = release.install({"worker": {"options": {"max-model-len": length}}})
        assert (replicas(release), replicas(release, WORKER)) == (5, 0)
    assert "tokenbus-frontend was scaled by hand, and stays at 5" in notes
    assert f"scale {WORKER} --replicas 1" in notes
    release.helm("rollback", "tokenbus")
    assert "--max-model-len=7" in container_of(release.get(WORKER))["args"]
    assert replicas(release) == 5


def test_a_new_count_in_the_values_is_never_ignored_for_one_set_by_hand(release):
    release.install()
    release.kubectl("scale", FRONTEND, "--replicas=5")
    for _ in range(2):
        with pytest.raises(Refused, match=r"conflict.*\.spec\.replicas"):
            release.install({"frontend": {"replicas": 3}})
    release.install({"frontend": {"replicas": 3}}, "--force-conflicts")
    assert replicas(release) == 3
    assert "by hand" not in release.install({"frontend": {"replicas": 4}})
    assert replicas(release) == 4


def test_a_model_moves_to_several_nodes_is_scaled_and_moves_back(release):
    group = "leaderworkerset/tokenbus-worker-smol"
    release.install()
    assert f"s {group}" in release.install({"worker": {"nodes": 2}})
    assert not release.kubectl("get", WORKER, "--ignore-not-found")
    release.kubectl("scale", group, "--replicas=3")
    release.install({"worker": {"nodes": 2, "gpus": 8}})
    assert replicas(release, group) == 3
    release.helm("rollback", "tokenbus", "1")
    assert replicas(release, WORKER) == 1 and not release.kubectl("get", group, "--ignore-not-found")


@either_helm
def test_a_released_model_gains_a_prefill_pool_in_place_and_loses_it_again(release, released_chart, mode):
    prefill = "deployment/tokenbus-prefill-smol"
    release.install({"worker": {"replicas": 2}}, mode, chart=released_chart)
    before = release.get(WORKER)
    assert prefill in release.install({"worker": {"prefill": {"enabled": True}}}, "--reuse-values")
    after = release.get(WORKER)
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert "--role=decode" in container_of(after)["args"]
    assert (replicas(release, WORKER), replicas(release, prefill)) == (2, 1)

    def pools():
        return {pod["metadata"]["labels"]["tokenbus/deployment"] for pod in release.pods("worker")}

    wait_until(lambda: pools() == {"tokenbus-worker-smol", "tokenbus-prefill-smol"}, "both pools' pods")
    release.install({"worker": {"prefill": {"enabled": False}}}, "--reuse-values")
    assert not release.kubectl("get", prefill, "--ignore-not-found")
    assert "--role=decode" not in container_of(release.get(WORKER))["args"]


def test_the_notes_say_how_to_reach_the_endpoint_and_name_idle_gpus(release):
    def notes(values):
        return release.install(values, "--dry-run=server").partition("NOTES:")[2]

    private = notes({})
    assert f"rollout status {WORKER}" in private and "idle" not in private
    assert "port-forward service/tokenbus 8000:80" in private and "There are no API keys" in private
    for entrance in ({"ingress": {"enabled": True, "host": "llm.example.com"}}, {"httpRoute": ROUTE}):
        public = notes(KEYS | entrance)
        assert 'curl https://llm.example.com/v1/models -H "Authorization: Bearer $KEY"' in public
        assert "There are no API keys" not in public
    assert "reserves 5 GPU(s)" in notes({"worker": {"gpus": 8, "options": {"pipeline-parallel-size": 3}}})
