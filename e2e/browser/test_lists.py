"""The lists of runs and failures, the plans, and the costs."""

import json
import re
import time

from playwright.async_api import expect

from tests.support.browser import go
from tests.support.collector import a_failed_run, a_run
from tests.support.factories import a_workflow, compiled, llm

RUNS = "tbody a.mono"


async def test_each_count_of_failures_opens_just_the_runs_that_it_counts(page, team):
    unplaced = a_run("unplaced", failedChecks=["reply"])
    others = a_failed_run("other", step="a", workflow="billing"), a_failed_run("replay", replayOf="a0")
    await team.api.send(*(a_failed_run(f"a{n}", 1000 + n, "a") for n in range(4)), unplaced, *others)
    await team.api.send(a_failed_run("b0", 900, "b"), a_failed_run("b1", 901, "b"), a_failed_run("old", 5))
    for run, found in (("a0", {"agent": "a", "confirmed": True}), ("b1", {})):
        await team.api.ok("PUT", f"/v1/runs/{run}/attribution", json={"method": "judge", "step": "a"} | found)

    await team.open(page, "#/failures?workflow=support&since=1970-01-01T00:01:00Z")
    await expect(page.locator(".count")).to_have_text(["5", "2", "1", "1", "1"])
    opened = []
    for link in await page.locator(".count").evaluate_all("links => links.map((link) => link.hash)"):
        await go(page, link)
        opened.append(await page.locator(RUNS).all_inner_texts())
    assert opened == [["a3", "a2", "a1", "a0", "b1"], ["a0", "b1"], ["a0"], ["b0"], ["unplaced"]]


async def test_the_list_pages_both_ways_and_a_shortened_id_opens_its_run(page, team):
    await team.api.send(*(a_run(f"{n:03}-of-a-long-id", 1000 + n // 2) for n in range(120)))
    await team.open(page)
    await expect(page.get_by_role("link", name="Newer")).to_have_count(0)
    for link, first in (("Older", "069"), ("Older", "019"), ("Newer", "069"), ("Newer", "119")):
        await page.get_by_text(link).dispatch_event("click")
        await expect(page.locator(RUNS).first).to_contain_text(first)
    await expect(page.get_by_text("Newer")).to_have_count(0)

    await page.get_by_label("Open a run").fill(await page.locator(RUNS).first.inner_text())
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(re.compile("#/runs/119-of-a-long-id$"))
    await go(page, "#/runs/11")
    await expect(page.locator(RUNS)).to_have_count(10)


async def test_replays_are_hidden_until_asked_for_and_say_what_came_of_them(page, shown):
    await shown.team.open(page, "#/runs?workflow=support")
    await expect(page.locator(RUNS)).to_have_count(6)
    await page.get_by_label("Replays").select_option("Shown")
    outcomes = page.locator("tbody tr", has_text="replay").locator(".badge:first-child")
    await expect(outcomes).to_have_text(["expected answer", "failed check", "same wrong answer"])
    await go(page, f"#/runs/{shown.again}")
    await expect(page.locator("h1 .badge")).to_have_text(["same wrong answer", "replay"])
    await expect(page.locator(".node", has=page.locator(".reused")).locator(".name")).to_contain_text(
        ["topic"]
    )


async def test_a_list_refreshes_says_when_and_can_be_fixed_to_its_range(page, any_team):
    now = time.time()
    await any_team.api.send(a_run("first", now - 60), a_run("old", now - 7200))
    await page.clock.install(time=now)
    await any_team.open(page, "#/runs?hours=1")
    await expect(page).to_have_title(f"Runs · {any_team.name} · Shunter")
    await expect(page.locator("tbody td").last).to_contain_text("GMT+9")
    await expect(page.locator(".freshness")).to_contain_text(re.compile(r"Updated \d\d:\d\d:\d\d GMT\+9"))
    fixed = await page.get_by_role("link", name="Fix this range").get_attribute("href")

    await any_team.api.send(a_run("later", now + 3000))
    await page.locator(RUNS).focus()
    await page.clock.fast_forward(15_000)
    await expect(page.locator(RUNS)).to_have_text(["later", "first"])
    await expect(page.locator(RUNS).last).to_be_focused()

    await page.clock.set_system_time(now + 86_400)
    await go(page, fixed)
    await expect(page.locator(RUNS)).to_have_text(["first"])
    await page.get_by_label("From (GMT+9)").fill("2001-01-01T09:00")
    await page.keyboard.press("Enter")
    await expect(page.locator(RUNS)).to_have_text(["first", "old"])
    await expect(page).to_have_url(re.compile("since=2001-01-01T00%3A00%3A00Z"))


async def test_a_hung_or_stopped_server_gives_a_message_and_a_retry(page, any_team):
    await any_team.api.send(a_run("kept"))
    await page.clock.install()
    await any_team.open(page)

    await page.route("**/v1/**", lambda route: route.abort())
    await page.get_by_role("button", name="Refresh").click()
    await expect(page.get_by_role("alert")).to_contain_text(
        "cannot be reached. What is shown may be out of date"
    )
    await expect(page.locator(RUNS)).to_have_text(["kept"])

    await page.route("**/v1/runs/kept?*", lambda route: None)
    async with page.expect_request("**/v1/runs/kept?*"):
        await page.locator(RUNS).click()
    await page.clock.fast_forward(15_000)
    await expect(page.get_by_role("alert")).to_have_text("The server did not answer within 15 seconds.")

    await page.unroute_all()
    await page.get_by_role("button", name="Try again").click()
    await expect(page.locator("h1")).to_contain_text("kept")


async def test_plans_say_which_outputs_and_which_revision_they_are_of(page, team):
    steps = llm("a"), llm("b"), llm("c")
    old = compiled(a_workflow(*steps, outputs=["a", "b", "c"]), now=1).release
    new = compiled(a_workflow(steps[0]), now=2).release
    one, two = (a_run(run, revision=old.revision, demanded=list(run)) for run in ("b", "ab"))
    await team.api.send({"bundle": old.text}, {"bundle": new.text}, one, two)

    await team.open(page, "#/runs/b")
    await page.get_by_role("link", name=old.revision).click()
    await expect(page.locator("[name=goal] :checked")).to_have_text("b")
    await expect(page.locator(".notice", has_text="superseded")).to_contain_text(new.revision)
    await go(page, "#/runs/ab")
    await page.get_by_role("link", name=old.revision).click()
    assert ["a", "b"] not in [goal["outputs"] for goal in json.loads(old.text)["goals"]]
    await expect(page.locator(".notice").last).to_contain_text("No plan was compiled for just a, b")

    await go(page, "#/plans")
    await expect(page.locator(".notice")).to_contain_text(["It may have been removed"])
    beat = {
        "sender": "router",
        "standing": {"tiers": {"support": "normal"}, "revisions": {"support": new.revision}},
    }
    await team.api.ok("POST", "/v1/heartbeats", json=beat)
    await page.get_by_role("button", name="Refresh").click()
    await expect(page.locator(".notice")).to_have_count(0)

    await go(page, "#/plans?workflow=suport")
    await expect(page.get_by_role("alert")).to_contain_text(
        'no router has sent a plan of a workflow named "suport"', ignore_case=True
    )
    await expect(page.locator("table")).to_have_count(0)
