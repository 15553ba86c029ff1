"""kubectl's rules for finding a cluster, for the commands that people run. Daemons follow none of them.

A kubeconfig may be several files, joined as in `KUBECONFIG`. The first file that sets a thing wins.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from shunter.runtime.errors import FatalError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def users_kubeconfig() -> Path | None:
    """None means the pod's own ServiceAccount."""
    if named := os.environ.get("KUBECONFIG"):
        return Path(named)
    usual = Path.home() / ".kube" / "config"
    return None if "KUBERNETES_SERVICE_HOST" in os.environ and not usual.exists() else usual


def users_scope(
    kubeconfig: Path | None, namespace: str | None, everywhere: bool
) -> tuple[Path | None, str | None]:
    """The kubeconfig and the namespace that kubectl would use with those flags. None is every namespace."""
    kubeconfig = kubeconfig or users_kubeconfig()
    namespace = None if everywhere else namespace or current_namespace(kubeconfig)
    if namespace and not re.fullmatch(r"[a-z0-9-]{1,63}", namespace):
        raise FatalError(f"{namespace!r} is not the name of a namespace")
    return kubeconfig, namespace


def files_of(kubeconfig: Path) -> list[Path]:
    """Those that exist."""
    return [Path(name) for name in str(kubeconfig).split(os.pathsep) if Path(name).is_file()]


def current_context(kubeconfig: Path) -> str | None:
    return next(filter(None, (part.get("current-context") for part in _parts(kubeconfig))), None)


def current_namespace(kubeconfig: Path | None) -> str:
    if kubeconfig is None:
        return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"
    current = current_context(kubeconfig)
    with suppress(AttributeError, KeyError, TypeError):
        for part in _parts(kubeconfig):
            for entry in part.get("contexts") or ():
                if entry["name"] == current:
                    return str(entry["context"].get("namespace") or "default")
    return "default"


def _parts(kubeconfig: Path) -> Iterator[dict[str, Any]]:
    """A broken file is passed over here, and reported when its credentials are loaded."""
    for path in files_of(kubeconfig):
        with suppress(OSError, ValueError, YAMLError):
            if isinstance(part := YAML(typ="safe").load(path), dict):
                yield part
