"""Where a router finds its bundles and credentials. Injector, controller and router agree only on this."""

import hashlib
from pathlib import PurePosixPath

INJECT_LABEL = "shunter.dev/inject"
WORKFLOWS_ANNOTATION = "shunter.dev/workflows"
GATEWAYS_ANNOTATION = "shunter.dev/gateways"

BUNDLE_KEY = "bundle.json"
TOKEN_AUDIENCE = "shunter"
GATEWAY_TOKENS = "shunter-gateway-tokens"  # lies among the Secrets, with a key for each owner
BACKEND_HEADER = "Shunter-Backend"

ROUTER_PORT = 8700
PROBE_PORT = 8701
PAYLOAD_MEGABYTES = 288  # what a sidecar's memory limit leaves for requests
DRAIN_SECONDS = 25  # within a pod's usual grace period

ROOT = PurePosixPath("/var/run/shunter")
BUNDLES_DIR = ROOT / "bundles"  # one `*.json` file for each workflow
SECRETS_DIR = ROOT / "secrets"  # SECRET_NAME/KEY
TOKEN_FILE = ROOT / "token" / "token"
STATE_DIR = ROOT / "state"  # writable, and kept while the pod lives


def gateway_audience(owner: str) -> str:
    """An owner sees the tokens that teams send it, so they must be good nowhere else."""
    return f"shunter-gateway/{owner}"


def config_map_name(workflow: str) -> str:
    """The ConfigMap of a workflow's bundle. With `.json` added it is still a legal file name."""
    name = f"shunter-plan-{workflow}"
    if len(name) <= 200:
        return name
    return f"{name[:180].rstrip('.-')}-{hashlib.sha256(workflow.encode()).hexdigest()[:16]}"
