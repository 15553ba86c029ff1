"""A router under leases that the test gives it."""

import pytest

from shunter.cli.local.quotas import QUOTAS_FILE, LocalQuotas
from shunter.engine.loaded import LoadedWorkflow
from shunter.load.leases import Leases
from shunter.runtime.errors import FatalError
from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.quotas import QuotaKey
from tests.support.factories import llm
from tests.support.simulator import CHAT, a_chat, until
from tests.support.teams import a_grant, a_teams_workflow, lease, owners, release_of, view_of

LIMITS = {"tokensPerMinute": 100_000, "spend": {"limit": 1}}
SPENT = {"spend": 0, "spent_until": "2030-01-01T00:00:00Z"}


def serve(rig, *grants, step=None, **spec):
    workflow = a_teams_workflow(step or llm("reply"), **spec)
    rig.catalog.put(LoadedWorkflow(release_of(*owners(*grants, **rig.urls), workflow)))


def used(rig):
    return rig.catalog.traffic.leases.of(QuotaKey("models", "teams")).used


async def call(rig, path=CHAT, **fields):
    return await rig.request("POST", path, json=a_chat(model="models/large", max_tokens=50, **fields))


@pytest.fixture
def limited(rig):
    serve(rig, a_grant(limits=LIMITS))
    return rig


async def test_planned_passed_and_verified_calls_count_as_the_server_counted_them(rig):
    serve(rig, a_grant(limits=LIMITS), step=llm("reply", using={"verifiers": ["vote"]}))
    lease(rig)
    run, passed = await rig.run(), await call(rig)
    assert rig.model_calls > 2
    planned = sum(step["inputTokens"] + step["outputTokens"] for step in run.body["steps"])
    assert used(rig)[0] == planned + passed.body["usage"]["total_tokens"]


async def test_over_its_tokens_a_call_is_told_when_to_return_and_is_not_sent(limited):
    lease(limited, tokens=0, retry_after=12)
    for reply in (await call(limited), await limited.run()):
        assert (reply.status, reply.code, reply.headers["Retry-After"]) == (429, "quota_exceeded", "12")
        assert "100000 tokens a minute in ModelGrant models/teams" in reply.message
    assert limited.model_calls == 0


@pytest.mark.parametrize(
    ("left", "status", "kind"), [({"tokens": 0}, 429, "rate_limit_error"), (SPENT, 402, "billing_error")]
)
async def test_anthropics_route_refuses_in_its_own_shape(limited, left, status, kind):
    lease(limited, **left)
    reply = await call(limited, "/v1/messages")
    assert (reply.status, reply.body["type"], reply.body["error"]["type"]) == (status, "error", kind)


def a_grant_for_each():
    return [a_grant(name, [name], limits=LIMITS) for name in ("large", "small")]


@pytest.mark.parametrize("left", [{"tokens": 0}, SPENT])
async def test_a_planned_call_moves_to_a_cheaper_backend_that_has_quota(rig, left):
    serve(rig, *a_grant_for_each())
    lease(rig, "large", **left)
    assert (await rig.run()).steps("backend") == {"reply": "models/small"}
    assert not rig.catalog.traffic.states["models/large"].breaker.ejected


async def test_it_does_not_move_below_its_floor(rig):
    serve(rig, *a_grant_for_each(), objective={"minQuality": 0.9})
    lease(rig, "large", **SPENT)
    assert (await rig.run()).code == "spend_quota_exceeded"


async def test_it_does_not_move_to_a_dearer_backend(rig):
    serve(rig, *a_grant_for_each(), objective={"optimize": "Cost"})
    lease(rig, "small", tokens=0)
    assert (await rig.run()).code == "quota_exceeded"


async def test_a_call_that_the_server_turns_down_is_free(limited):
    limited.large.inject(Fault(kind="status", status=400))
    assert (await call(limited)).status == 400
    assert used(limited) == (0, 0)


async def test_hanging_up_before_the_count_does_not_make_a_call_free(rig):
    await rig.simulate("large", tokens_per_second=200)
    serve(rig, a_grant(limits=LIMITS))
    async with rig.http.post(CHAT, json=a_chat("word " * 2000, model="models/large", stream=True)) as reply:
        for _ in range(40):
            await reply.content.readline()
        reply.close()
    await until(lambda: used(rig)[0])
    assert used(rig)[0] > 2000


async def test_a_grant_with_no_quota_is_never_counted(rig):
    serve(rig, a_grant(limits={"maxPriority": 5}))
    assert (await rig.run()).status == 200
    assert rig.catalog.traffic.leases.reports() == []


def test_what_serve_has_spent_outlives_it(tmp_path):
    to = view_of(*owners(a_grant(limits=LIMITS))).endpoints["models/large"]

    def started():
        leases = Leases()
        leases.keep([to.granted.quota()])
        (quotas := LocalQuotas(leases, tmp_path)).exchange("team", [to], 0)
        return quotas, leases.of(to.granted.quota())

    for spent in (0, 0.25, 0.5):
        quotas, allotment = started()
        assert allotment.team[1] == spent
        allotment.claim(to.granted.limits, to.cost, 1, 1, 1, 0).counted(1, 1, 0.25)
        quotas.exchange("team", [to], 1)
        quotas.save()


def test_a_damaged_file_of_counts_is_not_taken_for_an_empty_one(tmp_path):
    (tmp_path / QUOTAS_FILE).write_text("{")
    with pytest.raises(FatalError, match="delete it to count quotas from nothing"):
        LocalQuotas(Leases(), tmp_path)
