"""Does for rendered manifests what a kubelet and cluster DNS do, with folders and loopback ports."""

import base64
import os
import re
import sys
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from tests.support.helm import container_of, pod_of, ports_of
from tests.support.processes import free_port, try_get
from tokenbus.command_line import parse_command_line
from tokenbus.up.nats_binary import find_nats_server
from tokenbus_frontend.settings import FrontendSettings


class LocalPods:
    """`secrets` are those that the operator made: {name: {key: text}}."""

    def __init__(self, manifests, folder, secrets=None):
        self.manifests = manifests
        self.folder = folder
        self.secrets = dict(secrets or {})
        for secret in manifests.of("Secret"):
            data = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            self.secrets[secret["metadata"]["name"]] = data
        self.pods = [
            Pod(self, workload, number)
            for workload in manifests.workloads
            for number in range(workload["spec"].get("replicas", 1))
        ]

    def of(self, component):
        return [pod for pod in self.pods if pod.container["name"] == component]

    def addresses(self):
        """What each HOST:PORT of the cluster becomes. A Service becomes the list of its pods."""
        found = {}
        for service in self.manifests.of("Service"):
            name = service["metadata"]["name"]
            workloads = self.manifests.selected(service["spec"]["selector"])
            for port in service["spec"]["ports"]:
                pods = {
                    pod: pod.address(port["targetPort"]) for pod in self.pods if pod.workload in workloads
                }
                found[f"{name}:{port['port']}"] = ",".join(pods.values())
                for pod, address in pods.items():
                    if pod.workload["spec"].get("serviceName") == name:
                        found[f"{pod.name}.{name}:{port['port']}"] = address
        return found

    def files(self, volume):
        if "configMap" in volume:
            return self.manifests.named("ConfigMap", volume["configMap"]["name"])["data"]
        sources = [each["secret"] for each in volume.get("projected", {}).get("sources", [])]
        if "secret" in volume:
            sources.append({"name": volume["secret"]["secretName"], **volume["secret"]})
        return {
            item["path"]: self.secrets[each["name"]][item["key"]]
            for each in sources
            for item in each["items"]
        }


class Pod:
    def __init__(self, site, workload, number):
        self.site = site
        self.workload = workload
        self.container = container_of(workload)
        self.name = f"{workload['metadata']['name']}-{number}"
        self.ports = {port: free_port() for port in ports_of(workload).values()}
        self.mounts = {
            # A cache that already holds the model.
            mount["mountPath"]: Path(HF_HOME) if mount["name"] == "models" else self.volume(mount["name"])
            for mount in self.container["volumeMounts"]
        }
        self.process = None

    def volume(self, name):
        return self.site.folder / self.name / name

    def address(self, port_name):
        return f"127.0.0.1:{self.ports[ports_of(self.workload)[port_name]]}"

    def localize(self, text):
        changes = {
            "0.0.0.0": "127.0.0.1",
            "--host=": "--host=127.0.0.1",
            "--admin-host=": "--admin-host=127.0.0.1",
            **self.ports,
            **self.mounts,
            **self.site.addresses(),
        }
        changes = {str(old): str(new) for old, new in changes.items()}
        pattern = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.-])({pattern})(?![\w-])", lambda match: changes[match[1]], text)

    def mount(self):
        """Writes the volumes. Like the kubelet, it updates one by swapping a link to a new folder."""
        claims = [each["metadata"] for each in self.workload["spec"].get("volumeClaimTemplates", [])]
        volumes = {each["name"]: each for each in pod_of(self.workload)["volumes"] + claims}
        for mount in self.container["volumeMounts"]:
            assert "subPath" not in mount
            folder = self.volume(mount["name"])
            folder.mkdir(parents=True, exist_ok=True)
            if files := self.site.files(volumes[mount["name"]]):
                version = folder / f"..{len(list(folder.iterdir()))}"
                version.mkdir()
                for name, text in files.items():
                    (version / name).write_text(self.localize(text) if name.endswith(".conf") else text)
                    if not (folder / name).is_symlink():
                        (folder / name).symlink_to(f"..data/{name}")
                (folder / "..next").symlink_to(version.name)
                (folder / "..next").replace(folder / "..data")

    def environment(self):
        known = {}
        for variable in self.container["env"]:
            match variable:
                case {"value": text}:
                    value = re.sub(r"\$\((\w+)\)", lambda name: known[name[1]], self.localize(text))
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    value = self.site.secrets[name][key]
                case _:
                    assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
                    value = self.name
            assert variable["name"] not in known
            known[variable["name"]] = value
        return known

    def settings(self):
        """What tokenbus makes of the container's arguments and variables."""
        self.mount()
        line = parse_command_line(
            [self.localize(each) for each in self.container["args"]], self.environment()
        )
        return line.settings(FrontendSettings) if line.command == "frontend" else line.worker_settings()

    def start(self, cluster):
        self.mount()
        command = self.container.get("command") or ["tokenbus", *self.container["args"]]
        programs = [Path(sys.executable).parent, Path(find_nats_server()).parent, *os.get_exec_path()]
        env = {"PATH": os.pathsep.join(map(str, programs)), **self.environment()}
        self.process = cluster.spawn(self.name, *map(self.localize, command), env=env)

    def passes(self, probe):
        request = self.container[probe]["httpGet"]
        return try_get(f"http://{self.address(request['port'])}{request['path']}") is not None

    def wait_for_probes(self):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            self.process.wait_until(lambda probe=probe: self.passes(probe), probe)
