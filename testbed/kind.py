"""A kind cluster, for machines with a Docker engine."""

import ipaddress
import json
import os
import shutil
import socket

from testbed import REPOSITORY
from testbed.cache import cache_folder
from testbed.cluster import POSTGRES_IMAGE, Host, image_name
from testbed.processes import run
from testbed.tools import KUBERNETES_VERSION, tool


def docker_answers() -> bool:
    return shutil.which("docker") is not None and run("docker", "version", check=False).returncode == 0


class KindCluster:
    description = "kind"

    def __init__(self, name: str) -> None:
        self._name = f"shunter-{name}"
        self._node = f"{self._name}-control-plane"
        self.kubeconfig = cache_folder() / "clusters" / f"kind-{name}" / "admin.kubeconfig"

    def is_up(self) -> bool:
        return self._name in self._kind("get", "clusters").split()

    def up(self) -> None:
        self.kubeconfig.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        image = f"kindest/node:v{KUBERNETES_VERSION}"
        self._kind("create", "cluster", f"--name={self._name}", f"--image={image}", "--wait=5m")

    def down(self) -> None:
        if self.is_up():
            self._kind("delete", "cluster", f"--name={self._name}")

    def build_image(self) -> str:
        # Attestations would give every build a new ID, and `kind load` trips over them.
        env = os.environ | {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        return run(
            "docker", "build", "--quiet", "--tag=localhost/shunter:built", REPOSITORY, env=env
        ).stdout.strip()

    def load_image(self, image_id: str) -> None:
        run("docker", "tag", image_id, image_name(image_id))
        self._kind("load", "docker-image", image_name(image_id), f"--name={self._name}")

    def load_postgres(self) -> None:
        run(*self.on_node(), "crictl", "pull", POSTGRES_IMAGE)

    def on_node(self) -> list[str]:
        return ["docker", "exec", self._node]

    def host(self) -> Host:
        (node,) = json.loads(run("docker", "container", "inspect", self._node).stdout)
        gateway = node["NetworkSettings"]["Networks"]["kind"]["Gateway"]
        if _is_local(gateway):
            return Host(listen=gateway, from_pods=gateway)
        # The engine is in a virtual machine, as with Docker Desktop, which forwards this name to loopback.
        lookup = run(*self.on_node(), "getent", "ahostsv4", "host.docker.internal")
        return Host(listen="127.0.0.1", from_pods=str(ipaddress.ip_address(lookup.stdout.split()[0])))

    def command(self, *words: str) -> list[str]:
        return list(words)

    def _kind(self, *args: str) -> str:
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "KIND_EXPERIMENTAL_PROVIDER": "docker"}
        return run(tool("kind"), *args, env=env).stdout


def _is_local(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
