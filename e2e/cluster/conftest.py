"""Fixtures for the cluster that `testbed.e2e` provides, whichever kind of cluster that is."""

import os
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from e2e.cluster.diagnosis import describe_cluster
from e2e.cluster.release import Release
from e2e.cluster.resources import a_backend, a_profile, a_support_workflow
from e2e.cluster.tenant import Tenant, new_tenant
from testbed.cluster import Host
from testbed.kube import Kube
from testbed.models import RealModels, serve_both
from testbed.processes import free_port, wait_until


def _setting(name: str) -> str:
    return os.environ.get(f"SHUNTER_E2E_{name}") or pytest.exit(
        "run these tests with `make e2e`", returncode=2
    )


def _given_cluster() -> Kube:
    return Kube(Path(_setting("KUBECONFIG")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        report.sections.extend(describe_cluster(_given_cluster()))
    return report


@pytest.fixture(scope="session")
def image() -> str:
    return _setting("IMAGE")


@pytest.fixture(scope="session")
def host() -> Host:
    return Host(listen=_setting("HOST_LISTEN"), from_pods=_setting("HOST_FROM_PODS"))


@pytest.fixture(scope="session")
def real_models(host: Host) -> Iterator[RealModels]:
    with serve_both(host=host.listen) as models:
        yield models


@pytest.fixture(scope="session")
def prometheus_address(host: Host) -> str:
    """Where the controller looks for Prometheus. A test that needs one starts it there."""
    return f"{host.listen}:{free_port()}"


@pytest.fixture(scope="session")
def on_node() -> list[str]:
    return shlex.split(os.environ["SHUNTER_E2E_ON_NODE"])


@pytest.fixture(scope="session")
def release(image: str, host: Host, prometheus_address: str) -> Release:
    prometheus = f"http://{prometheus_address.replace(host.listen, host.from_pods)}"
    return Release(_given_cluster(), image, prometheus)


@pytest.fixture
def kube(release: Release) -> Kube:
    """The cluster, with the chart at its usual values."""
    release.install()
    return release.kube


@pytest.fixture
def tenant(kube: Kube, image: str) -> Iterator[Tenant]:
    with new_tenant(kube, image) as tenant:
        yield tenant


@pytest.fixture
def support(tenant: Tenant, real_models: RealModels, host: Host) -> Tenant:
    """A tenant whose workflow `support` is Ready on the backends `large` and `small`."""
    tenant.apply(
        a_backend("large", real_models.large, host.from_pods, price=10),
        a_backend("small", real_models.small, host.from_pods, price=1),
        a_profile("large", classify=0.95, write=0.95),
        a_profile("small", classify=0.5, write=0.8),
    )
    tenant.apply(a_support_workflow())
    # The controller watches each kind apart, so its first plan may come before it has seen the Profiles.
    wait_until(lambda: tenant.until_planned("support").get("quality"), "a plan made from the Profiles")
    for kind in ("modelbackends", "profiles"):
        tenant.kubectl("wait", "--for=condition=Ready", kind, "--all", "--timeout=120s")
    return tenant
