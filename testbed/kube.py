"""kubectl and Helm, bound to one kubeconfig. The user's own kubeconfig is never read."""

import json
import os
import secrets
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from testbed import REPOSITORY
from testbed.processes import run, wait_until
from testbed.tools import tool

CHART = REPOSITORY / "charts" / "shunter"
RELEASE = "shunter"
SYSTEM_NAMESPACE = "shunter-system"


class Kube:
    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig

    def kubectl(
        self, *args: str | Path, input: str | None = None, check: bool = True
    ) -> CompletedProcess[str]:
        return self._run("kubectl", *args, input=input, check=check)

    def helm(self, *args: str | Path, input: str | None = None, check: bool = True) -> CompletedProcess[str]:
        return self._run("helm", *args, input=input, check=check)

    def apply(self, namespace: str, *objects: dict[str, Any]) -> None:
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--namespace", namespace, "--filename", "-", input=manifest)

    def get(self, namespace: str, *what: str) -> Any:
        return json.loads(self.kubectl("get", "--namespace", namespace, *what, "--output", "json").stdout)

    def token(self, namespace: str, service_account: str, audience: str | None = None) -> str:
        """Mint a ServiceAccount token; with no audience it is for the API server."""
        flags = [
            "--namespace",
            namespace,
            "--duration",
            "6h",
            *(["--audience", audience] if audience else []),
        ]
        return self.kubectl("create", "token", service_account, *flags).stdout.strip()

    def leading_controller(self) -> str:
        """The name of its pod, or nothing while the Lease is free."""
        lease = self.get(SYSTEM_NAMESPACE, "lease", f"{RELEASE}-controller")
        return str(lease["spec"].get("holderIdentity", "")).partition("@")[0]

    def create_namespace(self) -> str:
        """Create a namespace with a new name, ready to admit pods."""
        name = f"test-{secrets.token_hex(4)}"
        self.kubectl("create", "namespace", name)
        probe = ("get", "serviceaccount", "default", "--namespace", name)
        wait_until(lambda: self.kubectl(*probe, check=False).returncode == 0, "the default ServiceAccount")
        return name

    def install_chart(self, *flags: str) -> None:
        """Install or upgrade Shunter's chart, and wait until its kinds can be used."""
        self.helm(
            "upgrade",
            "--install",
            RELEASE,
            CHART,
            f"--namespace={SYSTEM_NAMESPACE}",
            "--create-namespace",
            *flags,
        )
        self.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")

    def _run(self, program: str, *args: str | Path, input: str | None, check: bool) -> CompletedProcess[str]:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBE"))}
        env["KUBECONFIG"] = str(self.kubeconfig)
        env["KUBECACHEDIR"] = str(self.kubeconfig.parent / "kubectl-cache")
        return run(tool(program), *args, input=input, check=check, env=env)
