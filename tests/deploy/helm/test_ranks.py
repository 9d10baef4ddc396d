"""A worker's GPUs are all put to use, on one node or on several."""

import re

import pytest

from tests.support.helm import GROUPS_API, container_of, render
from tokenbus.command_line import parse_command_line
from tokenbus.up.gpus import gpus_per_worker


def rendered(others=None, **settings):
    return render({"models": [{"model": "m", **settings}], **(others or {})}, "--api-versions", GROUPS_API)


def settings_of(container, index=0):
    """With the variables that the LeaderWorkerSet controller gives each pod."""
    variables = {"LWS_LEADER_ADDRESS": "leader.example", "LWS_WORKER_INDEX": str(index)}
    arguments = [re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], each) for each in container["args"]]
    return parse_command_line(arguments, {}).worker_settings()


def templates_of(manifests):
    (group,) = manifests.of("LeaderWorkerSet")
    return [group["spec"]["leaderWorkerTemplate"][each] for each in ("leaderTemplate", "workerTemplate")]


@pytest.mark.parametrize(
    ("gpus", "options"),
    [
        (8, {}),
        (8, {"data-parallel-size": 2}),
        (8, {"data-parallel-size": "8"}),
        (8, {"data-parallel-size": None}),
        (2, {"pipeline-parallel-size": 2}),
        (8, {"pipeline-parallel-size": 2, "prefill-context-parallel-size": 2}),
        (8, {"data-parallel-size": 4, "data-parallel-size-local": 2}),
        (4, {"data-parallel-size": 4, "data-parallel-rank": 0}),
        (8, {"nnodes": 2, "pipeline-parallel-size": 2}),
    ],
)
def test_a_worker_uses_every_gpu_that_it_reserves(gpus, options):
    container = container_of(*rendered(gpus=gpus, options=options).workers)
    assert container["resources"]["limits"] == {"nvidia.com/gpu": gpus}
    assert gpus_per_worker(settings_of(container).engine_args) == gpus


def test_a_tensor_parallel_size_of_the_operators_is_left_alone():
    container = container_of(*rendered(gpus=8, options={"tensor-parallel-size": 2}).workers)
    assert settings_of(container).engine_args == ("--tensor-parallel-size=2",)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, {"--pipeline-parallel-size=3", "--tensor-parallel-size=8"}),
        ({"data-parallel-size": 6}, {"--data-parallel-size=6", "--tensor-parallel-size=4"}),
        ({"tensor-parallel-size": 24}, {"--tensor-parallel-size=24"}),
    ],
)
def test_a_groups_pods_form_one_engine_on_all_their_gpus(options, sizes):
    manifests = rendered(nodes=3, gpus=8, options=options)
    assert not manifests.workers
    assert manifests.of("LeaderWorkerSet")[0]["spec"]["leaderWorkerTemplate"]["size"] == 3
    leader, follower = (each["spec"]["containers"][0] for each in templates_of(manifests))
    for index, container in enumerate([leader, follower, follower]):
        settings = settings_of(container, index)
        assert settings.headless == (index > 0)
        place = {"--nnodes=3", "--master-addr=leader.example", f"--node-rank={index}"}
        assert set(settings.engine_args) == sizes | place
        assert (
            gpus_per_worker(settings.engine_args) == container["resources"]["limits"]["nvidia.com/gpu"] == 8
        )


def test_followers_reach_their_group_but_not_the_bus_and_are_not_scraped():
    manifests = rendered(nodes=2)
    leader, follower = templates_of(manifests)

    def selected(labels):
        return [each for each in (leader, follower) if labels.items() <= each["metadata"]["labels"].items()]

    policy = manifests.named("NetworkPolicy", "tokenbus-worker-m")["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    assert selected(policy["podSelector"]["matchLabels"]) == [leader, follower]
    assert not manifests.selected(policy["podSelector"]["matchLabels"])
    budget = manifests.named("PodDisruptionBudget", "tokenbus-worker-m")["spec"]
    assert budget["selector"] == policy["podSelector"]
    assert selected(manifests.named("Service", "tokenbus-admin-worker")["spec"]["selector"]) == [leader]
    assert "TOKENBUS_NATS_PASSWORD" in str(leader) and "TOKENBUS_NATS" not in str(follower)


def test_the_autoscaler_scales_whole_groups_whose_names_leave_room_for_their_pods():
    monitoring = {"serviceMonitor": {"enabled": True}, "prometheusUrl": "http://prometheus.example"}
    manifests = rendered({"monitoring": monitoring}, name="m" * 90, nodes=2, autoscaling={"enabled": True})
    (group,), (scaler,) = manifests.of("LeaderWorkerSet"), manifests.of("ScaledObject")
    name = group["metadata"]["name"]
    assert scaler["spec"]["scaleTargetRef"] == {"apiVersion": GROUPS_API, "kind": group["kind"], "name": name}
    assert "replicas" not in group["spec"]
    assert len(f"{name}-999-0123456789") <= 63
