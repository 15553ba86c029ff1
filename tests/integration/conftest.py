"""Fixtures that provide real components. One that cannot be had fails its tests; nothing skips."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from testbed.control_plane import ControlPlane
from testbed.models import RealModels, serve_both
from testbed.tools import tool
from tests.support.processes import controller, start_controller, start_router
from tests.support.prometheus import exporter, prometheus
from tests.support.tenant import tenant

__all__ = ["controller", "exporter", "prometheus", "start_controller", "start_router", "tenant"]


@pytest.fixture(scope="session")
def helm() -> Path:
    return tool("helm")


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    plane = ControlPlane(tmp_path_factory.mktemp("control-plane"))
    with plane.running():
        yield plane


@pytest.fixture(scope="session")
def installed_chart(control_plane: ControlPlane) -> ControlPlane:
    """Release `shunter` in `shunter-system`: its CRDs, RBAC and ServiceAccounts work; its pods never run."""
    control_plane.install_chart()
    control_plane.restart_controller_manager()
    return control_plane


@pytest.fixture
def namespace(control_plane: ControlPlane) -> str:
    return control_plane.create_namespace()


@pytest.fixture(scope="session")
def real_models() -> Iterator[RealModels]:
    """SmolLM2 under llama.cpp: `.large` and `.small`, each with `.base_url` and `.model`."""
    with serve_both() as models:
        yield models
