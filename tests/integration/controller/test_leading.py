"""Several controllers under one Lease, on the real API server."""

import signal
from contextlib import ExitStack

import pytest

from shunter.controller.lease import Lease, LeaseSettings
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.kinds import LEASES
from testbed.kube import SYSTEM_NAMESPACE
from tests.support.factories import a_fleet
from tests.support.processes import ControllerProcess
from tests.support.tenant import saying
from tests.support.waiting import eventually


class Rivals:
    """Two contenders on a clock that the test moves."""

    def __init__(self, tenant):
        self.now = 0.0
        settings = LeaseSettings(tenant.namespace, "lead", "127.0.0.1")
        self.a, self.b = (Lease(tenant.kube, settings, lambda: self.now) for _ in range(2))

    async def at(self, now, name):
        """Whether it leads, after contending at that time."""
        self.now, lease = now, getattr(self, name)
        await lease.contend(f"{name}@{name}:1")
        return lease.leading


@pytest.fixture
async def rivals(tenant):
    rivals = Rivals(tenant)
    assert await rivals.at(0, "a")
    assert not await rivals.at(0, "b")
    return rivals


async def test_a_silent_leader_stops_well_before_another_may_lead(rivals):
    assert not await rivals.at(10, "b")
    assert not rivals.a.leading
    assert not await rivals.at(14.9, "b")
    assert await rivals.at(15, "b")


async def test_a_leader_that_renews_is_followed(rivals):
    for now in (9, 18, 27):
        assert await rivals.at(now, "a")
        assert not await rivals.at(now, "b")
    assert rivals.b.leader == "a:1"


async def test_a_released_lease_is_taken_at_once(rivals):
    await rivals.a.release("a@a:1")
    assert not rivals.a.leading
    assert await rivals.at(0, "b")


async def test_a_leader_goes_on_after_an_outage_in_which_nobody_led(rivals):
    assert await rivals.at(600, "a")


async def test_a_leader_does_not_go_on_once_another_has_led(rivals):
    await rivals.at(15, "b")
    await rivals.b.release("b@b:1")
    with pytest.raises(FatalError, match="took the Lease"):
        await rivals.at(16, "a")


async def test_deleting_the_lease_makes_no_second_leader(rivals, tenant):
    await tenant.kube.delete(LEASES, tenant.namespace, "lead")
    assert not await rivals.at(1, "b")
    assert await rivals.at(1, "a")


async def test_a_restarted_leader_does_not_wait_for_itself(rivals, tenant):
    assert await Rivals(tenant).at(0, "a")


@pytest.fixture
async def pair(tenant, tmp_path):
    """A leader and a standby, with the chart's rights."""
    await tenant.kube.delete(LEASES, SYSTEM_NAMESPACE, "shunter-controller")
    flags = f"--namespace={tenant.namespace}", "--no-direct-metrics", "--own-address=127.0.0.1"
    lease = f"--lease={SYSTEM_NAMESPACE}/shunter-controller", "--lease-seconds=14"
    with ExitStack() as stack:
        pair = []
        for name in ("first", "second"):
            (folder := tmp_path / name).mkdir()
            pair.append(stack.enter_context(ControllerProcess(tenant.plane, folder, *flags, *lease)))
            await eventually(lambda: leads(pair[0]))
        yield pair


def leads(controller):
    return controller.metric("shunter_controller_leading") == 1


async def test_a_standby_hands_on_polls_writes_nothing_and_is_handed_the_lease(tenant, pair):
    leader, standby = pair
    revision = await tenant.publish(saying("one"), *a_fleet())
    assert standby.ask("/v1/sync", {}, tenant.token()).json["offers"]["support"]["revision"] == revision
    assert standby.ask("/v1/sync", {}, "no-token").status == 401
    assert "shunter_compiles" not in standby.ask("/metrics").text
    assert len(await tenant.events("Planned")) == 1

    assert leader.stop() == 0
    lease = await tenant.kube.get(LEASES, SYSTEM_NAMESPACE, "shunter-controller")
    assert not lease["spec"].get("holderIdentity", "").endswith(leader.url.removeprefix("http://"))
    await tenant.publish(saying("two"))


async def test_a_frozen_leader_is_replaced_with_no_failed_run_and_ends_on_waking(tenant, pair, start_router):
    leader, standby = pair
    await tenant.publish(saying("one"), *a_fleet())
    router = start_router(controller=standby, token=tenant.token())
    await eventually(lambda: router.outputs() == {"word": "one"})

    leader.signal(signal.SIGSTOP)
    tenant.apply(saying("two"))
    statuses = set()

    def serves_the_edit():
        statuses.add((answer := router.run()).status)
        return answer.json.get("outputs") == {"word": "two"}

    await eventually(serves_the_edit)
    assert statuses == {200}

    await eventually(lambda: standby.metric("shunter_reconciles_pending") == 0)
    leader.signal(signal.SIGCONT)
    await eventually(lambda: not leader.running)
    assert "took the Lease" in leader.log
    assert len(await tenant.events("Planned")) == 2
