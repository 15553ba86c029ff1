"""The screen of one run."""

import re

from playwright.async_api import expect

from tests.support.browser import PHONE, a_large_run, go
from tests.support.showcase import HEBREW, LINES

# The left edge of the first place at which an element shows a word.
LEFT_OF = """(element, word) => {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (!texts.nextNode().data.includes(word));
  const [range, at] = [new Range(), texts.currentNode.data.indexOf(word)];
  range.setStart(texts.currentNode, at);
  range.setEnd(texts.currentNode, at + word.length);
  return range.getBoundingClientRect().left;
}"""


async def test_a_step_says_why_it_went_as_it_did(page, shown):
    await shown.team.open(page, "#/costs")
    for run, step, words in (
        (shown.wrong, "order", "its condition was false: steps.topic.output == 'shipping'"),
        (shown.wrong, "stock", "It failed with tool_failed, so its onError gave its output"),
        (shown.wrong, "reply", re.compile(r"Modelacme/large-70b.*Cost[\d.]+\sunits")),
        (shown.rude, "reply", "systemBe brief.userHelloassistantHow can I help?userrude"),
        (shown.failed, "slow", "It was stopped, since step parse failed with template_failed"),
        (shown.failover, "draft", "It failed over from gone, which gave backend_failed"),
        (shown.given, "topic", "The caller supplied its output"),
        (shown.again, "topic", "The replay reused"),
        (shown.refund, "approve", "It was approved by maria"),
        (shown.refund, "sub__a[1]", re.compile("turn 1 of the loop sub.*its workflowxplate")),
    ):
        await go(page, f"#/runs/{run}?step={step}")
        await expect(page.locator("#step")).to_contain_text(words)

    await expect(page.locator(".node .name")).to_have_text(
        ["sub", "approve", "sub__a[0]", "sub__a[1]", "sub__a[2]"]
    )
    await expect(page.locator(".edge")).to_have_count(4)

    await go(page, f"#/runs/{shown.wrong}?step=lines")
    turns = [
        f"Item {at}item{line}promptuserDescribe {line}outputDescribe {line}" for at, line in enumerate(LINES)
    ]
    await expect(page.locator(".turn")).to_have_text(turns)


async def test_right_to_left_text_reads_in_order_and_a_cut_prompt_is_text(page, shown):
    await shown.team.open(page, f"#/runs/{shown.hebrew}")
    blocks = await page.locator("pre", has_text=HEBREW).all()
    assert len(blocks) >= 3
    for block in blocks:
        edges = [await block.evaluate(LEFT_OF, word) for word in ("iPhone", "הגיע", "Apple")]
        assert edges == sorted(edges, reverse=True)

    await go(page, f"#/runs/{shown.cut}?step=reply")
    await expect(page.locator("#step h3").first).to_have_text("promptcut")
    await expect(page.locator("#step .role")).to_have_text(["system", "user", "assistant", "user"])
    assert 'She said "no".\nShe said "no".\n' in await page.locator("#step pre").nth(3).inner_text()


async def test_a_step_of_a_large_run_can_be_found_seen_and_shared_with_the_keyboard(page, any_team):
    await any_team.api.send(a_large_run())
    await any_team.open(page, "#/runs/large")
    heading = page.locator("#step h2")
    await expect(page.locator(".node.chosen")).to_be_in_viewport()
    assert len(set(await page.locator(".node .name").all_text_contents())) == 200

    await page.locator(".lane", has_text="part_100").click()
    await expect(heading).to_contain_text("part_100")
    await expect(heading).to_be_in_viewport()

    await page.locator("[name=step]").fill("part_04")
    await expect(page.locator(".lane")).to_have_count(10)
    for key in ("Enter", "Tab", "ArrowDown", "ArrowDown"):
        await page.keyboard.press(key)
    await expect(heading).to_contain_text("part_042")
    await page.keyboard.press("Tab")
    await expect(page.locator("#step")).to_be_focused()

    await page.set_viewport_size(PHONE)
    await page.reload()
    await expect(heading).to_contain_text("part_042")
    await expect(heading).to_be_in_viewport()
    await page.locator(".node", has_text="part_000").click()
    await expect(heading).to_contain_text("part_000")
    await expect(heading).to_be_in_viewport()
    label = await page.locator(".lane.chosen .label").bounding_box()
    assert label["width"] > PHONE["width"] / 2  # a long name is not squeezed beside its bar
