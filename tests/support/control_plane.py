"""Kubernetes without a node: etcd, the API server and the controllers, as processes on loopback."""

import json
import secrets
import subprocess

import httpx

from tests.support.deploy_tools import find_tool
from tests.support.helm import CHART, helm
from tests.support.processes import free_port


class ControlPlane:
    """`processes` is a Cluster, which keeps the logs and ends the processes."""

    def __init__(self, processes, services="10.96.0.0/24", address="127.0.0.1"):
        self.folder = processes.folder
        self.kubeconfig = self.folder / "kubeconfig"
        store, peers, port = free_port(), free_port(), free_port()
        key, tokens, token = self.folder / "accounts.key", self.folder / "tokens.csv", secrets.token_hex()
        subprocess.run([find_tool("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        tokens.write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        login = {"Authorization": f"Bearer {token}"}
        self._api = httpx.Client(
            base_url=server["server"], headers=login, verify=False, timeout=60, trust_env=False
        )
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(
            json.dumps(
                {
                    "clusters": [{"name": "test", "cluster": server}],
                    "users": [{"name": "test", "user": {"token": token}}],
                    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                    "current-context": "test",
                }
            )
        )
        processes.spawn(
            "etcd",
            find_tool("etcd"),
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls=http://127.0.0.1:{store}",
            f"--advertise-client-urls=http://127.0.0.1:{store}",
            f"--listen-peer-urls=http://127.0.0.1:{peers}",
        )
        api = processes.spawn(
            "kube-apiserver",
            find_tool("kube-apiserver"),
            f"--etcd-servers=http://127.0.0.1:{store}",
            f"--cert-dir={self.folder}/certificates",
            "--bind-address=127.0.0.1",
            f"--advertise-address={address}",
            f"--secure-port={port}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-cluster-ip-range={services}",
            "--kubelet-preferred-address-types=InternalIP",
            "--endpoint-reconciler-type=none",
        )
        api.wait_until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", "the API server")
        processes.spawn(
            "kube-controller-manager",
            find_tool("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--service-account-private-key-file={key}",
            "--leader-elect=false",
            "--secure-port=0",
            "--horizontal-pod-autoscaler-sync-period=1s",
        )

    def kubectl(self, *arguments, check=True, input=None):
        done = subprocess.run(
            [find_tool("kubectl"), *map(str, arguments)],
            env={"KUBECONFIG": self.kubeconfig, "HOME": self.folder},
            input=input,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def list(self, path):
        """For polling, at which kubectl is slow."""
        return self._api.get(path).raise_for_status().json()["items"]

    def apply(self, *objects):
        self.kubectl("apply", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


class Release:
    """The release `tokenbus`, in a new namespace that admits only restricted pods."""

    def __init__(self, plane, namespace):
        self.plane = plane
        self.namespace = namespace
        metadata = {"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def install(self, values=None, *flags, chart=CHART):
        """Or upgrade. Returns what Helm prints."""
        # The API server checks the fields too, and Helm's own check takes seconds.
        flags = ("--install", "--disable-openapi-validation", *flags)
        return self.helm("upgrade", "tokenbus", chart, *flags, values=values or {})

    def helm(self, *arguments, values=None):
        return helm(*arguments, values=values, kubeconfig=self.plane.kubeconfig, namespace=self.namespace)

    def kubectl(self, *arguments, **details):
        return self.plane.kubectl("--namespace", self.namespace, *arguments, **details)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def pods(self, component):
        return self.plane.list(
            f"/api/v1/namespaces/{self.namespace}/pods?labelSelector=app.kubernetes.io/component={component}"
        )
