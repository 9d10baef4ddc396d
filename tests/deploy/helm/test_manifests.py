"""Kubernetes would take the manifests, and they agree with one another."""

import json
import re

import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from cloudcoil.models.prometheus_operator.v1 import PrometheusRule, ServiceMonitor

from tests.support.helm import CHART, container_of, helm, labels_of, pod_of, ports_of, render
from tokenbus.command_line import parse_command_line

CUSTOM_KINDS = {kind.__name__: kind for kind in (ScaledObject, PrometheusRule, ServiceMonitor)}
DNS_LABEL = r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?"


def name_of(manifest):
    return manifest["metadata"]["name"]


def test_lint_finds_nothing(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


def test_the_chart_has_the_products_version(capsys):
    with pytest.raises(SystemExit):
        parse_command_line(["--version"], {})
    assert (
        capsys.readouterr().out.split()[1] == yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    )


@pytest.mark.parametrize("version", ["1.27", "1.37"])
def test_manifests_match_the_schemas_of_kubernetes(manifests, version):
    for manifest in manifests:
        if manifest["kind"] not in CUSTOM_KINDS:
            assert kubernetes_validate.validate(manifest, version, strict=True) == version


@pytest.mark.parametrize("kind", CUSTOM_KINDS)
def test_custom_resources_match_models_made_from_their_definitions(everything, kind):
    (manifest,) = everything.of(kind)
    # The models drop unknown fields and convert types, and either shows in the comparison.
    parsed = CUSTOM_KINDS[kind].model_validate(manifest)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == manifest


@pytest.mark.parametrize("release", ["tokenbus", "123", "a.b", "x" * 53])
def test_any_release_and_model_names_give_distinct_legal_names(release):
    names = ["org/Model", "org/model", "org-model", "模型", "true", "-x", "a" * 90 + "1", "a" * 90 + "2"]
    manifests = render({"models": [{"model": "m", "name": name} for name in names]}, release=release)
    assert len(manifests.workers) == len(names)
    assert len({(each["kind"], name_of(each)) for each in manifests}) == len(manifests)
    assert all(re.fullmatch(DNS_LABEL, name_of(each)) for each in manifests)
    assert all(re.fullmatch(DNS_LABEL, f"keda-hpa-{name_of(each)}") for each in manifests.workers)
    # Kubernetes adds a hash of eleven characters for a label of each pod.
    assert len(name_of(*manifests.of("StatefulSet"))) <= 52
    for workload in manifests.workloads:
        assert all(re.fullmatch(r"[\w.-]{1,63}", value) for value in labels_of(workload).values())


def test_adding_a_model_leaves_the_others_workers_alone():
    (alone,) = render({"models": [{"model": "org/B"}]}).workers
    assert alone in render({"models": [{"model": "org/b"}, {"model": "org/B"}]}).workers


def test_each_workload_and_its_budget_select_only_its_own_pods(manifests):
    for workload in manifests.workloads:
        assert manifests.selected(workload["spec"]["selector"]["matchLabels"]) == [workload]
        budget = manifests.named("PodDisruptionBudget", name_of(workload))["spec"]
        assert budget["selector"] == workload["spec"]["selector"]
        # Either lets a lone pod go, since Kubernetes rounds up.
        assert budget["maxUnavailable"] in (1, "34%") and "minAvailable" not in budget


def test_no_selector_reaches_another_release(everything):
    other = render(release="other")
    for service in everything.of("Service"):
        assert not other.selected(service["spec"]["selector"])
    for policy in everything.of("NetworkPolicy"):
        assert not other.selected(policy["spec"]["podSelector"]["matchLabels"])


def test_policies_open_just_the_ports_that_services_lead_to(manifests):
    served = set()
    for service in manifests.of("Service"):
        workloads = manifests.selected(service["spec"]["selector"])
        assert workloads
        served |= {
            (name_of(w), ports_of(w)[p["targetPort"]]) for w in workloads for p in service["spec"]["ports"]
        }
    opened = {
        (name_of(workload), port["port"])
        for policy in manifests.of("NetworkPolicy")
        for workload in manifests.selected(policy["spec"]["podSelector"]["matchLabels"])
        for rule in policy["spec"]["ingress"]
        for port in rule["ports"]
    }
    assert opened == served


def test_only_the_releases_own_pods_reach_its_nats(installs):
    manifests = installs["defaults"].manifests
    allowed = {
        rule["ports"][0]["port"]: [
            name_of(each)
            for peer in rule["from"]
            for each in manifests.selected(peer["podSelector"]["matchLabels"])
        ]
        for rule in manifests.named("NetworkPolicy", "tokenbus-nats")["spec"]["ingress"]
    }
    assert allowed == {4222: ["tokenbus-frontend", "tokenbus-worker-smol"], 6222: ["tokenbus-nats"]}


def test_the_ingress_leads_to_the_api_alone_with_tls_and_no_buffering(everything):
    (ingress,) = everything.of("Ingress")
    backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    (port,) = everything.named("Service", backend["name"])["spec"]["ports"]
    assert (port["name"], port["targetPort"]) == (backend["port"]["name"], "http")
    assert ingress["spec"]["tls"] == [{"hosts": ["llm.example.com"], "secretName": "tokenbus-tls"}]
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-buffering"] == "off"
    assert ingress["metadata"]["annotations"]["cert-manager.io/cluster-issuer"] == "letsencrypt"


def test_the_route_leads_to_the_api_alone_and_lifts_the_gateways_timeout():
    def rendered(**route):
        route |= {"enabled": True, "parentRefs": [gateway], "hostnames": ["llm.example.com"]}
        return render(
            {"httpRoute": route, "apiKeys": {"content": "#"}, "frontend": {"service": {"port": 81}}}
        )

    gateway = {"name": "public", "namespace": "gateways", "sectionName": "https"}
    manifests = rendered()
    route = manifests.named("HTTPRoute", "tokenbus")["spec"]
    assert (route["parentRefs"], route["hostnames"]) == ([gateway], ["llm.example.com"])
    (rule,) = route["rules"]
    (backend,) = rule["backendRefs"]
    (port,) = manifests.named("Service", backend["name"])["spec"]["ports"]
    assert (port["port"], port["targetPort"]) == (backend["port"], "http")
    assert rule["timeouts"] == {"request": "0s"}
    assert "timeouts" not in rendered(timeout="").named("HTTPRoute", "tokenbus")["spec"]["rules"][0]


def test_with_a_password_of_the_operators_every_rendering_is_the_same():
    values = {"nats": {"bundled": {"passwordSecret": {"name": "bus"}}}}
    assert render(values) == render(values)


def test_the_service_monitor_scrapes_each_frontend_and_worker_once(everything):
    monitor = everything.named("ServiceMonitor", "tokenbus")["spec"]
    scraped = [
        name_of(workload)
        for service in everything.of("Service")
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        and monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
        for workload in everything.selected(service["spec"]["selector"])
    ]
    assert sorted(scraped) == sorted(map(name_of, everything.of("Deployment")))


def test_the_dashboard_and_rules_arrive_unchanged(everything):
    rules = yaml.safe_load((CHART / "files/alerts.yml").read_text())
    assert everything.named("PrometheusRule", "tokenbus")["spec"] == rules
    (dashboard,) = everything.named("ConfigMap", "tokenbus-dashboard")["data"].values()
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())


def test_a_workload_has_replicas_or_an_autoscaler(manifests):
    scalers = manifests.of("HorizontalPodAutoscaler", "ScaledObject")
    scaled = {each["spec"]["scaleTargetRef"]["name"] for each in scalers}
    assert scaled == {name_of(each) for each in manifests.workloads if "replicas" not in each["spec"]}


def test_pods_are_restricted_and_get_no_service_variables(manifests):
    for workload in manifests.workloads:
        pod, container = pod_of(workload), container_of(workload)
        assert pod["enableServiceLinks"] is False and pod["automountServiceAccountToken"] is False
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
