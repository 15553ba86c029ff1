import asyncio
from datetime import UTC, datetime

import aiohttp
import pytest
from aiohttp import web

from shunter.runtime.kube.client import KubeError, connect
from shunter.runtime.kube.kinds import CONFIG_MAPS, DEPLOYMENTS, SECRETS
from shunter.runtime.kube.kopf_login import connection_info
from shunter.runtime.listener import listening
from testbed.processes import free_port
from tests.support.kubeconfig import a_kubeconfig


def a_config_map(name, **labels):
    return {"metadata": {"name": name, "labels": labels}, "data": {"a": "1"}}


@pytest.fixture
async def kube(control_plane):
    async with connect(control_plane.kubeconfig) as kube:
        yield kube


async def test_an_object_is_created_changed_and_deleted(kube, namespace):
    created = await kube.create(CONFIG_MAPS, namespace, a_config_map("one"))
    await kube.replace(CONFIG_MAPS, namespace, "one", created | {"data": {"a": "2", "b": "日本"}})
    await kube.merge_patch(CONFIG_MAPS, namespace, "one", {"data": {"a": None}})
    stored = await kube.get(CONFIG_MAPS, namespace, "one")
    assert stored["data"] == {"b": "日本"}
    assert {entry["manager"] for entry in stored["metadata"]["managedFields"]} == {"shunter"}

    await kube.delete(CONFIG_MAPS, namespace, "one")
    await kube.delete(CONFIG_MAPS, namespace, "one")
    assert await kube.get(CONFIG_MAPS, namespace, "one") is None


async def test_a_stale_write_conflicts_with_the_servers_words(kube, namespace):
    created = await kube.create(CONFIG_MAPS, namespace, a_config_map("one"))
    await kube.merge_patch(CONFIG_MAPS, namespace, "one", {"data": {"a": "2"}})
    with pytest.raises(KubeError, match="has been modified") as caught:
        await kube.replace(CONFIG_MAPS, namespace, "one", created)
    assert caught.value.status == 409


async def test_a_listing_joins_its_pages_and_honours_the_selector(kube, namespace):
    for number in range(7):
        await kube.create(CONFIG_MAPS, namespace, a_config_map(f"n{number}", of=f"{namespace}-{number % 2}"))
    for scope in (namespace, None):
        listing = await kube.list(CONFIG_MAPS, scope, f"of in ({namespace}-0)", page_size=3)
        assert [item["metadata"]["name"] for item in listing.items] == ["n0", "n2", "n4", "n6"]
        assert {item["kind"] for item in listing.items} == {"ConfigMap"}
        assert listing.resource_version


async def test_a_subresource_is_read_and_written(kube, namespace):
    labels = {"app": "model"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "model"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    await kube.create(DEPLOYMENTS, namespace, {"metadata": {"name": "model"}, "spec": spec})
    await kube.merge_patch(DEPLOYMENTS, namespace, "model", {"spec": {"replicas": 1}}, "scale")
    scale = await kube.get(DEPLOYMENTS, namespace, "model", "scale")
    assert (scale["kind"], scale["spec"]) == ("Scale", {"replicas": 1})


async def test_a_refusal_is_not_mistaken_for_absence(control_plane, namespace):
    async with connect(control_plane.kubeconfig_for(namespace, "default")) as kube:
        with pytest.raises(KubeError, match="forbidden") as caught:
            await kube.get(SECRETS, namespace, "any")
    assert caught.value.status == 403


async def test_a_rotated_token_is_picked_up(control_plane, namespace, tmp_path):
    def write(token):
        authority = {"certificate-authority": str(control_plane.authority.certificate)}
        return a_kubeconfig(tmp_path / "config", control_plane.url, token, **authority)

    control_plane.kubectl(
        "create", "rolebinding", "view", "--clusterrole=view", f"--serviceaccount={namespace}:default",
        f"--namespace={namespace}",
    )  # fmt: skip
    async with connect(write("expired")) as kube:
        with pytest.raises(KubeError) as caught:
            await kube.get(CONFIG_MAPS, namespace, "absent")
        assert caught.value.status == 401

        token = control_plane.token(namespace, "default")
        write(token)
        assert await kube.get(CONFIG_MAPS, namespace, "absent") is None
        assert (await connection_info(kube)).token == token


async def test_kopf_can_log_in_and_must_do_so_again_later(kube):
    info = await connection_info(kube)
    assert info.expiration > datetime.now(UTC)
    async with (
        aiohttp.ClientSession(headers=info.as_http_headers()) as session,
        session.get(f"{info.server}/api/v1/namespaces/default", ssl=info.as_ssl_context()) as response,
    ):
        assert response.status == 200


async def test_a_server_that_is_down_gives_status_0(tmp_path):
    async with connect(a_kubeconfig(tmp_path / "config", f"http://127.0.0.1:{free_port()}")) as kube:
        with pytest.raises(KubeError) as caught:
            await kube.list(CONFIG_MAPS, None)
    assert caught.value.status == 0


async def test_a_server_that_hangs_gives_status_0(tmp_path):
    async def hang(_):
        await asyncio.Event().wait()

    app = web.Application()
    app.router.add_get("/{any:.*}", hang)
    async with (
        listening(app, "127.0.0.1", 0) as port,
        connect(a_kubeconfig(tmp_path / "config", f"http://127.0.0.1:{port}"), timeout=0.05) as kube,
    ):
        with pytest.raises(KubeError, match="no answer within") as caught:
            await kube.list(CONFIG_MAPS, None)
    assert caught.value.status == 0
