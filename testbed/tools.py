"""Pinned programs from conda-forge, fetched on first use.

To add one, add a group or extend one. `python -m testbed.tools kubectl` prints a program's path.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from testbed import conda, debian
from testbed.cache import cached

KUBERNETES_VERSION = "1.34.3"


@dataclass(frozen=True)
class Group:
    """Packages that are installed together, and the programs that they provide."""

    name: str
    specs: tuple[str, ...]
    programs: tuple[str, ...]


GROUPS = (
    Group("helm", ("kubernetes-helm ==4.2.0",), ("helm",)),
    Group(
        "kubernetes",
        (
            f"kubernetes-server =={KUBERNETES_VERSION}",
            f"kubernetes-client =={KUBERNETES_VERSION}",
            "etcd ==3.4.16",
        ),
        ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"),
    ),
    Group(
        "node",
        (f"kubernetes-node =={KUBERNETES_VERSION}", "coredns ==1.8.4"),
        ("kubelet", "kube-proxy", "coredns"),
    ),
    Group("prometheus", ("prometheus ==2.34.0",), ("prometheus",)),
    Group("actionlint", ("actionlint >=1.7,<2",), ("actionlint",)),
    Group("gitops", ("kustomize ==5.8.1", "flux ==2.8.8"), ("kustomize", "flux")),
    Group("kind", ("kubernetes-kind ==0.31.0",), ("kind",)),
    Group("llama-cpp", ("llama.cpp ==9222 cpu*",), ("llama-server",)),
)


def tool(program: str) -> Path:
    """Return the path of a program, installing its group if that is not in the cache."""
    if program == "promtool":  # conda-forge's Prometheus lacks it, and Debian has moved it between packages
        return debian.program(program, "promtool", "prometheus")
    group = next((group for group in GROUPS if program in group.programs), None)
    if group is None:
        raise LookupError(f"no group in {__file__} provides {program!r}")
    prefix = cached(group.name, group.specs, lambda folder: conda.install(group.specs, folder))
    return prefix / "bin" / program


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(tool(name))
