"""A router with granted backends, as they are used and withdrawn."""

import asyncio

import pytest

from shunter.cli.local.server import LocalServer
from shunter.engine.loaded import LoadedWorkflow
from shunter.load.fleet_load import FleetLoad
from shunter.planner.withdrawal import held_to
from shunter.runtime.errors import FatalError
from shunter.spec.formats.bundle import publish
from shunter.spec.formats.load import Usage
from tests.support.cli import save
from tests.support.factories import a_backend, a_workflow, llm, tool
from tests.support.teams import a_grant, a_teams_workflow, owners, placed, release_of, view_of
from tests.support.waiting import eventually


def serve(rig, workflow, grant=None):
    fleet = owners(grant or a_grant(), **rig.urls)
    rig.catalog.declare(view_of(*fleet).endpoints)
    rig.catalog.put(LoadedWorkflow(release := release_of(*fleet, workflow)))
    return release


async def chat(rig, model, **options):
    body = {"model": model, "messages": [{"role": "user", "content": "hello"}]}
    return await rig.request("POST", "/v1/chat/completions", json=body, **options)


async def test_a_run_calls_the_granted_backend_under_its_full_name(rig):
    serve(rig, a_teams_workflow(llm("reply")))
    assert (await rig.run()).steps("backend") == {"reply": "models/large"}


async def test_a_new_router_moves_steps_off_a_backend_that_its_bundle_has_lost(rig):
    release = release_of(*owners(a_grant(), **rig.urls), a_teams_workflow(llm("reply")))
    view = view_of(*owners(a_grant(backends=["small"]), **rig.urls))
    rig.catalog.put(LoadedWorkflow(publish(held_to(release.bundle, view), 1)))
    assert (await rig.run()).steps("backend") == {"reply": "models/small"}
    assert (await chat(rig, "models/large")).status == 404
    assert rig.large.received == 0


async def test_a_run_that_cannot_keep_its_floor_without_the_backend_is_refused(rig):
    serve(rig, a_teams_workflow(llm("reply"), objective={"minQuality": 0.9}))
    rig.catalog.allow_only(["models/small"])
    reply = await rig.run()
    assert (reply.status, reply.code) == (403, "backend_withdrawn")
    assert rig.model_calls == 0


async def test_a_run_under_way_makes_no_further_call_to_a_withdrawn_backend(rig):
    serve(
        rig, a_teams_workflow(tool("wait", rig.tool_url + "/hold"), llm("reply", "{{ steps.wait.output }}"))
    )
    running = asyncio.create_task(rig.run())
    await eventually(lambda: rig.tool.calls)
    rig.catalog.allow_only(["models/small"])
    rig.tool.release.set()
    assert (await running).steps("backend")["reply"] == "models/small"
    assert rig.large.received == 0


async def test_a_call_passes_to_a_granted_backend_that_no_workflow_names(rig):
    rig.catalog.declare(view_of(*owners(a_grant(), **rig.urls)).endpoints)
    assert (await chat(rig, "models/large")).headers["Shunter-Backend"] == "models/large"


async def test_a_grant_that_nobody_took_up_captures_no_call_by_its_model(rig):
    own = a_backend("own", url=rig.urls["small"], model="models/large")
    rig.catalog.declare(view_of(*owners(a_grant(), **rig.urls), own).endpoints)
    assert (await chat(rig, "large")).status == 404
    assert rig.catalog.backend_for("models/large") == "own"


async def test_a_callers_key_never_goes_to_another_namespaces_backend(rig):
    fleet = placed("models", a_backend("large", url=rig.tool_url), a_grant(backends=["large"]))
    rig.catalog.declare(view_of(*fleet).endpoints)
    await chat(rig, "models/large", headers={"Authorization": "Bearer teams-key"})
    assert "Authorization" not in rig.tool.calls[0].headers


async def test_a_workflow_queues_at_the_grants_priority(rig):
    serve(rig, a_teams_workflow(priority=1000), a_grant(limits={"maxPriority": 5}))
    flows = rig.catalog.traffic.states["models/large"].flows.values()
    assert {flow.spec.priority for flow in flows} == {5}


async def test_an_unverified_floor_refuses_runs_only_when_asked_to(rig):
    for setting, status in (("Serve", 200), ("Refuse", 503)):
        objective = {"minQuality": 0.5, "whenUnverified": setting}
        rig.apply(a_workflow(llm("reply"), objective=objective), *rig.fleet()[:2])
        assert (reply := await rig.run()).status == status
    assert reply.code == "quality_unverified"


async def test_serve_withdraws_a_grant_though_the_workflow_can_no_longer_be_planned(tmp_path):
    path = save(tmp_path / "all.yaml", *owners(a_grant()), a_teams_workflow())
    server = LocalServer([str(path)], "team")
    await server.reload()
    save(path, *owners(a_grant(backends=["small"])), a_teams_workflow())
    with pytest.raises(FatalError):
        await server.reload()
    assert server.catalog.find("support").bundle.withdrawn == ["models/large"]
    assert list(server.catalog.endpoints) == ["models/small"]


@pytest.mark.parametrize(("workflows", "routers"), [(1, 1), (8, 1), (8, 3)])
def test_more_workflows_gain_a_team_no_share_beyond_its_priority(workflows, routers):
    load, priorities = FleetLoad(), {f"w{at}": 20 for at in range(workflows)}
    load.report("quiet", "quiet", Usage(priorities={"w": 60}, max_priority=100), 0)
    for at in range(routers):
        load.report(f"busy-{at}", "busy", Usage(priorities=priorities, max_priority=20), 0)
    assert load.view("quiet", 0).rival_priority == pytest.approx(20)
    own = 20 * workflows / routers
    assert routers * own / (own + load.view("busy-0", 0).rival_priority) == pytest.approx(20 / 80)


async def warnings_of(rig):
    return {(one["name"], one["reason"]) for one in (await rig.request("GET", "/v1/status")).body["warnings"]}


async def test_status_says_that_a_backend_is_withdrawn(rig):
    serve(rig, a_teams_workflow())
    rig.catalog.allow_only(["models/small"])
    assert {why for name, why in await warnings_of(rig) if name == "models/large"} == {"BackendWithdrawn"}


async def test_status_says_that_a_floor_is_unverified(rig):
    rig.apply(a_workflow(llm("reply"), objective={"minQuality": 0.5}), *rig.fleet()[:2])
    assert ("support", "QualityUnverified") in await warnings_of(rig)


async def test_a_granted_backends_short_name_is_answered_with_its_full_one(rig):
    serve(rig, a_teams_workflow())
    assert 'did you mean "models/large"' in rig.catalog.no_such_model("large", rig.catalog.endpoints).args[0]


async def test_a_router_with_no_controller_does_not_claim_that_nothing_was_granted(rig):
    assert (await rig.request("GET", "/v1/granted")).code == "controller_unavailable"
