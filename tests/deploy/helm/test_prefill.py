"""A model's prefill pool, as it is rendered."""

import json

import kubernetes_validate
import pytest
from cloudcoil.models.keda.v1alpha1 import ScaledObject

from tests.support.helm import CHART, GROUPS_API, container_of, helm, labels_of, pod_of, render
from tests.support.scrapes import promtool

ON = {"enabled": True}
MONITORING = {"serviceMonitor": ON, "prometheusUrl": "http://prometheus.example"}
POD_ADDRESS = {
    "name": "VLLM_NIXL_SIDE_CHANNEL_HOST",
    "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}},
}
DECODE, PREFILL = "tokenbus-worker-m", "tokenbus-prefill-m"
SPLIT = {
    "model": "m",
    "aliases": ["v1.5"],
    "replicas": 5,
    "gpus": 2,
    "chatTemplate": "{{ messages }}",
    "options": {"dtype": "half", "max-num-seqs": 256},
    "autoscaling": ON | {"minReplicas": 0, "maxReplicas": 9},
    "prefill": {
        "enabled": True,
        "gpus": 4,
        "options": {"max-num-seqs": None, "max-num-batched-tokens": 32768},
        "resources": {"requests": {"memory": "64Gi"}},
        "disruptionBudget": {"maxUnavailable": 2},
        "autoscaling": ON | {"maxReplicas": 3},
    },
}


def values_for(*models, **others):
    # With the operator's password, renderings can be compared.
    nats = {"bundled": {"passwordSecret": {"name": "bus"}}}
    return {"models": models, "monitoring": MONITORING, "nats": nats, **others}


def rendered(*models, **others):
    return render(values_for(*models, **others), "--api-versions", GROUPS_API)


def name_of(manifest):
    return manifest["metadata"]["name"]


def matches(peer, labels):
    return peer.get("podSelector", {"matchLabels": {"": ""}})["matchLabels"].items() <= labels.items()


def reaches_any_tcp_port(manifests, source, target):
    """Between pods with these labels."""
    return any(
        rule.get("ports") in (None, [{"protocol": "TCP"}])
        and (not rule.get("from") or any(matches(peer, source) for peer in rule["from"]))
        for policy in manifests.of("NetworkPolicy")
        if matches(policy["spec"], target)
        for rule in policy["spec"]["ingress"]
    )


@pytest.fixture(scope="module")
def split():
    return rendered(SPLIT, worker={"prefill": {"options": {"enforce-eager": True}}})


def test_the_manifests_are_valid(split):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values_for(SPLIT))
    for manifest in split:
        if manifest["kind"] == "ScaledObject":
            parsed = ScaledObject.model_validate(manifest)
            assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == manifest
        elif manifest["kind"] != "ServiceMonitor":
            for version in ("1.27", "1.37"):
                assert kubernetes_validate.validate(manifest, version, strict=True) == version


def test_a_pool_that_is_off_leaves_no_trace():
    plain = {key: value for key, value in SPLIT.items() if key != "prefill"}
    off = rendered(SPLIT | {"prefill": SPLIT["prefill"] | {"enabled": False}}, worker={"prefill": ON})
    assert off == rendered(plain, worker={"prefill": None})
    assert not [word for word in ("prefill", "--role", "NIXL") if word in json.dumps(off.workers)]


def test_turning_it_on_changes_only_the_role_and_address_of_the_models_workers(split):
    before = rendered(SPLIT | {"prefill": {}})
    (worker,) = before.workers
    assert [each for each in before if each not in split] == [worker]
    decoder = json.loads(json.dumps(split.named("Deployment", DECODE)))
    container_of(decoder)["args"].remove("--role=decode")
    container_of(decoder)["env"].remove(POD_ADDRESS)
    assert decoder == worker


def test_the_pool_has_the_models_settings_under_its_own(split):
    decode, prefill = (container_of(split.named("Deployment", name)) for name in (DECODE, PREFILL))
    assert set(decode["args"]) - set(prefill["args"]) == {
        "--role=decode",
        "--max-num-seqs=256",
        "--tensor-parallel-size=2",
    }
    assert set(prefill["args"]) - set(decode["args"]) == {
        "--role=prefill",
        "--enforce-eager",
        "--max-num-batched-tokens=32768",
        "--tensor-parallel-size=4",
    }
    assert prefill["env"] == decode["env"] and POD_ADDRESS in prefill["env"]
    assert prefill["resources"] == {"limits": {"nvidia.com/gpu": 4}, "requests": {"cpu": 2, "memory": "64Gi"}}
    assert decode["resources"]["requests"]["memory"] == "8Gi"
    assert {"name": "config", "configMap": {"name": PREFILL}} in pod_of(split.workers[1])["volumes"]
    assert split.named("ConfigMap", PREFILL)["data"] == split.named("ConfigMap", DECODE)["data"]


def test_one_models_pool_changes_no_others():
    defaults = {"prefill": ON | {"env": {"A": "1"}}}
    alone = rendered({"model": "b"}, worker=defaults).workers
    both = rendered({"model": "a", "prefill": {"env": {"B": "2"}}}, {"model": "b"}, worker=defaults).workers
    assert len(alone) == 2 and both[2:] == alone


def test_the_pool_takes_neither_replicas_nor_autoscaling_from_the_model():
    manifests = rendered(SPLIT | {"prefill": ON})
    assert manifests.named("Deployment", PREFILL)["spec"]["replicas"] == 1
    assert list(map(name_of, manifests.of("ScaledObject"))) == [DECODE]


@pytest.mark.parametrize("prefill", [ON, ON | {"autoscaling": ON}])
def test_values_from_before_there_were_pools_get_the_same_defaults(prefill):
    model = SPLIT | {"prefill": prefill}
    assert rendered(model, worker={"prefill": None}) == rendered(model)


def test_each_pool_has_its_own_pods_and_budget_and_both_are_scraped_and_on_the_bus(split):
    for name, may_go in ((DECODE, 1), (PREFILL, 2)):
        pool, budget = split.named("Deployment", name), split.named("PodDisruptionBudget", name)["spec"]
        assert split.selected(pool["spec"]["selector"]["matchLabels"]) == [pool]
        assert (budget["selector"], budget["maxUnavailable"]) == (pool["spec"]["selector"], may_go)
        assert pool in split.selected(split.named("Service", "tokenbus-admin-worker")["spec"]["selector"])
        clients = split.named("NetworkPolicy", "tokenbus-nats")["spec"]["ingress"][0]["from"]
        assert any(matches(peer, labels_of(pool)) for peer in clients)


@pytest.mark.parametrize(
    ("flex", "counted"),
    [({}, 0), ({"queued_flex": 0, "running_flex": 0}, 0), ({"queued_flex": 500, "running_flex": 0}, 1)],
)
def test_each_pool_scales_on_its_own_signal_where_flex_work_counts_once(split, tmp_path, flex, counted):
    gauges = {"queued": 100, "running": 20, "prefilling": 3, **flex}
    scraped = 'namespace="llm",service="tokenbus-admin-frontend"'
    series = [
        {
            "series": f'tokenbus_{gauge}_requests{{{scraped},model="{model}",pod="{pod}"}}',
            "values": str(value),
        }
        for gauge, value in gauges.items()
        for model in ("m", "other")
        for pod in "ab"
    ]
    expectations = []
    for name, signal, limits in ((DECODE, 240 + counted, (0, 9, "64")), (PREFILL, 6, (1, 3, "4"))):
        scaler = split.named("ScaledObject", name)["spec"]
        trigger = scaler["triggers"][0]["metadata"]
        assert scaler["scaleTargetRef"]["name"] == name
        assert (scaler["minReplicaCount"], scaler["maxReplicaCount"], trigger["threshold"]) == limits
        expectations.append({"expr": trigger["query"], "eval_time": "0m", "exp_samples": [{"value": signal}]})
    test = {"interval": "1m", "input_series": series, "promql_expr_test": expectations}
    (path := tmp_path / "signals.yml").write_text(json.dumps({"tests": [test]}))
    promtool("test", "rules", path)


def test_only_the_pools_of_one_model_reach_each_others_ports():
    manifests = rendered(
        {"model": "a", "prefill": ON},
        {"model": "a", "name": "a2", "aliases": ["a"], "prefill": ON},
        {"model": "b", "prefill": ON},
        {"model": "b", "name": "whole"},
    )
    pods = {name_of(each).removeprefix("tokenbus-"): labels_of(each) for each in manifests.workloads}
    open_ways = {
        (source, target)
        for source in pods
        for target in pods
        if reaches_any_tcp_port(manifests, pods[source], pods[target])
    }
    pairs = [("a", "a"), ("a", "a2"), ("a2", "a"), ("a2", "a2"), ("b", "b")]
    one_way = {(f"prefill-{one}", f"worker-{other}") for one, other in pairs}
    assert open_ways == one_way | {(target, source) for source, target in one_way}


def test_a_pool_on_several_nodes_transfers_from_every_pod():
    manifests = rendered({"model": "m", "prefill": ON | {"nodes": 2}})
    decoder = labels_of(manifests.named("Deployment", DECODE))
    group = manifests.named("LeaderWorkerSet", PREFILL)["spec"]["leaderWorkerTemplate"]
    leader, follower = group["leaderTemplate"], group["workerTemplate"]
    for pod in (leader, follower):
        (container,), labels = pod["spec"]["containers"], pod["metadata"]["labels"]
        assert "--role=prefill" in container["args"] and POD_ADDRESS in container["env"]
        assert reaches_any_tcp_port(manifests, decoder, labels)
        assert reaches_any_tcp_port(manifests, labels, decoder)
        assert reaches_any_tcp_port(manifests, follower["metadata"]["labels"], labels)


def test_long_names_give_the_pools_distinct_legal_names():
    names = ["a" * 90 + "1", "a" * 90 + "2", "m", "prefill-m"]
    values = values_for(*({"model": "m", "name": name} for name in names), worker={"prefill": ON})
    pools = {name_of(each) for each in render(values, release="x" * 53).workers}
    assert len(pools) == 8 and max(map(len, pools)) <= 63 - len("keda-hpa-")
