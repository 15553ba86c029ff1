"""What every test gets. The fixtures of real components are in `integration/conftest.py`."""

import asyncio
import gc
import inspect
import time
from collections.abc import Generator, Iterator

import pytest
from hypothesis import settings

from tests.support.clock import Clock
from tests.support.properties import seeded
from tests.support.rig import a_rig

settings.register_profile("seeded", seeded())  # for a property test that has no settings of its own
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    """What is imported lasts the whole run, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Shares tests among workers so that each costly component starts once, and starts early."""
    costly = ("control_plane", "real_models")
    groups = {
        item: next((name for name in costly if name in getattr(item, "fixturenames", ())), item.path.stem)
        for item in items
    }
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: costly.index(groups[item]) if groups[item] in costly else len(costly))


@pytest.fixture(scope="session", autouse=True)
def _no_ambient_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keep code under test away from any cluster that the developer or the CI runner can reach."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.mktemp("no-cluster") / "kubeconfig"))
        patch.setenv("SHUNTER_DATA", str(tmp_path_factory.mktemp("data")))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield


@pytest.fixture
async def rig():
    async with a_rig() as rig:
        yield rig


@pytest.fixture
async def clock():
    selector = asyncio.get_running_loop()._selector
    clock = Clock(selector)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selector, "select", clock.select)
        patch.setattr(time, "monotonic", clock.read)
        yield clock
    clock.has_ended = True


@pytest.fixture(autouse=True)
def _clock_if_async(request):
    if inspect.iscoroutinefunction(request.function):
        request.getfixturevalue("clock")


@pytest.fixture
def idle_clock(clock):
    """Time passes only while the event loop has nothing to do, so a limit is reached only by waiting.

    Whatever the test waits for must be served by this loop. Other threads and processes take real time.
    """
    clock.counts_work = False
