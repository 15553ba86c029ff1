"""`shunter plan --base`, as a process."""

import pytest

from tests.support.cli import save, shunter
from tests.support.factories import a_fleet, a_workflow
from tests.support.tenant import saying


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


@pytest.mark.parametrize("old", [None, a_workflow(stepz=[])], ids=["missing", "misspelt"])
async def test_the_change_that_adds_the_folder_or_mends_a_field_still_gets_its_comment(tmp_path, old):
    base = save(tmp_path / "old.yaml", old) if old else tmp_path / "nowhere"
    result = await shunter(
        "plan", "-f", save(tmp_path / "new.yaml", a_workflow(), *a_fleet()), "--base", base
    )
    assert (result.code, "`default/support`: added" in result.out) == (0, True)
    assert "missing or invalid" in result.out
