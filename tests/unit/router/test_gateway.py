"""The gateway, in front of a rig's backends. A token here is its namespace's name."""

import asyncio

import pytest

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.backend_state import Call, Ending
from shunter.load.fleet_load import FleetLoad
from shunter.router.gateway import Gateway
from shunter.runtime.kube.client import KubeError
from shunter.runtime.kube.tokens import Identity
from shunter.spec.formats.bundle import Endpoint, Granted
from shunter.spec.formats.delivery import GATEWAY_TOKENS
from shunter.spec.formats.load import Usage
from shunter.spec.formats.quotas import QuotaKey, QuotaLease
from shunter.spec.kinds.base import SecretKeyRef
from shunter.spec.kinds.grant import Limits
from tests.support.factories import llm
from tests.support.rig import a_rig
from tests.support.simulator import CHAT, a_chat
from tests.support.teams import a_grant, a_teams_workflow, owners, release_of

KEY = "the-owners-own-key"
QUOTA = QuotaKey("models", "large", "team")


class Tokens:
    async def identity_of(self, token):
        if token == "unreviewable":
            raise KubeError(0, "away")
        names = {"person": "ada"} | {name: f"system:serviceaccount:{name}:app" for name in ("team", "other")}
        return Identity(names[token]) if token in names else None


def terms(*backends, **limits):
    return {
        name: Granted(owner="models", backend=name, grant=name, limits=Limits(**limits)) for name in backends
    }


@pytest.fixture
async def gateway(rig):
    await rig.simulate("large", api_key=KEY)
    rig.secrets["keys", "large"] = KEY
    keyed = {"api_key_secret_ref": SecretKeyRef(name="keys", key="large"), "concurrency_per_replica": 4}
    rig.catalog.declare(
        {
            "large": Endpoint(url=rig.urls["large"], model="large", **keyed),
            "small": Endpoint(url=rig.urls["small"], model="small"),
        }
    )
    teams = {
        "team": terms("large", "small", tokensPerMinute=100_000, maxPriority=30),
        "other": terms("small"),
    }
    rig.catalog.serve_teams(teams)
    rig.catalog.synced = True
    rig.gateway_url = await rig.serve(Gateway(rig.router, "models", Tokens()).app())
    return rig


async def ask(gateway, token, path=CHAT, headers=None, **fields):
    headers = {"Authorization": f"Bearer {token}"} | (headers or {})
    method, body = ("POST", a_chat(**fields)) if fields else ("GET", None)
    return await gateway.request(method, gateway.gateway_url + path, json=body, headers=headers)


@pytest.mark.parametrize("model", ["large", "models/large"])
async def test_a_team_is_served_with_the_owners_key(gateway, model):
    assert (await ask(gateway, "team", model=model)).status == 200


@pytest.mark.parametrize(("token", "status"), [("", 401), (KEY, 401), ("person", 401), ("unreviewable", 503)])
async def test_only_a_service_accounts_token_gets_in(gateway, token, status):
    assert (await ask(gateway, token, model="small")).status == status


@pytest.mark.parametrize(
    ("model", "headers"), [("large", {}), ("small", {"Shunter-Backend": "large"}), ("workflow:support", {})]
)
async def test_nothing_reaches_a_backend_that_was_not_granted(gateway, model, headers):
    reply = await ask(gateway, "other", model=model, headers=headers)
    assert (reply.status, reply.code, gateway.model_calls) == (403, "backend_withdrawn", 0)


async def test_a_team_sees_only_its_own_models(gateway):
    listed = (await ask(gateway, "other", "/v1/models")).body["data"]
    assert [model["id"] for model in listed] == ["models/small", "small"]


@pytest.mark.parametrize("path", ["/metrics", "/v1/status", "/v1/runs", "/v1/workflows/support/bundle"])
async def test_it_serves_only_the_model_routes(gateway, path):
    assert (await ask(gateway, "team", path)).code == "route_not_found"


async def test_a_call_whose_tokens_would_not_be_counted_is_refused(gateway):
    assert (await ask(gateway, "team", "/v1/responses", model="small", background=True)).status == 400


@pytest.fixture
async def sidecar(gateway):
    through = {"gateway": {"url": f"{gateway.gateway_url}/v1"}, "limits": {"tokensPerMinute": 100_000}}
    grants = [a_grant(name, [name], **through) for name in ("large", "small")]
    async with a_rig() as sidecar:
        sidecar.secrets[GATEWAY_TOKENS, "models"] = "team"
        sidecar.catalog.put(LoadedWorkflow(release_of(*owners(*grants), a_teams_workflow(llm("reply")))))
        yield sidecar


async def test_a_call_through_a_sidecar_counts_at_the_gateway_alone(gateway, sidecar):
    [step] = (await sidecar.run()).body["steps"]
    assert gateway.catalog.traffic.leases.of(QUOTA).used[0] == step["inputTokens"] + step["outputTokens"]
    assert sidecar.catalog.traffic.leases.reports() == []


async def test_a_sidecar_moves_on_the_gateways_refusal_and_blames_no_backend(gateway, sidecar):
    leases = gateway.catalog.traffic.leases
    leases.absorb(
        leases.reports(), [QuotaLease(key=QUOTA, tokens=0, retry_after=9)], asyncio.get_running_loop().time()
    )
    for _ in range(8):
        assert (await sidecar.run()).steps("backend") == {"reply": "models/small"}
    assert not sidecar.catalog.traffic.states["models/large"].breaker.ejected
    passed = await sidecar.request("POST", CHAT, json=a_chat(model="models/large"))
    assert (passed.status, passed.code, passed.headers["Retry-After"]) == (429, "quota_exceeded", "9")


async def test_a_sidecar_with_no_token_says_how_to_get_one(sidecar):
    sidecar.secrets.clear()
    assert "shunter.dev/gateways" in (await sidecar.run()).message


@pytest.mark.parametrize("streams", [False, True])
async def test_on_a_full_backend_a_team_is_held_to_its_share_streamed_or_not(gateway, streams):
    catalog = gateway.catalog
    catalog.serve_teams({"team": terms("large", maxPriority=30), "other": terms("large", maxPriority=10)})
    quiet, flood = (catalog.traffic.flow(catalog.teams.ways[name]["large"][1]) for name in ("team", "other"))
    state, woken = flood.state, []
    calls = [Call(flood, woken.append, timed=streams) for _ in range(20)]
    assert sum(state.enter(call, 0) for call in calls) == 4
    assert [state.enter(Call(quiet, woken.append, timed=streams), 0) for _ in range(4)] == [True] * 3 + [
        False
    ]
    for call in calls[:4]:
        state.leave(call, Ending.ANSWERED, 1)
    assert flood.in_flight == 1


def test_calls_that_a_sidecar_and_the_gateway_both_report_are_one_load():
    load, calls = FleetLoad(), {"in_flight": 6, "served": 6}
    load.report("gateway", "models", Usage(**calls, priorities={"team": 10}), 0)
    load.report("sidecar", "team", Usage(**calls, diverted=2, priorities={"w": 10}, relayed=True), 0)
    assert load.demand(0) == 8
    assert [load.view(name, 0).outstanding for name in ("gateway", "sidecar")] == [0, 0]
    assert load.view("gateway", 0).rival_priority == 0
