"""Shunter's parts over TLS, as real processes."""

from contextlib import ExitStack

import pytest

from shunter.runtime.kube.kinds import LEASES
from shunter.runtime.tls import CA_VARIABLE
from testbed.kube import SYSTEM_NAMESPACE
from tests.support.cli import shunter
from tests.support.factories import a_fleet
from tests.support.processes import ControllerProcess, Process
from tests.support.tenant import saying
from tests.support.tls import a_certificate
from tests.support.waiting import eventually

NAME = (
    "shunter-controller.invalid"  # only ever compared with the certificate; the leader is dialled by address
)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """The folder of a pair that every process of the test trusts."""
    monkeypatch.setenv(CA_VARIABLE, a_certificate(tmp_path / "tls", "127.0.0.1", NAME))
    return tmp_path / "tls"


async def test_a_router_reaches_a_standby_its_leader_and_the_collector(tenant, tls, tmp_path, start_router):
    await tenant.kube.delete(LEASES, SYSTEM_NAMESPACE, "shunter-controller")
    flags = f"--namespace={tenant.namespace}", "--no-direct-metrics", "--own-address=127.0.0.1", "--tls", tls
    lease = f"--lease={SYSTEM_NAMESPACE}/shunter-controller", f"--tls-name={NAME}"
    (standby_folder := tmp_path / "standby").mkdir()
    with ExitStack() as stack:
        stack.enter_context(ControllerProcess(tenant.plane, tmp_path, *flags, *lease))
        await tenant.publish(saying("one"), *a_fleet())
        standby = stack.enter_context(ControllerProcess(tenant.plane, standby_folder, *flags, *lease))
        store = "--database", tmp_path / "runs.sqlite", "--kubeconfig", tenant.plane.kubeconfig
        collector = Process(tmp_path / "collector.log", "collector", "--host=127.0.0.1", "--tls", tls, *store)
        stack.enter_context(collector)
        router = start_router("--collector", collector.url, controller=standby, token=tenant.token())

        await eventually(lambda: router.outputs() == {"word": "one"})
        assert len(router.ask("/v1/runs").json["runs"]) == 1


async def test_a_shared_router_serves_commands_and_takes_a_rotated_secret(
    tls, tmp_path, start_router, monkeypatch
):
    (keys := tmp_path / "keys").mkdir()
    (keys / "shop").write_text(key := "a-key-of-some-length")
    router = start_router("--keys", keys, "--host=127.0.0.1", "--tls", tls)
    monkeypatch.setenv("SHUNTER_API_KEY", key)
    assert (await shunter("status", "--server", router.url)).code == 0

    monkeypatch.setenv(CA_VARIABLE, a_certificate(tls))
    await eventually(lambda: router.ask("/healthz").status == 200)
