import asyncio

import pytest

from shunter.runtime.kube.client import KubeError, connect
from shunter.runtime.kube.tokens import ACCEPTED_SECONDS, OUTAGE_SECONDS, REFUSED_SECONDS, TokenReviewer


class Rig:
    """A reviewer on the real API server, with a clock to move and a count of its reviews."""

    def __init__(self, kube):
        self.kube = kube
        self.now = 0.0
        self.reviews = 0
        self.down = False
        self.override = {}
        self.namespace_of = TokenReviewer(self, "shunter", lambda: self.now, capacity=2).namespace_of

    async def create(self, *args):
        self.reviews += 1
        if self.down:
            raise KubeError(0, "unreachable")
        review = await self.kube.create(*args)
        review["status"] |= self.override
        return review


@pytest.fixture
async def rig(installed_chart):
    async with connect(installed_chart.kubeconfig_for("shunter-system", "shunter-controller")) as kube:
        yield Rig(kube)


@pytest.fixture(scope="module")
def token(control_plane):
    return control_plane.token("default", "default", audience="shunter")


async def test_callers_share_one_review_until_it_is_old(rig, token):
    assert await asyncio.gather(*(rig.namespace_of(token) for _ in range(20))) == ["default"] * 20
    assert await rig.namespace_of(token) == "default"
    assert rig.reviews == 1
    rig.now += ACCEPTED_SECONDS
    assert await rig.namespace_of(token) == "default"
    assert rig.reviews == 2


async def test_a_caller_that_leaves_does_not_fail_the_others(rig, token):
    first, second = (asyncio.create_task(rig.namespace_of(token)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == "default"


@pytest.mark.parametrize("audience", [None, "other"])
async def test_a_token_for_another_audience_is_refused(rig, control_plane, audience):
    assert await rig.namespace_of(control_plane.token("default", "default", audience)) is None


@pytest.mark.parametrize("override", [{"audiences": []}, {"user": {"username": "jane"}}])
async def test_only_a_service_account_with_our_audience_echoed_counts(rig, token, override):
    rig.override = override
    assert await rig.namespace_of(token) is None


@pytest.mark.parametrize("junk", ["", "x" * 100_000, "\udcff"], ids=["empty", "huge", "not-text"])
async def test_what_cannot_be_a_token_is_refused_with_no_review(rig, junk):
    assert await rig.namespace_of(junk) is None
    assert rig.reviews == 0


async def test_a_refusal_is_remembered_briefly(rig):
    assert [await rig.namespace_of("junk") for _ in range(2)] == [None, None]
    assert rig.reviews == 1
    rig.now += REFUSED_SECONDS
    await rig.namespace_of("junk")
    assert rig.reviews == 2


async def test_bad_tokens_evict_each_other_and_no_good_one(rig, token):
    for candidate in (token, "a", "b", "c", token, "a"):
        await rig.namespace_of(candidate)
    assert rig.reviews == 5


async def test_an_accepted_token_outlasts_a_short_outage_only(rig, token):
    await rig.namespace_of(token)
    rig.down = True
    with pytest.raises(KubeError):
        await rig.namespace_of("never-seen")
    rig.now = OUTAGE_SECONDS - 1
    assert await rig.namespace_of(token) == "default"
    rig.now = OUTAGE_SECONDS
    with pytest.raises(KubeError):
        await rig.namespace_of(token)


async def test_a_revoked_token_is_not_brought_back_by_an_outage(rig, token):
    await rig.namespace_of(token)
    rig.now, rig.override = ACCEPTED_SECONDS, {"authenticated": False}
    assert await rig.namespace_of(token) is None
    rig.now, rig.down = ACCEPTED_SECONDS + REFUSED_SECONDS, True
    with pytest.raises(KubeError):
        await rig.namespace_of(token)
