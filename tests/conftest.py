"""What every test gets. The fixtures of real components are in `integration/conftest.py`."""

import gc
from collections.abc import Generator, Iterator

import pytest

from tests.support.rig import a_rig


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
