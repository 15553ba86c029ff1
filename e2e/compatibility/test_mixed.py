"""A cluster halfway through an upgrade: routers of one release, and the rest of another."""

from e2e.compatibility.helpers import pointed_at
from testbed.processes import wait_until
from tests.support.collector import TOKENS, CollectorProcess
from tests.support.factories import a_backend, a_workflow, compiled, llm
from tests.support.tenant import saying
from tests.support.waiting import eventually


async def test_a_router_serves_and_follows_the_other_releases_controller(
    pair, old, model, tenant, start_controller, start_router
):
    ours, theirs = pair
    tenant.kubectl("apply", "--filename", "-", input=pointed_at(model, old.source / "examples/minimal.yaml"))
    controller = start_controller(release=theirs)
    await tenant.until("Planned", "notes")
    mounted = {"notes": await tenant.bundle("notes")}
    router = start_router(controller=controller, token=tenant.token(), mounted=mounted, release=ours)
    assert list(router.run("notes", inputs={"text": "Wagons."}).json["outputs"]) == ["summary", "title"]

    # Nothing is mounted for these, so only the poll can bring them.
    for word in ("one", "two"):
        edit = saying(word)
        edit["spec"]["backends"] = ["local"]
        await tenant.publish(edit)
        await eventually(lambda word=word: router.outputs() == {"word": word})
    tenant.kubectl("delete", "agentworkflow", "support")
    await eventually(lambda: router.run().status == 404)


async def test_a_router_takes_the_other_controllers_plans_for_the_releases_resources(
    pair, old, model, tenant, start_controller, start_router
):
    ours, theirs = pair
    resources = old.source / "tests" / "contracts" / "resources-format-1.yaml"
    tenant.kubectl("apply", "--filename", "-", input=pointed_at(model, resources))
    controller = start_controller(release=theirs)
    planned = {
        name: (await tenant.until("Planned", name))["status"]["plan"]["revision"]
        for name in ("support", "release", "research")
    }
    router = start_router(controller=controller, token=tenant.token(), release=ours)

    def served():
        return {one["name"]: one["revision"] for one in router.ask("/v1/status").json["workflows"]}

    await eventually(lambda: served() == planned)


def test_a_router_records_runs_and_feedback_in_the_other_releases_collector(
    pair, model, start_router, tmp_path
):
    ours, theirs = pair
    workflow = a_workflow(llm("a"), backends=["large"], capture={"content": True})
    bundle = compiled(workflow, a_backend(url=f"{model.url}/v1", model="simulated")).release.text
    with CollectorProcess(tmp_path, tmp_path / "runs.sqlite", release=theirs) as collector:
        router = start_router(
            "--collector", collector.url, token=TOKENS["red"], mounted={"support": bundle}, release=ours
        )
        run = router.run().json
        assert router.ask(f"/v1/runs/{run['id']}/feedback", {"ok": False}).status == 200

        def stored():
            found = collector.ask(f"/v1/runs/{run['id']}", token=TOKENS["red"]).json
            return found.get("failure") == "feedback" and found

        assert wait_until(stored, "the run", 30)["steps"][0]["content"]["output"] == run["outputs"]["a"]
        assert collector.ask(f"/v1/runs/{run['id']}/bundle", token=TOKENS["red"]).status == 200


def test_costs_wait_in_the_spool_until_the_collector_is_upgraded(old, model, start_router, tmp_path):
    workflow = a_workflow(llm("a"), backends=["large"])
    bundle = compiled(workflow, a_backend(url=f"{model.url}/v1", model="simulated")).release.text
    (tmp_path / "new").mkdir()
    with CollectorProcess(tmp_path, tmp_path / "runs.sqlite", release=old) as before:
        router = start_router("--collector", before.url, token=TOKENS["red"], mounted={"support": bundle})
        router.run()
        assert router.ask("/v1/costs").json["error"]["code"] == "no_collector"
        assert router.ask(f"/v1/runs/{router.run().json['id']}").status == 200
    after = CollectorProcess(tmp_path / "new", tmp_path / "runs.sqlite", port=before.port)
    with after:
        assert wait_until(lambda: router.ask("/v1/costs").json.get("total"), "the costs")["calls"] == 2
    assert router.metric("shunter_trajectories_dropped_total") == 0
