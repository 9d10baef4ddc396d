"""The names of Services and of their pods, served by dnsmasq, since CoreDNS comes only as an image."""

import contextlib
import threading

from tests.support.deploy_tools import find_tool


@contextlib.contextmanager
def cluster_dns(plane, processes, address):
    folder, stop = processes.folder / "hosts", threading.Event()
    folder.mkdir()
    processes.spawn(
        "dnsmasq",
        find_tool("dnsmasq"),
        *("--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"),
        f"--listen-address={address}",
        f"--hostsdir={folder}",
    )

    def follow():
        written = None
        while not stop.wait(0.5):
            if (hosts := "".join(sorted(_records(plane)))) != written:
                (folder / ".next").write_text(written := hosts)
                (folder / ".next").replace(folder / "services")

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        stop.set()
        follower.join()


def _records(plane):
    for service in plane.list("/api/v1/services"):
        if (address := service["spec"]["clusterIP"]) != "None":
            yield "{} {name}.{namespace}.svc.cluster.local\n".format(address, **service["metadata"])
    for part in plane.list("/apis/discovery.k8s.io/v1/endpointslices"):
        service = (
            f"{part['metadata']['labels']['kubernetes.io/service-name']}.{part['metadata']['namespace']}"
        )
        for pod in part["endpoints"] or []:
            if "hostname" in pod and pod["conditions"]["ready"]:
                yield f"{pod['addresses'][0]} {pod['hostname']}.{service}.svc.cluster.local\n"
