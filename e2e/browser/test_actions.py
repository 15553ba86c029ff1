"""What a person can do on the page: at a collector with a real router, and under `shunter serve`."""

from contextlib import asynccontextmanager

import aiohttp
import pytest_asyncio
from aiohttp import web
from playwright.async_api import expect

from shunter.cli.local.server import LocalServer
from shunter.models.secrets import local_secrets
from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.job import Job, Limits
from shunter.quality.attribution.server import Server
from shunter.router import heartbeats
from shunter.router.app import Router
from shunter.router.recording.recorder import recording
from shunter.router.recording.spool import Spool
from shunter.runtime.listener import listening
from tests.support.browser import MARKUP, READER, WRITER, axe_faults
from tests.support.cli import save
from tests.support.durable import approval, durable
from tests.support.factories import a_workflow, llm
from tests.support.rig import a_rig
from tests.support.waiting import eventually

SOLVING = a_workflow(llm("solve", "{{ inputs.message }}"), objective={"optimize": "Cost"})
ASKING = durable(
    approval(prompt="Refund {{ inputs.message }}?", using={"value": "30", "valueSchema": {"maximum": 50}}),
    name="refund",
)


@pytest_asyncio.fixture(loop_scope="session")
async def rig():
    """The cheaper model, which plans choose, is wrong."""
    async with a_rig() as rig:
        rig.small.responder, rig.large.responder = (lambda request: "41"), (lambda request: "42")
        yield rig


@asynccontextmanager
async def a_router(rig, team, *workflows):
    """The team's router. The rig's calls go to it."""
    for workflow in workflows:
        rig.apply(workflow)
    spool = Spool(None, 10**7)
    async with recording(
        rig.catalog, local_secrets({}), team.url, lambda: team.name, spool, content=True
    ) as recorder:
        router = Router(rig.catalog, rig.ports, recorder=recorder)
        async with listening(router.app(), "127.0.0.1", 0, drain_seconds=0.1) as port:
            rig.url = f"http://127.0.0.1:{port}"
            async with aiohttp.ClientSession(rig.url) as rig.http:
                yield router


@asynccontextmanager
async def served(rig, folder, *workflows):
    server = LocalServer([str(save(folder / "all.yaml", *workflows, *rig.fleet()))])
    async with server.serving(0) as rig.url, aiohttp.ClientSession(rig.url) as rig.http:
        yield


async def start(rig, name="support", message="six times seven"):
    run = (await rig.run({"message": message}, name)).body["id"]
    await stored(rig, run)
    return run


async def stored(rig, run):
    return (await rig.request("GET", f"/v1/runs/{run}")).body


async def ended(rig, run):
    async def probe():
        found = await stored(rig, run)
        return found["status"] not in ("running", "waiting") and found

    return await eventually(probe)


async def press(within, name):
    await within.get_by_role("button", name=name, exact=True).click()


async def mark_wrong(page):
    await page.get_by_label("Expected solve").fill("42")
    await press(page, "Mark wrong")
    await expect(page.locator("h1")).to_contain_text("wrong answer")


async def test_a_writer_marks_replays_and_attributes_a_run_at_the_collector(page, team, rig):
    async with a_router(rig, team, SOLVING) as router:
        run, actions = await start(rig), page.locator("#actions")
        await router.heartbeats.send()
        await team.open(page, f"#/runs/{run}", as_=WRITER)
        await mark_wrong(page)
        assert (await stored(rig, run))["feedback"] == {"ok": False, "expected": {"solve": "42"}}

        await press(page, "Replay")
        await eventually(lambda: tasks_of(team, run))
        router.heartbeats.due.set()
        await expect(actions).to_contain_text("solve on large: it changed the output solve")

        await press(page, "Ask for attribution")
        await expect(actions).to_contain_text("no attribution job has run")
        await expect(actions).to_contain_text(
            f"kubectl -n {team.name} exec POD -c shunter -- shunter blame {run}"
        )
        async with aiohttp.ClientSession() as session:
            await Job(server := Server(session, rig.url), Attributor.at(server, None), Limits()).work()
        await expect(page.locator("#attribution")).to_contain_text("confirmed by replay")
        await page.get_by_role("link", name="Open the replay").click()
        await expect(page.locator("h1")).to_contain_text("expected answer")


async def tasks_of(team, run):
    return (await team.api.get(f"/v1/runs/{run}/tasks"))["tasks"]


async def test_a_writer_approves_rejects_and_cancels_at_the_collector(page, team, rig):
    async with a_router(rig, team, ASKING):
        yes, no, cancelled = [await start(rig, "refund", name) for name in (MARKUP, "a mug", "a lamp")]
        await team.open(page, "#/waiting", as_=WRITER)
        await press(page.locator(".approval", has_text=MARKUP), "Approve")
        await expect(page.get_by_role("status")).to_contain_text("You approved approve of refund")
        await page.goto(page.url.replace("waiting", f"runs/{no[:8]}"))  # as Waiting shows its id
        await expect(page.locator(".approval")).to_have_count(1)
        await press(page, "Reject")
        await expect(page.locator(".approval")).to_have_count(0)
        await page.get_by_role("link", name="Waiting").click()
        await expect(page.locator(".question")).to_have_text(["Refund a lamp?"])
        page.once("dialog", lambda dialog: dialog.accept())
        await press(page.locator("#live tr", has_text=cancelled[:8]), "Cancel run")
        await expect(page.locator("#approvals")).to_contain_text("No approval is waiting")

        said = {"approved": True, "value": 30, "by": WRITER, "timedOut": False}
        assert (await ended(rig, yes))["outputs"]["approve"] == said
        assert (await ended(rig, no))["outputs"]["approve"]["approved"] is False
        assert (await ended(rig, cancelled))["status"] == "cancelled"


async def test_the_step_to_replay_follows_the_step_that_is_chosen(page, any_team, rig):
    async with a_router(rig, any_team, a_workflow(llm("draft"), llm("edit", after=["draft"]))) as router:
        run = await start(rig)
        await router.heartbeats.send()
        await any_team.open(page, f"#/runs/{run}?step=edit", as_=WRITER)
        await expect(page.get_by_label("Step to replay")).to_have_value("edit")
        await page.locator(".node[data-step=draft]").click()
        await expect(page.get_by_label("Step to replay")).to_have_value("draft")


async def test_a_durable_run_that_ended_with_no_trajectory_says_how_it_ended(page, team, rig):
    async with a_router(rig, team, ASKING):
        run = await start(rig, "refund")
    fence = (await team.api.get(f"/v1/durable/runs/{run}"))["fence"]
    await team.api.request("POST", f"/v1/runs/{run}/cancel")
    claim = {"holder": "other", "workflows": ["refund"], "run": run, "limit": 1}
    await team.api.request("POST", "/v1/durable/claims", json=claim)
    finish = {"fence": fence + 1, "status": "cancelled", "result": "{}"}
    assert (await team.api.request("POST", f"/v1/durable/runs/{run}/finish", json=finish)).status == 200
    await team.open(page, f"#/runs/{run}", as_=WRITER)
    await expect(page.locator("h1")).to_contain_text("cancelled")
    await expect(page.locator("main")).to_contain_text("has no trajectory")
    await expect(page.locator("main .action")).to_have_count(0)


async def test_a_run_that_ends_while_its_screen_loads_is_shown_whole(page, team, rig):
    async def end_first(route):
        await rig.request("POST", f"/v1/runs/{run}/approvals/approve", json={"approved": True})
        await ended(rig, run)
        await route.continue_()

    async with a_router(rig, team, ASKING):
        run = await start(rig, "refund")
        await page.route("**/live-runs?run=*", end_first)
        await team.open(page, f"#/runs/{run}", as_=WRITER)
        await expect(page.locator(".node[data-step=approve]")).to_be_visible()


async def test_a_reader_is_offered_no_action_and_is_refused_each(page, team, rig):
    async with a_router(rig, team, SOLVING, ASKING):
        run, waiting = await start(rig), await start(rig, "refund")
        for view in (f"#/runs/{run}", "#/waiting"):
            await team.open(page, view, as_=READER)
            await expect(page.locator("main")).to_contain_text("reader may only read here")
            await expect(page.locator("main .action")).to_have_count(0)
        await expect(page.locator("#live tbody tr")).to_have_count(1)
        reader = team.api.with_token(READER).within(team.name)
        for path in (f"{run}/feedback", f"{run}/tasks", f"{waiting}/cancel", f"{waiting}/approvals/approve"):
            assert (await reader.request("POST", f"/v1/runs/{path}", json={})).code == "forbidden"


async def test_the_collectors_page_says_what_only_a_router_can_do(page, any_team, rig, monkeypatch):
    monkeypatch.setattr(heartbeats, "HEARTBEAT_SECONDS", None)  # so the collector knows of no router
    redacting = a_workflow(llm("solve"), capture={"redactPatterns": [r"\d{16}"]})
    async with a_router(rig, any_team, redacting, ASKING):
        run, waiting = await start(rig), await start(rig, "refund")
    await any_team.open(page, f"#/runs/{run}", as_=WRITER)
    await expect(page.locator("#actions pre")).to_contain_text(
        [f"{run}/feedback", f"replay {run} --step solve"]
    )
    await expect(page.locator("#actions textarea")).to_have_count(0)
    assert await axe_faults(page) == []
    await page.get_by_role("link", name="Waiting").click()
    await page.get_by_text("Approve another value").click()
    await expect(page.locator("details pre")).to_contain_text(f"approvals approve {waiting} approve --value")
    assert await axe_faults(page) == []


async def test_under_serve_every_action_is_done_at_once(page, rig, tmp_path):
    async with served(rig, tmp_path, SOLVING, ASKING):
        run, waiting, cancelled = [await start(rig, name) for name in ("support", "refund", "refund")]
        await page.goto(f"{rig.url}/ui/#/runs/{run}")
        await mark_wrong(page)
        await page.get_by_label("Run it on").select_option("small")
        await press(page, "Replay")
        await expect(page.locator("#actions")).to_contain_text("solve on small: it gave the same answer")
        await press(page, "Ask for attribution")
        await expect(page.locator("#attribution")).to_contain_text("confirmed by replay")

        await page.get_by_role("link", name="Waiting").click()
        first = page.locator(".approval", has_text=waiting[:8])
        for typed, cause in (("twelve", "must be JSON"), ("51", "breaks its schema")):
            await first.get_by_label("Value").fill(typed)
            await press(first, "Approve")
            await expect(first.get_by_role("alert")).to_contain_text(cause)
        await first.get_by_label("Value").fill("12")
        await press(first, "Approve")
        assert (await ended(rig, waiting))["outputs"]["approve"]["value"] == 12
        await expect(first).to_have_count(0)
        page.once("dialog", lambda dialog: dialog.accept())
        await press(page.locator("#live tr", has_text=cancelled[:8]), "Cancel run")
        assert (await ended(rig, cancelled))["status"] == "cancelled"

        await page.get_by_role("link", name="Overview").click()
        await expect(page.locator("#groups tr", has_text="support").locator("td")).to_contain_text(
            ["support", "normal", "1", "1"]
        )


@asynccontextmanager
async def a_proxy(team):
    """The worst case: it takes every request for signed in, and names the namespace itself."""
    signed_in = {"Authorization": f"Bearer {WRITER}", "Shunter-Namespace": team.name}

    async def forward(request):
        sent = {"headers": dict(request.headers) | signed_in, "data": await request.read()}
        async with session.request(request.method, request.raw_path, **sent) as reply:
            return web.Response(status=reply.status, body=await reply.read(), headers=reply.headers)

    (app := web.Application()).router.add_route("*", "/{path:.*}", forward)
    async with (
        aiohttp.ClientSession(team.url) as session,
        listening(app, "127.0.0.1", 0, drain_seconds=0.1) as port,
    ):
        yield f"http://127.0.0.1:{port}"


FORGE = """async (url) => {
  const [method, body, headers] = ["POST", '{"ok": false}', { "Content-Type": "application/json" }];
  await fetch(url, { method, body, mode: "no-cors", credentials: "include" }).catch(() => {});
  await fetch(url, { method, body, headers, credentials: "include" }).catch(() => {});
}"""


async def test_another_sites_page_cannot_act_behind_a_proxy_or_under_serve(browser, any_team, rig, tmp_path):
    async with await browser.new_context() as context, a_proxy(any_team) as proxy:
        page = await context.new_page()
        await page.goto(rig.tool_url)
        async with served(rig, tmp_path, SOLVING):
            run = await start(rig)
            await page.evaluate(FORGE, f"{rig.url}/v1/runs/{run}/feedback")
            assert "feedback" not in await stored(rig, run)
        async with a_router(rig, any_team, SOLVING):
            run = await start(rig)
            await page.evaluate(FORGE, f"{proxy}/v1/runs/{run}/feedback")
            assert "feedback" not in await stored(rig, run)
            await page.goto(f"{proxy}/ui/#/runs/{run}")
            await mark_wrong(page)
