"""Faults that loopback cannot show. They take root, and act only inside a compose cluster's containers."""

import contextlib
import subprocess
from ipaddress import ip_address

from docker.errors import APIError

from tests.support.deploy_tools import find_tool
from tests.support.docker_engine import LABEL
from tests.support.processes import try_get, wait_until

_HOOKS = {"in": ("input", "saddr"), "out": ("output", "daddr")}


@contextlib.contextmanager
def cut(cluster, service, *, peers=None, directions=("in", "out"), percent=100):
    """Drop packets between a service and `peers`, by default the rest of the bus. No reset is sent."""
    others = peers or [each for each in cluster.on_the_bus() if each != service]
    addresses = ", ".join(address for each in others for address in cluster.ip_addresses(each).values())
    chance = "" if percent == 100 else f"numgen random mod 100 < {percent}"
    chains = "\n".join(
        f"chain {hook} {{ type filter hook {hook} priority 0; ip {end} {{ {addresses} }} {chance} drop; }}"
        for hook, end in map(_HOOKS.get, directions)
    )
    _inside(cluster, service, "nft", "--file", "-", input=f"table ip fault {{\n{chains}\n}}\n")
    try:
        yield
    finally:
        _inside(cluster, service, "nft", "delete", "table", "ip", "fault")


@contextlib.contextmanager
def congested(cluster, service, megabits):
    """What the service sends queues for up to 200 ms. Not netem, which many kernels lack."""
    queue = ("tbf", "rate", f"{megabits}mbit", "burst", "16kb", "latency", "200ms")
    _inside(cluster, service, "tc", "qdisc", "add", "dev", "eth0", "root", *queue)
    try:
        yield
    finally:
        _inside(cluster, service, "tc", "qdisc", "delete", "dev", "eth0", "root")


@contextlib.contextmanager
def paused(cluster, service):
    container = cluster.container(service)

    def freezes():
        # On cgroups v1, runc may give up on a busy container, which it leaves running.
        try:
            container.pause()
        except APIError as error:
            if "unable to freeze" not in str(error):
                raise
            return False
        return True

    wait_until(freezes, f"{service} to be paused")
    try:
        yield
    finally:
        container.unpause()


def kill_and_start(cluster, service):
    container = cluster.container(service)
    container.kill()
    container.wait()
    container.start()
    wait_until(lambda: try_get(f"{cluster.address(service)}/ready"), f"{service} to be ready")


def move_nats(cluster):
    """Docker gives out the lowest free address, so other containers hold the old one while NATS starts."""
    nats, network = cluster.container("nats"), cluster.network("bus").name
    old = ip_address(cluster.ip_addresses("nats")["bus"])
    nats.kill()
    nats.wait()
    with contextlib.ExitStack() as holders:
        held = None
        while held is None or held < old:
            holder = nats.client.containers.run(
                nats.image.id, ["60"], entrypoint="sleep", network=network, labels=[LABEL], detach=True
            )
            holders.callback(holder.remove, force=True)
            holder.reload()
            held = ip_address(holder.attrs["NetworkSettings"]["Networks"][network]["IPAddress"])
        nats.start()
    assert ip_address(cluster.ip_addresses("nats")["bus"]) != old


def _inside(cluster, service, program, *arguments, **options):
    pid = cluster.container(service).attrs["State"]["Pid"]
    assert pid, f"{service} is not running"
    command = ["nsenter", f"--target={pid}", "--net", find_tool(program), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
