"""What a running, cluster-wide controller makes of edits, good and bad."""

import json

import jsonschema
import pytest

from shunter.controller.status import condition
from shunter.spec.formats.bundle import read_release
from shunter.spec.formats.delivery import BUNDLE_KEY
from shunter.spec.kinds.registry import BACKENDS, PROFILES
from tests.support.cli import EXAMPLES, shunter
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, llm
from tests.support.tenant import a_cycle, saying
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("controller")


def states(body):
    return {entry["type"]: entry["status"] for entry in body["status"]["conditions"]}


async def test_apply_order_does_not_matter(tenant):
    large, small, *profiles = a_fleet()
    tenant.apply(a_workflow(), *profiles)
    waiting = await tenant.until("BackendNotFound")
    await tenant.until("BackendNotFound", "large", PROFILES)
    assert states(waiting) == {"Ready": "False", "Reconciling": "True"}
    assert await tenant.config_map() is None

    tenant.apply(large, small)
    assert states(await tenant.until("Planned")) == {"Ready": "True"}
    await tenant.until("Accepted", "large", PROFILES)
    await tenant.until("Accepted", "large", BACKENDS)


async def test_kubectl_waits_for_the_example_and_shows_the_offline_revision(tenant):
    files = "-f", EXAMPLES / "support/fleet.yaml", "-f", EXAMPLES / "support/workflow.yaml"
    tenant.kubectl("apply", *files)
    tenant.kubectl("wait", "--for=condition=Ready", "--timeout=60s", *files)
    applied = tenant.kubectl("get", *files, "--output", "yaml")
    in_namespace = "\n---\n".join(path.read_text() for path in files[1::2]).replace(
        "metadata: {", f"metadata: {{namespace: {tenant.namespace}, "
    )
    body = await tenant.get()
    revision = body["status"]["plan"]["revision"]

    assert body["status"]["observedGeneration"] == body["metadata"]["generation"]
    assert read_release(await tenant.bundle()).revision == revision
    for text in (in_namespace, applied):
        offline = await shunter("plan", "-f", "-", "-o", "json", stdin=text)
        assert offline.json["workflows"][0]["revision"] == revision
    header, row = (line.split() for line in tenant.kubectl("get", "agentworkflows").splitlines())
    shown = dict(zip(header, row, strict=True))
    assert (shown["READY"], shown["REASON"]) == ("True", "Planned")
    assert float(shown["QUALITY"]) == body["status"]["plan"]["quality"]


async def test_the_config_map_is_owned_and_has_only_our_labels(tenant):
    workflow = a_workflow()
    workflow["metadata"]["labels"] = {"app.kubernetes.io/instance": "shop"}
    await tenant.publish(workflow, *a_fleet())
    child, owner = (await tenant.config_map())["metadata"], (await tenant.get())["metadata"]
    assert child["labels"] == {"app.kubernetes.io/managed-by": "shunter"}
    assert [(ref["uid"], ref["controller"]) for ref in child["ownerReferences"]] == [(owner["uid"], True)]
    assert not {"finalizers", "annotations"} & {*child, *owner}


@pytest.mark.parametrize(
    "edit", [a_backend("small", 2), a_profile("small", a_row("write", 0.5))], ids=["backend", "profile"]
)
async def test_an_edit_replans_only_what_uses_it(tenant, controller, edit):
    await tenant.publish(a_workflow(name="bystander", backends=["large"]), *a_fleet())
    await tenant.publish(a_workflow(backends=["small"]))
    await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)
    compiles, bystander = controller.metric("shunter_compiles_total"), await tenant.config_map("bystander")
    before = await tenant.bundle()

    async def replanned():
        return await tenant.bundle() != before

    tenant.apply(edit)
    await eventually(replanned)
    await eventually(lambda: controller.metric("shunter_reconciles_pending") == 0)
    assert controller.metric("shunter_compiles_total") == compiles + 1
    assert await tenant.config_map("bystander") == bystander


BAD_EDITS = {
    "InvalidSpec": a_cycle(),
    "Infeasible": a_workflow(objective={"deadline": "10ms"}),
    "PlanTooLarge": a_workflow(
        *(llm(f"s{n}", "x" * 220_000) for n in range(5)), outputs=[f"s{n}" for n in range(5)]
    ),
}


@pytest.mark.parametrize("reason", BAD_EDITS)
async def test_a_bad_edit_stalls_and_displaces_no_plan(tenant, reason):
    revision = await tenant.publish(a_workflow(), *a_fleet())
    before = await tenant.config_map()
    tenant.apply(BAD_EDITS[reason])
    stalled = await tenant.until(reason)

    assert states(stalled) == {"Ready": "False", "Stalled": "True"}
    assert f"revision {revision} is still served" in condition(stalled, "Stalled")["message"]
    assert (stalled["status"]["plan"]["revision"], stalled["status"]["plan"]["generation"]) == (revision, 1)
    assert [event["type"] for event in await eventually(lambda: tenant.events(reason))] == ["Warning"]
    assert await tenant.config_map() == before
    assert await tenant.publish(a_workflow()) == revision
    assert states(await tenant.get()) == {"Ready": "True"}


DAMAGE = [
    {"data": {BUNDLE_KEY: "{}", "extra": "x"}},
    {"metadata": {"labels": None}},
    {"metadata": {"ownerReferences": None}},
    {"metadata": {"labels": None, "ownerReferences": None}, "data": None},
    {"immutable": True, "data": {BUNDLE_KEY: "{}"}},
]


@pytest.mark.parametrize("stalled", [False, True], ids=["ready", "stalled"])
async def test_a_damaged_config_map_is_repaired(tenant, stalled):
    async def essence():
        body = await tenant.config_map() or {"metadata": {}}
        metadata = body["metadata"]
        return (
            body.get("data"),
            body.get("immutable"),
            metadata.get("labels"),
            metadata.get("ownerReferences"),
        )

    async def repaired():
        return await essence() == intact

    await tenant.publish(a_workflow(), *a_fleet())
    intact = await essence()
    if stalled:
        tenant.apply(a_cycle())
        await tenant.until("InvalidSpec")
    for patch in DAMAGE:
        await tenant.patch_config_map(patch)
        await eventually(repaired)
    tenant.kubectl("delete", "configmap", "shunter-plan-support", "--wait=false")
    await eventually(repaired)


async def test_a_namesake_inherits_nothing(tenant):
    await tenant.publish(saying("one"), *a_fleet())
    tenant.kubectl("delete", "agentworkflow", "support")
    tenant.apply(a_cycle())
    assert "plan" not in (await tenant.until("InvalidSpec"))["status"]
    await tenant.until_bundle(None)

    await tenant.publish(saying("two"))
    tenant.kubectl("replace", "--force", "--filename", "-", input=json.dumps(saying("three")))
    body = await tenant.until("Planned")
    child = await eventually(tenant.config_map)
    assert child["metadata"]["ownerReferences"][0]["uid"] == body["metadata"]["uid"]
    assert read_release(child["data"][BUNDLE_KEY]).bundle.workflow.steps[0].value == "'three'"


def test_sync_refuses_all_but_tokens_of_its_audience(tenant, controller):
    for token in (None, "", "nonsense", tenant.token(None), tenant.token("other"), tenant.token()[:-8]):
        assert controller.ask("/v1/sync", {}, token).status == 401
    assert controller.ask("/v1/sync", {}, tenant.token()).status == 200
    assert controller.ask("/v1/sync", {"seen": 1}, tenant.token()).status == 400


async def test_sync_shows_a_caller_only_its_own_namespace(tenant, controller):
    revision = await tenant.publish(a_workflow(), *a_fleet())
    stranger = tenant.plane.token(tenant.plane.create_namespace(), "default", "shunter")
    asked = {"workflows": ["support"], "namespace": tenant.namespace}
    shown = controller.ask("/v1/sync", asked, stranger).json
    assert shown == {"workflows": []}

    offer = {"revision": revision, "text": await tenant.bundle()}
    assert controller.ask("/v1/sync", asked, tenant.token()).json["offers"] == {"support": offer}
    known = controller.ask("/v1/sync", {"seen": {"support": revision}}, tenant.token())
    assert (known.json["workflows"], "offers" in known.json) == (["support"], False)


async def test_a_router_follows_edits_and_deletion(tenant, controller, start_router):
    await tenant.publish(saying("one"), *a_fleet())
    router = start_router(
        controller=controller, token=tenant.token(), mounted={"support": await tenant.bundle()}
    )
    assert router.outputs() == {"word": "one"}

    await tenant.publish(saying("two"))
    await eventually(lambda: router.outputs() == {"word": "two"})
    tenant.kubectl("delete", "agentworkflow", "support")
    await eventually(lambda: router.run().status == 404)
    assert list((router.root / "state" / "bundles").glob("*.json")) == []


async def test_a_changed_model_marks_its_own_and_its_partners_profiles_stale(tenant):
    judged = a_row("write", 0.9, verifier="judge", partners=[{"backend": "large", "model": "large"}])
    profiles = a_profile("large", a_row("write", 0.9, model="large")), a_profile("small", judged)
    await tenant.publish(a_workflow(llm("a")), a_backend("large"), a_backend("small"), *profiles)
    assert not condition(await tenant.until("Accepted", "small", PROFILES), "Stale")

    tenant.apply(a_backend("large", model="larger"))
    for name in ("large", "small"):
        stale = condition(await tenant.until_profile(name, "Stale"), "Stale")
        assert (stale["status"], stale["reason"]) == ("True", "ModelChanged")
        assert 'large now serves "larger", not "large"' in stale["message"]

    async def is_told():
        ready = condition(await tenant.get(), "Ready")["message"]
        return 'Profile "large" is stale' in ready and len(await tenant.events("ModelChanged")) == 2

    await eventually(is_told)
    tenant.apply(a_backend("large"))
    for name in ("large", "small"):
        await tenant.until_profile(name, "Stale", holds=False)


async def test_a_suspended_workflow_serves_on_and_takes_its_edits_when_resumed(tenant):
    def suspended(workflow):
        return workflow | {"spec": workflow["spec"] | {"suspend": True}}

    revision = await tenant.publish(saying("old"), *a_fleet())
    text = await tenant.bundle()
    tenant.apply(suspended(saying("new")), suspended(saying("never", "unplanned")))
    body, unplanned = await tenant.until("Suspended"), await tenant.until("Suspended", "unplanned")
    assert (condition(body, "Ready")["status"], body["status"]["plan"]["revision"]) == ("True", revision)
    assert (condition(unplanned, "Ready")["status"], await tenant.bundle("unplanned")) == ("False", None)
    assert await tenant.bundle() == text
    assert await tenant.publish(saying("new")) != revision


async def test_a_sidecar_of_the_first_release_reads_what_is_made_of_that_releases_resources(
    tenant, controller
):
    """The files hold what that release stored, sent and could read. Never regenerate one."""
    folder = EXAMPLES.parent / "tests" / "contracts"
    old = json.loads((folder / "sidecar-format-1.json").read_bytes())
    tenant.kubectl("apply", "--filename", folder / "resources-format-1.yaml")
    for name in ("support", "release", "research"):
        await tenant.until("Planned", name)
    reply = controller.ask("/v1/sync", old["sends"], tenant.token()).json
    jsonschema.validate(reply, old["readsReply"])
    assert (len(reply["offers"]), "load" in reply) == (3, True)
    for offer in reply["offers"].values():
        bundle = json.loads(offer["text"])
        jsonschema.validate(bundle, old["readsBundle"])
        assert (bundle["format"], set(bundle["features"]) - set(old["features"])) == (1, set())
