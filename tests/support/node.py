"""A cluster of one real node: kubelet, containerd, the bridge plugin, kube-proxy and a scheduler."""

import contextlib
import ipaddress
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.support.cluster import Cluster
from tests.support.cluster_dns import cluster_dns
from tests.support.control_plane import ControlPlane
from tests.support.deploy_tools import find_tool
from tests.support.node_sandbox import Sandbox

NAME = "node"
# For pods and for Services. The node's own address is the first of the pods'.
IPV6_ONLY = ("fd00:244::/64", "fd00:96::/112")
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "{socket}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
# A user namespace allows none of these.
disable_apparmor = true
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
"""


@contextlib.contextmanager
def running_node(folder, pause, images, networks=IPV6_ONLY):
    """`pause` and `images` are tags that Docker holds."""
    with Cluster(folder, nats=False) as processes, Sandbox(processes) as sandbox:
        node = Node(processes, sandbox, *map(ipaddress.ip_network, networks))
        node.start(pause, images)
        with cluster_dns(node.plane, processes, node.address):
            yield node
    shutil.rmtree(folder / "containerd")  # Gigabytes, which pytest would keep.


def url_of(address, port):
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


class Node:
    def __init__(self, processes, sandbox, pods, services):
        self.processes = processes
        self.folder = processes.folder
        self.address = pods[1]
        self._sandbox = sandbox
        self._pods = pods
        self._services = services
        self._socket = "/run/containerd/containerd.sock"  # The sandbox has a /run of its own.

    def start(self, pause, images):
        self._make_network()
        self._start_containerd(pause)
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(self._load_images, pause, *images)
            self.plane = ControlPlane(self.processes, self._services, self.address)
            loading.result()
        access = f"--kubeconfig={self.plane.kubeconfig}"
        alone = ("--leader-elect=false", "--secure-port=0")
        self.processes.spawn("kube-scheduler", find_tool("kube-scheduler"), access, *alone)
        kubelet = self._start_kubelet(access)
        self._sandbox.spawn(
            "kube-proxy",
            find_tool("kube-proxy"),
            access,
            f"--hostname-override={NAME}",
            "--proxy-mode=nftables",
            "--oom-score-adj=0",
            # Zero leaves the kernel's settings alone.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        )
        kubelet.wait_until(lambda: " Ready " in self.plane.kubectl("get", "nodes"), "the node to be ready")

    def add_volume(self, name, size):
        """A persistent volume for a claim of that size. Returns its folder."""
        folder = self.folder / "volumes" / name
        folder.mkdir(parents=True)
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NAME]}
        spec = {
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        self.plane.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
        )
        return folder

    def _make_network(self):
        ip, at_once = f"ip -{self._pods.version}", "nodad" if self._pods.version == 6 else ""
        script = f"""
            ip link add pods address 02:00:00:00:00:01 type bridge
            ip link set pods up
            {ip} address add {self.address}/{self._pods.prefixlen} dev pods {at_once}
            {ip} route add {self._services} dev pods
        """
        self._sandbox.run("sh", "-ec", script)
        addresses = {"type": "host-local", "subnet": str(self._pods)}
        bridge = {"type": "bridge", "bridge": "pods", "isDefaultGateway": True, "ipam": addresses}
        (self.folder / "cni").mkdir()
        (self.folder / "cni/pods.conf").write_text(
            json.dumps({"cniVersion": "0.4.0", "name": "pods", **bridge})
        )

    def _start_containerd(self, pause):
        config = self.folder / "containerd.toml"
        config.write_text(_CONTAINERD.format(folder=self.folder, socket=self._socket, pause=pause))
        containerd = self._sandbox.spawn("containerd", find_tool("containerd"), "--config", config)
        containerd.wait_for_log("successfully booted")

    def _load_images(self, *tags):
        with subprocess.Popen(["docker", "save", *tags], stdout=subprocess.PIPE) as saving:
            ctr = (find_tool("ctr"), "--address", self._socket, "--namespace=k8s.io")
            self._sandbox.run(*ctr, "images", "import", "-", stdin=saving.stdout)

    def _start_kubelet(self, access):
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "featureGates": {"KubeletInUserNamespace": True},
            "containerRuntimeEndpoint": f"unix://{self._socket}",
            "cgroupRoot": self._sandbox.cgroup,
            "oomScoreAdj": 0,
            "failSwapOn": False,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [str(self.address)],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "volumePluginDir": "/run/volume-plugins",
            # How full the machine's disk is must not decide a test.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            # How soon a changed Secret reaches its pods.
            "syncFrequency": "3s",
        }
        (self.folder / "kubelet.json").write_text(json.dumps(config))
        return self._sandbox.spawn(
            "kubelet",
            find_tool("kubelet"),
            access,
            f"--config={self.folder}/kubelet.json",
            f"--root-dir={self.folder}/kubelet",
            f"--hostname-override={NAME}",
            f"--node-ip={self.address}",
        )
