"""The overview, in real Chromium."""

import json
import time

from playwright.async_api import expect

from testbed import REPOSITORY
from tests.support.browser import ACCOUNTANT, MARKUP, PHONE, axe_faults
from tests.support.collector import a_failed_run, a_run
from tests.support.waiting import eventually

REPORTS = json.loads((REPOSITORY / "tests" / "contracts" / "reports-format-1.json").read_text())

HAS_COLOUR = """([canvas, name]) => {
  const colour = getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const wanted = colour.match(/\\w\\w/g).map((hex) => parseInt(hex, 16));
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  return data.some((_, at) => at % 4 === 0 && wanted.every((value, offset) => data[at + offset] === value));
}"""


async def fill(team):
    now = time.time()
    await team.api.send(
        *(a_run(f"r{n}", now - 1 - 3600 * n, seconds=2, cost=0.5) for n in range(4)),
        a_failed_run("failed", now - 1),
        a_run("other", now - 1, workflow=MARKUP, cost=1),
        a_run("a-replay", now - 1, replayOf="r0", cost=9),
        a_run("last-week", now - 3 * 86_400),
    )
    await team.api.ok("POST", "/v1/heartbeats", json=REPORTS["heartbeat"])
    await team.api.ok("PUT", "/v1/proposals", json={"proposals": [REPORTS["proposal"]]})


async def test_a_reader_sees_a_teams_figures_and_goes_on_to_a_workflow_and_its_failures(page, team):
    await fill(team)
    await team.open(page, "#/overview")
    totals = page.locator(".totals dd")
    await expect(totals).to_contain_text(["6", "1 (16.7%)", "3 units"])
    await expect(page.locator("#groups td:first-child")).to_have_text(["support", MARKUP])
    await expect(page.locator("#quotas")).to_contain_text("212 of 500 units this month")
    await expect(page.locator("#savings")).to_contain_text("7.2 units (90%)")
    await expect(page.locator("#savings")).to_contain_text("at most 5% differ from large, at 95% confidence")
    await expect(page.locator("#proposals tbody tr").first).to_contain_text("at most 4.1%")

    await page.locator("#groups").get_by_role("link", name="support").click()
    await expect(totals.last).to_have_text("large=busy")
    await page.get_by_label("Period").select_option("168")
    await expect(totals).to_contain_text(["6", "1 (16.7%)", "2 units"])
    await page.get_by_role("link", name="those that failed").click()
    await expect(page.locator("tbody tr")).to_have_count(1)


async def test_charts_follow_the_colour_scheme_and_the_width_and_are_also_text(page, any_team):
    await fill(any_team)
    await any_team.open(page, "#/overview")
    cost = page.get_by_role("img", name="Cost: at most 1.5 units")
    canvas = await cost.locator("canvas").element_handle()
    await page.get_by_text("The charts as a table").click()
    await expect(page.locator("#points td:nth-child(2)")).to_have_text(["1", "1", "1", "3"])
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        await eventually(lambda: page.evaluate(HAS_COLOUR, [canvas, "--good"]))
        assert await axe_faults(page) == []
    await page.set_viewport_size(PHONE)
    await eventually(lambda: page.evaluate("document.documentElement.scrollWidth <= innerWidth"))


async def test_all_teams_are_shown_together_and_an_unknown_workflow_is_said_to_be_so(page, any_team):
    await fill(any_team)
    await any_team.open(page, "#/overview?workflow=suport")
    await expect(page.get_by_role("alert")).to_contain_text('No workflow "suport"')
    await page.goto(f"{any_team.url}/ui/?namespace=*#/overview")
    await page.locator("#groups").get_by_role("link", name=any_team.name).click()
    await expect(page.locator("#groups td:first-child")).to_have_text(["support", MARKUP])


async def test_the_right_to_list_costs_is_enough_for_a_teams_overview(page, any_team):
    await fill(any_team)
    await any_team.open(page, "#/overview", as_=ACCOUNTANT)
    assert await page.get_by_role("alert").all_inner_texts() == []
    await page.get_by_label("Workflow").select_option("support")
    await expect(page.locator("h1")).to_have_text("Overview of support")


async def test_one_teams_absurd_counts_do_not_break_the_overview_of_all(page, any_team):
    standing, huge = REPORTS["heartbeat"]["standing"], 10**20
    absurd = {
        "quotas": [standing["quotas"][0] | {"tokensLastMinute": huge, "tokensPerMinute": huge}],
        "rollouts": [standing["rollouts"][0] | {"audited": huge}],
    }
    await any_team.api.ok("POST", "/v1/heartbeats", json={"sender": "one", "standing": absurd})
    await any_team.open(page, "#/overview")
    await page.goto(f"{any_team.url}/ui/?namespace=*#/overview")
    await expect(page.locator("h1")).to_have_text("Overview of all teams")
    await expect(page.locator("#savings tr", has_text=any_team.name)).to_contain_text(f"of {huge:,} differed")
