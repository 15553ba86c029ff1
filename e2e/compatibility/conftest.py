"""Each test runs once for each public release. Every model here is the simulator."""

import pytest

from e2e.compatibility.helpers import Simulator
from testbed.releases import RELEASES, WORKING_TREE, installed
from tests.conftest import _no_ambient_cluster  # noqa: F401
from tests.integration.conftest import (  # noqa: F401
    control_plane,
    installed_chart,
    namespace,
    start_controller,
    start_router,
    tenant,
)


@pytest.fixture(scope="session", params=RELEASES)
def old(request):
    return installed(request.param)


@pytest.fixture(params=["old router", "new router"])
def pair(request, old):
    """The release of a router, and that of what it talks to."""
    return (old, WORKING_TREE) if request.param == "old router" else (WORKING_TREE, old)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    with Simulator(tmp_path_factory.mktemp("simulator") / "log", "simulator") as simulator:
        yield simulator
