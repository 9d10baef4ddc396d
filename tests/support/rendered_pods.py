"""What tokenbus makes of a rendered container's arguments, variables and files. Nothing is started."""

import base64

from tests.support.helm import container_of, pod_of
from tokenbus.command_line import parse_command_line
from tokenbus_frontend.settings import FrontendSettings


class RenderedPods:
    """One pod of each workload. `secrets` are those that the operator made: {name: {key: text}}."""

    def __init__(self, manifests, secrets=None):
        self.manifests = manifests
        self.secrets = dict(secrets or {})
        for secret in manifests.of("Secret"):
            data = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            self.secrets[secret["metadata"]["name"]] = data
        self.pods = [Pod(self, workload) for workload in manifests.workloads]

    def of(self, component):
        return [pod for pod in self.pods if pod.container["name"] == component]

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
    def __init__(self, site, workload):
        self.site = site
        self.workload = workload
        self.container = container_of(workload)

    def read(self, path):
        (name,) = (
            each["name"] for each in self.container["volumeMounts"] if each["mountPath"] == str(path.parent)
        )
        (volume,) = (each for each in pod_of(self.workload)["volumes"] if each["name"] == name)
        return self.site.files(volume)[path.name]

    def environment(self):
        known = {}
        for variable in self.container["env"]:
            assert variable["name"] not in known
            match variable:
                case {"name": name, "valueFrom": {"secretKeyRef": secret}}:
                    known[name] = self.site.secrets[secret["name"]][secret["key"]]
                case _:
                    known[variable["name"]] = variable["value"]
        return known

    def settings(self):
        line = parse_command_line(self.container["args"], self.environment())
        return line.settings(FrontendSettings) if line.command == "frontend" else line.worker_settings()
