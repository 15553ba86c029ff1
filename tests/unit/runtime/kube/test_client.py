"""What the Kubernetes client refuses before it connects."""

import pytest

from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import connect
from shunter.runtime.kube.kinds import CONFIG_MAPS
from tests.support.kubeconfig import a_kubeconfig


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_a_name_cannot_stand_for_the_whole_collection(name):
    with pytest.raises(ValueError, match="no configmaps can have"):
        CONFIG_MAPS.path("team", name)


async def test_no_kubeconfig_is_used_unless_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(a_kubeconfig(tmp_path / "config", "http://127.0.0.1:1")))
    with pytest.raises(FatalError, match="pass --kubeconfig"):
        async with connect(None):
            pass


@pytest.mark.parametrize("text", [None, "", "just text", "users: [{token: hunter2"])
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(FatalError, match="cannot use the kubeconfig") as caught:
        async with connect(path):
            pass
    assert "hunter2" not in str(caught.value)
