"""A real etcd, API server and controller manager, as child processes. It needs no root; no pod runs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from testbed.kube import Kube
from testbed.pki import Authority, KeyPair
from testbed.processes import Daemon, free_port
from testbed.tools import tool

SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
LOOPBACK_ONLY = (
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    # Otherwise it looks a webhook's Service up in the host's DNS, and dials whatever answers. With this it
    # dials only the Service's endpoints, and since no pod runs there are none.
    "--enable-aggregator-routing",
)

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}],
}


class ControlPlane(Kube):
    """`kubeconfig`, `kubectl` and `helm` act as the cluster's administrator."""

    def __init__(self, folder: Path, *, has_node: bool = False) -> None:
        self.folder = folder
        # With no node, tests set pods' status, and the collector would mark terminating ones as failed.
        self._controllers = "*" if has_node else "*,-pod-garbage-collector-controller"
        self.logs = folder / "logs"
        self.logs.mkdir()
        self.authority = Authority(folder / "pki")
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._daemons = ExitStack()
        self._audit_log = self.logs / "audit.jsonl"
        self._token_signer = self.authority.issue("tokens", "CN=service-account-tokens")
        self.admin = self.authority.issue("admin", "CN=admin,O=system:masters")
        super().__init__(self.kubeconfig_with("admin", self.admin))

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """Write a kubeconfig with only the rights of a ServiceAccount."""
        user = {"token": self.token(namespace, service_account)}
        return self._write_kubeconfig(f"{namespace}.{service_account}", user, namespace)

    def kubeconfig_with(self, name: str, pair: KeyPair) -> Path:
        """Write a kubeconfig that presents a client certificate."""
        user = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
        return self._write_kubeconfig(name, user, "default")

    def kubeconfig_of_component(self, name: str) -> Path:
        """Write a kubeconfig for one of Kubernetes' own programs, whose rights are built in."""
        return self.kubeconfig_with(name, self.authority.issue(name, f"CN=system:{name}"))

    def audit_events(self) -> list[dict[str, Any]]:
        """Every write request so far, refused ones included, oldest first, as `audit.k8s.io/v1` Events."""
        # What follows the last newline may be half written.
        return [json.loads(line) for line in self._audit_log.read_bytes().split(b"\n")[:-1]]

    def writes_by(self, namespace: str, service_account: str) -> list[dict[str, Any]]:
        """The audit events of one ServiceAccount; see `verb`, `objectRef` and `responseStatus` in each."""
        username = f"system:serviceaccount:{namespace}:{service_account}"
        return [event for event in self.audit_events() if event["user"].get("username") == username]

    def restart_controller_manager(self) -> None:
        """Make the garbage collector discover new CRDs now, not at its next 30-second sync."""
        self._controller_manager.stop()
        self._start_controller_manager()

    @contextmanager
    def api_server_killed(self) -> Iterator[None]:
        self._api_server.stop()
        yield
        self._run_api_server()

    def start_daemon(self, program: Path, *flags: str | Path) -> Daemon:
        """Start a process that logs with the control plane and stops with it."""
        return self._daemons.enter_context(Daemon(program, *flags, log=self.logs / f"{program.name}.log"))

    def succeeds(self, *kubectl_args: str) -> bool:
        return self.kubectl("--request-timeout=5s", *kubectl_args, check=False).returncode == 0

    @contextmanager
    def running(self, api_flags: Sequence[str] = LOOPBACK_ONLY, hosts: Sequence[str] = ()) -> Iterator[None]:
        """Run the daemons. `hosts` are further addresses for the API server's certificate."""
        with self._daemons:
            self._start_api_server(self._start_etcd(), api_flags, hosts)
            self._start_controller_manager()
            self._controller_manager.wait_until(
                lambda: self.succeeds("get", "serviceaccount", "default"), "the controller manager"
            )
            yield

    def _start_etcd(self) -> str:
        client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.start_daemon(
            tool("etcd"),
            f"--data-dir={self.folder / 'etcd'}",
            "--logger=zap",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        return client

    def _start_api_server(self, etcd: str, flags: Sequence[str], hosts: Sequence[str]) -> None:
        names = ["127.0.0.1", "localhost", API_SERVICE_ADDRESS, "kubernetes.default.svc", *hosts]
        serving = self.authority.issue("kube-apiserver", "CN=kube-apiserver", names)
        policy = self.folder / "audit-policy.json"
        policy.write_text(json.dumps(_AUDIT_POLICY))
        self._api_flags = (
            f"--etcd-servers={etcd}",
            f"--secure-port={self._port}",
            f"--tls-cert-file={serving.certificate}",
            f"--tls-private-key-file={serving.key}",
            f"--client-ca-file={self.authority.certificate}",
            "--authorization-mode=Node,RBAC",
            # OpenShift enforces the second, so RBAC that passes without it is not enough.
            "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            f"--service-account-key-file={self._token_signer.certificate}",
            f"--service-account-signing-key-file={self._token_signer.key}",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._audit_log}",
            *flags,
        )
        self._run_api_server()

    def _run_api_server(self) -> None:
        self._api_server = self.start_daemon(tool("kube-apiserver"), *self._api_flags)
        self._api_server.wait_until(lambda: self.succeeds("get", "--raw", "/readyz"), "the API server")

    def _start_controller_manager(self) -> None:
        name = "kube-controller-manager"
        self._controller_manager = self.start_daemon(
            tool(name),
            f"--kubeconfig={self.kubeconfig_of_component(name)}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={self._controllers}",
            "--use-service-account-credentials",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            f"--service-account-private-key-file={self._token_signer.key}",
            f"--root-ca-file={self.authority.certificate}",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",
        )

    def _write_kubeconfig(self, name: str, user: dict[str, str], namespace: str) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self.authority.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": name, "namespace": namespace}}
            ],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path
