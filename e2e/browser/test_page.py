"""The web page, in real Chromium."""

import json

import aiohttp
from playwright.async_api import expect

from shunter.cli.local.server import LocalServer
from shunter.collector.access import Access, Principal
from shunter.runtime.kube.tokens import Identity
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.workflow import Capture
from testbed import REPOSITORY
from tests.support.agents import looks_up, tool_loop
from tests.support.browser import MARKUP
from tests.support.cli import save, shunter
from tests.support.collector import TOKENS, a_collector, a_failed_run, a_run, a_step, a_sum
from tests.support.factories import a_workflow, llm, tool
from tests.support.rig import a_rig

BUNDLE = (REPOSITORY / "tests" / "contracts" / "bundle-format-1.json").read_text()


async def test_serve_shows_runs_failures_and_plans_and_keeps_markup_as_text(page, tmp_path):
    async with a_rig() as rig:
        workflow = a_workflow(
            llm("topic", "{{ inputs.message }}", "classify", using={"verifiers": ["vote"]}),
            tool("order", rig.tool_url, when="steps.topic.output == 'shipping'"),
            llm("reply", "{{ steps.topic.output }}", after=["order"]),
        )
        server = LocalServer([str(save(tmp_path / "all.yaml", workflow, *rig.fleet()))], currency='"€"')
        async with server.serving(0) as url, aiohttp.ClientSession(url, raise_for_status=True) as http:
            for message in ("shipping", MARKUP):
                asked = {"inputs": {"message": message, "order": 10**20 + 1}}
                run = (await (await http.post("/v1/workflows/support/runs", json=asked)).json())["id"]
            await http.post(f"/v1/runs/{run}/feedback", json={"ok": False, "expected": {"reply": MARKUP}})
            found = {"method": "replay", "step": "topic", "confirmed": True, "reason": MARKUP}
            await http.put(
                f"/v1/runs/{run}/attribution", json=found | {"evidence": [{"step": MARKUP, "quote": MARKUP}]}
            )

            await page.goto(url)
            await expect(page.locator("tbody tr")).to_have_count(2)
            await page.get_by_label("Outcome").select_option("failed")
            await expect(page.locator("tbody tr")).to_have_count(1)
            await page.locator("tbody a").click()
            await expect(page.locator(".node.blamed")).to_contain_text("+vote · accepted")
            await expect(page.locator(".node.skipped .name")).to_have_text("order")
            await expect(page.locator(".lane .label")).to_have_text(["topic", "reply", "order"])
            await expect(page.locator(".edge")).to_have_count(3)
            await expect(page.locator("#attribution")).to_contain_text(MARKUP)
            await expect(page.locator("main")).to_contain_text("100000000000000000001")
            await page.locator(".node", has_text="reply").click()
            await expect(page.locator("#step h2")).to_contain_text("reply")
            await expect(page.locator("#step pre").last).to_have_text(MARKUP)
            assert await page.locator("main :is(img, script, b)").count() == 0
            assert await page.title() == f"Run {run[:8]}… of support · Shunter"

            await page.get_by_role("link", name="Failures").click()
            await expect(page.locator("tbody td")).to_have_text(
                ["support", "topic", "", "", "1", "1", "1"], use_inner_text=True
            )
            await page.get_by_role("link", name="Plans").click()
            await expect(page.locator("tbody tr", has_text="large=down").first).to_contain_text("small")
            await expect(page.locator("th").last).to_have_text('Cost ("€")')
            await expect(page.locator(".notice")).to_have_count(0)


async def test_the_collector_asks_for_a_token_and_shows_only_its_namespace(page, tmp_path):
    async with a_collector(str(tmp_path / "runs.sqlite")) as red:
        repairs = [{"rejectedBy": "b", "redone": {MARKUP: "large"}}]
        odd = a_run(
            f"a/b?{MARKUP}",
            5000,
            steps=[a_step(MARKUP, reads=["b"]), a_step("b", reads=[MARKUP])],
            repairs=repairs,
        )
        await red.send({"bundle": BUNDLE}, odd, *(a_failed_run(f"r{n}", n) for n in range(52)))
        await red.with_token(TOKENS["blue"]).send(a_run("theirs", 9000))

        await page.goto(red.url)
        await page.get_by_label("Token").fill("a-wrong-token")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("refused")
        await page.get_by_label("Token").fill(TOKENS["red"])
        await page.keyboard.press("Enter")
        await expect(page.locator("tbody tr")).to_have_count(50)
        await page.get_by_role("link", name="Older").click()
        await expect(page.locator("tbody a")).to_have_text(["r2", "r1", "r0"])
        await page.go_back()
        await page.get_by_role("link", name="a/b?").click()
        await expect(page.locator("main")).to_contain_text(f"redid {MARKUP} on large")
        await expect(page.locator("main")).to_contain_text("Content is not captured")
        await page.goto(f"{red.url}/ui/#/plans")
        await expect(page.locator("main")).to_contain_text(json.loads(BUNDLE)["revision"])
        await page.goto(f"{red.url}/ui/#/runs/theirs")
        await expect(page.get_by_role("alert")).to_contain_text('there is no run "theirs"')
        await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()


async def test_an_untagged_run_shows_its_calls_its_tools_and_where_the_answers_part(page, tmp_path):
    async with a_rig() as rig:
        rig.answers |= looks_up(MARKUP)
        fleet = [str(save(tmp_path / "fleet.yaml", *rig.fleet()))]
        server = LocalServer(fleet, recording=Recording(Capture(content=True)))
        async with server.serving(0) as url, aiohttp.ClientSession(url) as rig.http:
            run = await tool_loop(rig, "responses")
            await rig.http.post(f"/v1/runs/{run}/feedback", json={"ok": False})
            rig.answers["Where is order 7?"] = MARKUP
            await shunter("blame", run, "--server", url)
            await page.goto(url)
            await page.get_by_label("Workflow").select_option("(untagged)")
            await page.get_by_title(run).click()
            await expect(page.locator(".lane .label")).to_have_text(["call_1", "lookup_2", "call_3"])
            await expect(page.locator("#attribution")).to_contain_text("unconfirmed, by comparison")
            await expect(page.locator("#attribution table")).to_contain_text(MARKUP)
            await expect(page.locator("#step")).to_contain_text("Finds it.")
            await page.locator(".lane", has_text="lookup_2").click()
            await expect(page.locator("#step")).to_contain_text("In Oslo.")


async def test_a_person_sees_every_teams_costs_and_goes_on_to_one_teams_runs(page, tmp_path):
    async def authenticate(token):
        return Principal(token) if token in ("red", "blue") else Principal(None, Identity(token))

    async def allow(*asked):
        return True

    async with a_collector(str(tmp_path / "runs.sqlite"), Access(authenticate, allow, True)) as collector:
        for calls, team in enumerate(("red", "blue"), 1):
            await collector.with_token(team).send(a_run(f"of-{team}"))
            await collector.with_token(team).report(a_sum(calls, workflow=MARKUP))
        await page.goto(collector.url)
        await page.get_by_label("Token").fill("a-person")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("Enter one namespace")
        await page.get_by_label("Namespace").fill("*")
        await page.keyboard.press("Enter")
        await expect(page.locator("tbody td:first-child")).to_have_text(["blue", "red", "Total"])
        await page.get_by_role("link", name="blue").click()
        await expect(page.locator("tbody a")).to_have_text(["of-blue"])
        await page.get_by_role("link", name="Costs").click()
        await expect(page.locator("tbody td:first-child")).to_have_text([MARKUP, "Total"])
