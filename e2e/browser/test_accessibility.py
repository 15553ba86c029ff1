"""Every screen, by axe's rules, on a phone, and by keyboard."""

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, WIDE, WRITER, axe_faults, go

# What sticks out to the right of the page, or of a table's frame.
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll(".scroll:has(table)")]
  .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText.slice(0, 80))"""


@pytest.mark.parametrize(("size", "colours"), [(WIDE, "light"), (PHONE, "dark")], ids=["wide", "phone"])
async def test_every_screen_passes_axe_and_fits(page, shown, size, colours):
    await page.set_viewport_size(size)
    await page.emulate_media(color_scheme=colours)
    await shown.team.open(page, "#/runs/none", as_=WRITER)
    faults = {"error": await axe_faults(page)}
    for view in (
        "overview",
        "waiting",
        "runs?replays=shown",
        f"runs/{shown.wrong}?step=lines",
        "failures?since=2020-01-01T00:00:00Z",
        "plans?workflow=support",
        "costs",
    ):
        await go(page, f"#/{view}")
        await expect(page.get_by_role("alert")).to_have_count(0)
        faults[view] = await axe_faults(page) + await page.evaluate(OVERFLOWING)
    await page.get_by_role("button", name="Sign out").click()
    await expect(page).to_have_title(f"Sign in · {shown.team.name} · Shunter")
    faults["sign in"] = await axe_faults(page)
    assert {view: found for view, found in faults.items() if found} == {}


async def test_on_a_phone_a_run_shows_its_outcome_blame_and_start_and_opens_by_keyboard(page, shown):
    await page.set_viewport_size(PHONE)
    await shown.team.open(page, "#/runs?outcome=feedback")
    row = await page.locator("tbody tr").inner_text()
    assert all(words in row for words in ("support", "wrong answer", "reply is blamed", "GMT+9"))

    for key in ("Tab", "Enter", "Tab"):  # the first stop skips the header
        await page.keyboard.press(key)
    await expect(page.get_by_role("button", name="Refresh")).to_be_focused()
    await page.locator("tbody a").press("Enter")
    await expect(page.locator("h1")).to_contain_text(shown.wrong)
    await expect(page.locator("main")).to_be_focused()
