"""`shunter plan --base`."""

import pytest

from shunter.cli.local.changes import as_markdown, changes_between
from shunter.spec.manifests.reader import ManifestError
from tests.support.cli import save
from tests.support.factories import a_fleet, a_workflow, llm
from tests.support.tenant import a_cycle


@pytest.fixture
def between(tmp_path):
    def between(old, new):
        paths = [
            [str(save(tmp_path / name, *items, *a_fleet()))]
            for name, items in (("a.yaml", old), ("b.yaml", new))
        ]
        return changes_between(*paths, None, None)

    return between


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
