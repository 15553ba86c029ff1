"""`shunter plan --base`."""

import pytest

from shunter.cli.local.changes import as_markdown, changes_between
from shunter.spec.manifests.reader import ManifestError
from tests.support.cli import save, shunter
from tests.support.factories import a_fleet, a_workflow, llm
from tests.support.tenant import a_cycle, saying


@pytest.fixture
def between(tmp_path):
    def between(old, new):
        paths = [
            [str(save(tmp_path / name, *items, *a_fleet()))]
            for name, items in (("a.yaml", old), ("b.yaml", new))
        ]
        return changes_between(*paths, None, None)

    return between


async def test_a_tighter_budget_shows_as_a_step_that_moves(tmp_path):
    old = save(tmp_path / "old.yaml", a_workflow(), saying("x", "same"), saying("x", "gone"), *a_fleet())
    tight = a_workflow(objective={"maxCost": 0.011})
    new = save(tmp_path / "new.yaml", tight, saying("x", "same"), saying("x", "fresh"), *a_fleet())
    text = (await shunter("plan", "-f", new, "--base", old)).out
    assert text.startswith("### Shunter: 3 of 4 workflows change")
    assert "| `reply` | `topic`: large → small |" in text
    assert "| 0.02 → 0.011 |" in text
    for words in ("`default/gone`: removed", "`default/fresh`: added", "Also edited: `objective`"):
        assert words in text
    assert "same`" not in text


def test_an_edit_that_moves_nothing_is_still_named_and_its_text_is_not_shown(between):
    text = as_markdown(between([a_workflow(llm("a", "hi"))], [a_workflow(llm("a", "| <b>hi"))]))
    assert "every choice and prediction stays" in text
    assert "Steps edited: `a`" in text
    assert "<b>" not in text


def test_suspending_changes_no_plan(between):
    assert [change.change for change in between([a_workflow()], [a_workflow(suspend=True)])] == ["unchanged"]


def test_only_the_new_side_must_compile(between):
    (change,) = between([a_cycle()], [a_workflow()])
    assert (change.change, change.goals[0].before) == ("changed", None)
    with pytest.raises(ManifestError):
        between([a_workflow()], [a_cycle()])


@pytest.mark.parametrize("old", [None, a_workflow(stepz=[])], ids=["missing", "misspelt"])
async def test_the_change_that_adds_the_folder_or_mends_a_field_still_gets_its_comment(tmp_path, old):
    base = save(tmp_path / "old.yaml", old) if old else tmp_path / "nowhere"
    result = await shunter(
        "plan", "-f", save(tmp_path / "new.yaml", a_workflow(), *a_fleet()), "--base", base
    )
    assert (result.code, "`default/support`: added" in result.out) == (0, True)
    assert "missing or invalid" in result.out
