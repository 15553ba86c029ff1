import asyncio
import ssl
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from shunter.controller.injector.certificates import LIFETIME, OVERLAP, RENEW_BEFORE
from shunter.controller.injector.trust import Trust
from shunter.runtime.kube.client import KubeError, connect
from shunter.runtime.kube.kinds import SECRETS, WEBHOOK_CONFIGURATIONS
from shunter.runtime.listener import listening

NOW = datetime.now(UTC)


class Rig:
    """A Secret, and a webhook configuration that has no rules and so is never called."""

    def __init__(self, kube, namespace):
        self.kube = kube
        self.name = namespace

    def replica(self):
        return Trust(self.kube, self.name, self.name)

    async def objects(self):
        return [
            await self.kube.get(SECRETS, self.name, self.name),
            await self.kube.get(WEBHOOK_CONFIGURATIONS, None, self.name),
        ]

    async def ca_bundle(self):
        return b64decode((await self.objects())[1]["webhooks"][0]["clientConfig"]["caBundle"]).decode()

    async def handshake(self, replica):
        """The serial number that a replica presents, verified as the API server would verify it."""
        tls = ssl.create_default_context(cadata=await self.ca_bundle())
        async with listening(web.Application(), "127.0.0.1", 0, tls=replica.tls) as port:
            host = f"injector.{self.name}.svc"
            _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls, server_hostname=host)
            serial = writer.get_extra_info("peercert")["serialNumber"]
            writer.close()
            await writer.wait_closed()
        return serial


@pytest.fixture
async def rig(control_plane, namespace):
    webhook = {
        "name": "test.shunter.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "injector", "namespace": namespace}},
    }
    async with connect(control_plane.kubeconfig) as kube:
        await kube.create(SECRETS, namespace, {"metadata": {"name": namespace}})
        await kube.create(
            WEBHOOK_CONFIGURATIONS, None, {"metadata": {"name": namespace}, "webhooks": [webhook]}
        )
        yield Rig(kube, namespace)
        await kube.delete(WEBHOOK_CONFIGURATIONS, None, namespace)


async def test_replicas_that_race_end_with_one_certificate(rig):
    async def settle(replica):
        for _ in range(5):
            with suppress(KubeError):
                await replica.reconcile(NOW)

    replicas = [rig.replica() for _ in range(3)]
    assert not any(replica.ready for replica in replicas)
    await asyncio.gather(*map(settle, replicas))
    assert all(replica.ready for replica in replicas)
    assert len({await rig.handshake(replica) for replica in replicas}) == 1
    assert (await rig.ca_bundle()).count("BEGIN") == 1


async def test_a_settled_injector_writes_nothing(rig, monkeypatch):
    await rig.replica().reconcile(NOW)
    monkeypatch.setattr(rig.kube, "replace", lambda *_: pytest.fail("it wrote"))
    for later in (timedelta(0), timedelta(days=30)):
        restarted = rig.replica()
        await restarted.reconcile(NOW + later)
        assert restarted.ready


async def test_a_renewal_leaves_no_moment_without_trust(rig):
    first, second = rig.replica(), rig.replica()
    for replica in (first, second):
        await replica.reconcile(NOW - LIFETIME + RENEW_BEFORE - timedelta(days=1))
    old = await rig.handshake(first)

    for replica in (first, second, first, second):
        await replica.reconcile(NOW)
        serials = {await rig.handshake(first), await rig.handshake(second)}
    assert len(serials) == 1
    assert old not in serials

    await first.reconcile(NOW + OVERLAP)
    assert (await rig.ca_bundle()).count("BEGIN") == 1
    assert {await rig.handshake(second)} == serials


async def test_a_wiped_ca_bundle_and_a_damaged_secret_are_repaired(rig):
    replica = rig.replica()
    await replica.reconcile(NOW)
    old = await rig.handshake(replica)
    _, configuration = await rig.objects()
    del configuration["webhooks"][0]["clientConfig"]["caBundle"]
    await rig.kube.replace(WEBHOOK_CONFIGURATIONS, None, rig.name, configuration)
    await rig.kube.merge_patch(SECRETS, rig.name, rig.name, {"stringData": {"tls.key": "junk"}})
    await replica.reconcile(NOW)
    assert await rig.handshake(replica) != old


async def test_a_missing_secret_is_named_and_the_replica_is_not_ready(rig):
    await rig.kube.delete(SECRETS, rig.name, rig.name)
    replica = rig.replica()
    with pytest.raises(KubeError, match=f"secrets/{rig.name} does not exist"):
        await replica.reconcile(NOW)
    assert not replica.ready
