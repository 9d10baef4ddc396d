"""docker-compose.yml in real containers, under a name and on loopback ports of its own.

with ComposeCluster(tmp_path, images, workers=2) as cluster:
    cluster.up()
    cluster.client().post("/v1/completions", json={"model": SMOL, "prompt": "Hello"})
    cluster.container("worker-2").pause()
"""

import json
import secrets

import httpx
import yaml
from testcontainers.compose import DockerCompose
from testcontainers.core.docker_client import DockerClient

from tests.support.compose import CPU, ComposeProject
from tests.support.docker_engine import LABEL, docker
from tests.support.hub import SMOL
from tests.support.processes import DEADLINE_SECONDS, free_port, wait_until

FRONTENDS = ("frontend-1", "frontend-2")
_OWN_FILE = "test.yml"


class _Override(list):
    """Replaces the list of an earlier compose file, rather than adds to it."""


yaml.SafeDumper.add_representer(
    _Override, lambda dumper, items: dumper.represent_sequence("!override", items)
)


class ComposeCluster(ComposeProject):
    """`variables` go into .env. Leaving removes the containers, networks and volumes."""

    def __init__(self, folder, images, *overrides, workers=1, worker_image=None, **variables):
        self.name = f"{LABEL}-{secrets.token_hex(4)}"
        self.url = f"http://127.0.0.1:{free_port()}"
        self.workers = ["worker", *(f"worker-{number}" for number in range(2, workers + 1))]
        self.key = None
        self.variables = {"COMPOSE_PROJECT_NAME": self.name, "LISTEN": self.url.removeprefix("http://")}
        simulated = {} if worker_image else {"WORKER_ARGS": "--engine sim"}
        super().__init__(folder, CPU, *overrides, _OWN_FILE, **self.variables | simulated | variables)
        self._compose = DockerCompose(folder)
        self._engine = DockerClient().client
        self._ports = {}
        # What the tests lay over the shipped files.
        self.changes = {"services": {}}
        worker = yaml.safe_load((folder / "docker-compose.yml").read_text())["services"]["worker"]
        for name in self.workers[1:]:
            self.change(name, **{key: worker[key] for key in worker.keys() - {"build", "deploy"}})
        self.change("balancer", image=images.nginx)
        self.change("nats", image=images.nats)
        for name in (*FRONTENDS, "keys"):
            self.change(name, image=images.frontend)
        for name in self.workers:
            self.change(name, image=worker_image or images.simulator)
        for name in (*FRONTENDS, *self.workers):
            self.publish(name, 9000)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("kill", "--remove-orphans", check=False)
        self.run("down", "--volumes", "--remove-orphans", "--timeout", "0")
        self._engine.close()

    def change(self, service, **settings):
        """Override or add a service's settings. They hold from its next `up`."""
        self.changes["services"].setdefault(service, {}).update(settings)
        (self.folder / _OWN_FILE).write_text(yaml.safe_dump(self.changes))

    def publish(self, service, *ports):
        """Publish just these ports of a service, on loopback."""
        outer = {port: self._ports.setdefault((service, port), free_port()) for port in ports}
        self.change(service, ports=_Override(f"127.0.0.1:{outer[port]}:{port}" for port in ports))

    def address(self, service, port=9000, scheme="http"):
        """Where a published port is. 9000 is the admin port."""
        return f"{scheme}://127.0.0.1:{self._ports[service, port]}"

    def up(self, model=SMOL):
        """Start whatever does not run, and wait until `key` gets the model from both frontends."""
        if len(self.workers) > 1:
            # Docker fills a new volume from the image, and fails if two containers do that at once.
            self.run("create", "--no-recreate", "worker")
        self._compose.start()
        self.key = self.key or self.add_key("tests")
        self.wait_for_model(model)

    def add_key(self, name, *options):
        return self.run("run", "--rm", "-T", "keys", "add", name, *options).stdout.strip()

    def wait_for_model(self, name=SMOL):
        with self.client() as client:
            # The balancer takes the frontends in turn or at random.
            wait_until(lambda: all(name in client.get("/v1/models").text for _ in range(20)), name)

    def client(self, url=None, **options):
        return httpx.Client(
            base_url=url or self.url,
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=DEADLINE_SECONDS,
            trust_env=False,
            **options,
        )

    def container(self, service):
        """The service's container now, as Docker's SDK has it: `.pause()`, `.kill()`, `.attrs`."""
        labels = [f"com.docker.compose.project={self.name}", f"com.docker.compose.service={service}"]
        (found,) = self._engine.containers.list(all=True, filters={"label": labels})
        return found

    def network(self, name):
        return self._engine.networks.get(f"{self.name}_{name}")

    def ip_addresses(self, service):
        """By network: `bus`, `edge`."""
        networks = self.container(service).attrs["NetworkSettings"]["Networks"]
        return {name.removeprefix(f"{self.name}_"): each["IPAddress"] for name, each in networks.items()}

    def on_the_bus(self):
        return [each.labels["com.docker.compose.service"] for each in self.network("bus").containers]

    def status(self):
        """What `tokenbus status` sees."""
        return json.loads(docker("exec", self.container("frontend-1").id, "tokenbus", "status", "--json"))

    def logs(self):
        return self.run("logs", "--tail", "60", "--no-color", check=False).stdout
