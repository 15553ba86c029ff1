"""What the Kubernetes client refuses before it connects."""

from types import SimpleNamespace

import pytest
from aiohttp import web

from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import KubeError, connect
from shunter.runtime.kube.kinds import CONFIG_MAPS
from shunter.runtime.listener import listening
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


@pytest.fixture
async def api(tmp_path):
    """A client of a server that gives `refusals`, each a status and a Retry-After, and then succeeds."""
    seen = SimpleNamespace(requests=[], refusals=[])

    async def answer(request):
        seen.requests.append(request)
        status, wait = seen.refusals.pop(0) if seen.refusals else (200, "0")
        return web.json_response({"message": "busy"}, status=status, headers={"Retry-After": wait})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with (
        listening(app, "127.0.0.1", 0) as port,
        connect(a_kubeconfig(tmp_path / "config", f"http://127.0.0.1:{port}")) as seen.kube,
    ):
        yield seen


async def test_a_throttled_request_is_sent_again_when_the_server_says(api):
    api.refusals = [(429, "0"), (429, "0")]
    await api.kube.create(CONFIG_MAPS, "team", {})
    assert len(api.requests) == 3


@pytest.mark.parametrize(
    ("refusals", "tries"),
    [([(429, "3600")], 1), ([(429, "soon")], 1), ([(504, "0")], 1), ([(429, "0")] * 9, 5)],
    ids=["too long a wait", "no number", "it may have been made", "for ever"],
)
async def test_a_write_is_not_always_sent_again(api, refusals, tries):
    api.refusals = list(refusals)
    with pytest.raises(KubeError, match="busy"):
        await api.kube.create(CONFIG_MAPS, "team", {})
    assert len(api.requests) == tries


async def test_with_no_time_left_it_reads_and_does_not_write(api):
    api.kube.write_only_while(lambda: 0)
    await api.kube.get(CONFIG_MAPS, "team", "a")
    with pytest.raises(KubeError, match="does not lead"):
        await api.kube.delete(CONFIG_MAPS, "team", "a")
    assert [request.method for request in api.requests] == ["GET"]


async def test_the_server_is_told_how_long_a_write_may_take(api):
    api.kube.write_only_while(lambda: 8)
    await api.kube.create(CONFIG_MAPS, "team", {})
    assert api.requests[0].query["timeout"] == "8.000s"
