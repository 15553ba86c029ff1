"""The files that `shunter optimize` writes, and what they change."""

import difflib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.engine.workspace import Workspace
from shunter.quality.optimizing.found import FoundWorkflow
from shunter.quality.optimizing.proposal import proposal
from shunter.spec.kinds.profile import OptionFigures
from shunter.spec.kinds.step import Promise
from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.reader import read_manifests
from shunter.spec.manifests.writing import as_yaml
from tests.support.cli import save
from tests.support.factories import a_backend, a_workflow
from tests.support.properties import seeded
from tests.support.traffic import a_call, found_in, runs_of

FLEET = [a_backend("large", 10), a_backend("small", 1), a_backend("medium", 3)]
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {key: hunter2hunter2}\n"
SHOP = """\
# Our shop.
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: { name: shop }
spec:
  backends: [large, small]   # dearest first
  objective: {optimize: Latency}
  steps:
    # The easy one.
    - name: sort
      llm:
        skill: 'classify'

    - name: reply
      llm: {skill: write,
            language: "no"}
"""


def option(workflow, step, backend="small"):
    usage = [{"backend": "large", "model": "large"}, {"backend": backend, "model": backend, "calls": 1}]
    row = {"workflow": workflow, "step": step, "reference": "large", "arms": [{"backend": backend}]}
    bound = {"estimate": 0.00001, "upper": 0.04, "confidence": 0.95}
    return OptionFigures.model_validate(row | {"usage": usage, "disagreement": bound})


def propose(folder, out=None, *, found=None, name="shop", step="sort", judge=None, earlier=None):
    source, out = read_manifests([str(folder)]), out or folder
    found = found or FoundWorkflow(next(one for one in source.workflows if one.name == name), False, [])
    promises = {step: Promise.model_validate({"reference": "large", "judge": judge})}
    options = [option(found.workflow.name, step)]
    files = proposal(found, promises, options, ["small"], 10, source, out=out, earlier=earlier)
    out.mkdir(exist_ok=True)
    for file, text in files.items():
        (out / file).write_bytes(text.encode())
    return files


def read(*paths):
    workspace = Workspace.read([*map(str, paths)])
    workspace.validate()
    return workspace.manifests


def draft(*calls, workflows=()):
    return found_in(runs_of(lambda n: [*map(a_call, calls)], 6), *workflows).workflows[0]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "own").mkdir()
    save(folder / "fleet.yaml", *FLEET)
    return folder


def test_a_draft_is_a_canary_that_plans_for_cost_under_its_promise(folder):
    files = propose(folder, found=draft("Classify the ticket."), step="classify_ticket")
    assert sorted(files) == ["app-options-large.yaml", "app.yaml"]
    (workflow,) = read(folder).workflows
    assert (workflow.spec.objective.optimize, workflow.spec.rollout.percent) == ("Cost", 10)
    assert workflow.spec.steps[0].llm.backends == ["large", "small"]
    assert read(folder).profiles[0].spec.options == [option("app", "classify_ticket")]


def test_no_recorded_message_is_written(folder):
    files = propose(folder, found=draft("Classify the ticket."), step="classify_ticket")
    assert "lamp" not in "".join(files.values())


def test_a_second_proposal_extends_the_first_and_keeps_its_other_rows(folder):
    propose(folder, found=draft("Classify the ticket."), step="classify_ticket")
    propose(folder, found=draft("Draft a reply.", workflows=read(folder).workflows), step="draft_reply")
    assert [step.name for step in read(folder).workflows[0].spec.steps] == ["classify_ticket", "draft_reply"]
    assert [row.step for row in read(folder).profiles[0].spec.options] == ["classify_ticket", "draft_reply"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_users_own_file_only_gains_the_promise(folder, ending):
    (folder / "ours.yaml").write_bytes((text := f"{SHOP}---\n{SECRET}".replace("\n", ending)).encode())
    changes = difflib.ndiff(text.split(ending), propose(folder)["ours.yaml"].split(ending))
    assert [line for line in changes if line[0] != " "] == [
        "+         promise:",
        "+           reference: large",
        "+           maxDisagreement: 0.05",
        "+           confidence: 0.95",
    ]


@pytest.mark.parametrize(
    ("rollout", "percent"),
    [("{}", 100), ("{percent: 50}", 50), ("{percent: 1}", 10), ("{mode: Shadow}", 10)],
)
def test_a_rollout_is_raised_and_never_lowered(folder, rollout, percent):
    (folder / "ours.yaml").write_text(f"{SHOP}  rollout: {rollout}\n")
    propose(folder)
    proposed = read(folder).workflows[0].spec.rollout
    assert (proposed.mode, proposed.percent) == ("Planned", percent)


def test_a_judge_that_is_added_is_not_opened_to_other_steps(folder):
    (folder / "ours.yaml").write_text(SHOP)
    propose(folder, judge="medium")
    assert read(folder).workflows[0].spec.steps[1].llm.backends == ["large", "small"]


def test_a_copy_in_another_folder_can_be_served_in_place_of_the_original_and_has_no_secret(folder, tmp_path):
    (folder / "fleet.yaml").write_text(f"{SECRET}---\n{SHOP}{as_yaml(FLEET)}")
    for _ in range(2):
        files = propose(folder, tmp_path / "out")
    assert "hunter2" not in "".join(files.values())
    assert "# The easy one." in files["fleet.yaml"]
    assert read(tmp_path / "out").workflows[0].spec.steps[0].llm.promise


def test_a_file_that_holds_something_else_is_not_overwritten(folder):
    (folder / "fleet.yaml").rename(folder / "app.yaml")
    assert "app-2.yaml" in propose(folder, found=draft("Classify the ticket."), step="classify_ticket")


@pytest.mark.parametrize("out", ["own", "out"])
def test_two_workflows_of_one_file_both_get_their_promises(folder, out):
    (folder / "ours.yaml").write_text(f"{SHOP}---\n{SHOP.replace('name: shop', 'name: desk')}")
    propose(folder, folder.parent / out, name="desk", earlier=propose(folder, folder.parent / out))
    workflows = read(folder / "fleet.yaml", folder.parent / out).workflows
    assert [bool(one.spec.steps[0].llm.promise) for one in workflows] == [True, True]


def test_a_workflow_in_a_list_in_json_stays_there(folder):
    (folder / "all.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [a_workflow()]})
    )
    (item,) = json.loads(propose(folder, name="support", step="topic")["all.json"])["items"]
    assert item["spec"]["steps"][0]["llm"]["promise"]["reference"] == "large"


def test_a_promise_does_not_spread_through_an_alias(folder):
    steps = "  steps:\n  - {name: sort, llm: &same {skill: write}}\n  - {name: reply, llm: *same}\n"
    (folder / "ours.yaml").write_text(SHOP.partition("  steps:")[0] + steps)
    propose(folder)
    assert [bool(step.llm.promise) for step in read(folder).workflows[0].spec.steps] == [True, False]


TEXTS = st.text() | st.sampled_from(
    ["no", "1e3", "010", "{{ x }}", "a: b", "~", "<<", "=", "2026-01-01", "1:30"]
)


@seeded(200)
@given(
    st.dictionaries(
        TEXTS.filter(lambda key: key != "<<"),
        TEXTS | st.floats(1e-9, 1).map(lambda x: round(x, 9)),
        min_size=1,
    )
)
def test_what_is_written_is_read_back_as_it_was(value):
    assert [one.root.value for one in read_documents(as_yaml([value], ["a\nb"]), "")] == [value]
