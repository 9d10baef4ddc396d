"""Renders the Helm chart, with no cluster."""

import json
import os
import subprocess
import tempfile

import yaml

from tests.support.deploy_tools import ROOT, find_tool

CHART = ROOT / "deploy/helm/tokenbus"
NAMESPACE = "llm"
GROUPS_API = "leaderworkerset.x-k8s.io/v1"


class Refused(Exception):
    pass


class _Loader(yaml.CSafeLoader):
    """Refuses a repeated key, as Kubernetes does."""

    def construct_mapping(self, node, deep=False):
        keys = [key.value for key, _ in node.value]
        assert len(keys) == len(set(keys)), f"repeated key in {keys}"
        return super().construct_mapping(node, deep)


def helm(*arguments, values=None, kubeconfig=os.devnull, namespace=NAMESPACE):
    """`values` is a dict or YAML text. The developer's own clusters and plugins stay out of reach."""
    given = [] if values is None else ["--values", "-"]
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [find_tool("helm"), *arguments, "--namespace", namespace, *given],
            input=values if isinstance(values, str) else json.dumps(values or {}),
            env={"HOME": home, "KUBECONFIG": kubeconfig, "HELM_QPS": "1000"},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def render(values=None, *arguments, release="tokenbus", **details):
    text = helm("template", release, CHART, *arguments, values=values, **details)
    return Manifests(each for each in yaml.load_all(text, _Loader) if each)


class Manifests(list):
    def of(self, *kinds):
        return [each for each in self if each["kind"] in kinds]

    def named(self, kind, name):
        (found,) = (each for each in self.of(kind) if each["metadata"]["name"] == name)
        return found

    @property
    def workloads(self):
        return self.of("Deployment", "StatefulSet")

    @property
    def workers(self):
        return self.selected({"app.kubernetes.io/component": "worker"})

    def selected(self, labels):
        """The workloads whose pods have these labels."""
        return [each for each in self.workloads if labels.items() <= labels_of(each).items()]


def labels_of(workload):
    return workload["spec"]["template"]["metadata"]["labels"]


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def container_of(workload):
    (container,) = pod_of(workload)["containers"]
    return container


def ports_of(workload):
    return {port["name"]: port["containerPort"] for port in container_of(workload)["ports"]}
