"""A report for people: the page, the Markdown, the summary and the commands that come next."""

import io
import shlex
from pathlib import Path

import pytest

from shunter.engine.workspace import Workspace
from shunter.quality.optimizing.report import Disagreement, Example, OptionReport, Report, StepReport
from shunter.quality.optimizing.views import plot
from shunter.quality.optimizing.views.applying import NOTHING, next_commands
from shunter.quality.optimizing.views.markdown import as_markdown
from shunter.quality.optimizing.views.page import as_html
from shunter.quality.optimizing.views.saving import with_reports
from shunter.quality.optimizing.views.terminal import show_files, show_report
from shunter.runtime.terminal import new_console
from tests.support.cli import save
from tests.support.factories import a_backend, a_workflow, llm

RECORDED = "<script>alert('my card is 4242')</script>"
EXAMPLE = Example(run="r", question=RECORDED, reference=RECORDED, backend="small", answer=RECORDED)


def a_step(**changes):
    options = [
        OptionReport(description="large", cost=1, estimate=0, upper=0),
        OptionReport(description="small", cost=0.1, estimate=0.01, upper=0.04, chosen=True),
        OptionReport(description="small under vote", cost=2.5, estimate=0.9, upper=1),
    ]
    fields = {
        "workflow": "app",
        "name": "sort",
        "calls": 900,
        "samples": 300,
        "tested_on": 200,
        "reference": "large",
        "before": "large",
        "to": "small",
        "description": "small",
        "cost_now": 10,
        "cost_then": 1,
        "saving": 0.9,
        "skipped": {"it failed": 2},
        "options": options,
        "disagreement": Disagreement(estimate=0.01, upper=0.04, itself=0.005),
        "examples": [EXAMPLE],
    }
    return StepReport(**fields | changes)


def a_report(*steps, **changes):
    fields = {
        "saving": 0.9,
        "spent": 2,
        "cost_now": 10,
        "cost_then": 1,
        "audit_cost": 0.5,
        "runs": 900,
        "max_disagreement": 0.05,
        "confidence": 0.95,
        "percent": 10,
        "seconds": 86400,
        "calls": 600,
        "resumed_calls": 0,
        "complete": True,
        "pays_back_after_runs": 212,
        "pays_back_after_seconds": 20329,
    }
    return Report(steps=list(steps) or [a_step()], **fields | changes)


def summary(report, width=120):
    console = new_console()
    console.width = width
    console.file = io.StringIO()
    show_report(console, report)
    show_files(console, report)
    return " ".join(console.file.getvalue().split())


@pytest.mark.parametrize(
    "words",
    [
        "Moving 1 of 1 step would cost 90% less.",
        "app/sort 900 large small 1% 4% 0.5% 10 1 90%",
        "Skipped 2 calls: it failed.",
        "add about 0.5, which leaves a saving of 85%",
        "paid back after 212 runs on the new plan, or 5.6 hours",
        "report.html quotes recorded calls: keep it out of the pull request",
    ],
)
def test_the_summary_gives_the_figures(words):
    assert words in summary(a_report(files=["report.html"]))


def test_a_narrow_terminal_breaks_no_name():
    assert "app/classify_the_ticket 10 1 90%" in summary(a_report(a_step(name="classify_the_ticket")), 80)


def test_a_step_that_stays_says_how_close_a_cheaper_option_came():
    assert "closest cheaper option was small: 1% of its" in summary(a_report(a_step(to="large")))


@pytest.mark.parametrize("view", [summary, as_markdown])
def test_only_the_page_has_recorded_content(view):
    assert "4242" not in view(a_report())


def test_recorded_content_is_text_on_the_page():
    page = as_html(a_report(a_step(notes=[RECORDED]), notes=[RECORDED]))
    assert page.count("my card is 4242") == 5
    assert "<script" not in page


def test_a_note_is_text_in_the_markdown():
    assert r"- \<b\> \| \[a\](b)" in as_markdown(a_report(notes=["<b>\n| [a](b)"]))


@pytest.mark.parametrize("view", [summary, as_markdown, as_html])
def test_a_report_with_nothing_measured_and_no_cost_can_be_shown(view):
    step = a_step(to="large", options=[], examples=[], cost_now=0, cost_then=0, saving=0, tested_on=0)
    report = a_report(step, cost_now=0, audit_cost=0, seconds=0, pays_back_after_runs=None)
    assert "No change is proposed" in view(report)


@pytest.mark.parametrize("limit", [0.001, 0.05, 0.7, 1])
def test_a_bound_is_drawn_over_the_limit_only_if_it_is_and_all_is_within_the_axes(limit):
    drawn = plot.plot(step := a_step(), limit)
    for point, option in zip(drawn.points, sorted(step.options, key=lambda one: one.cost), strict=True):
        assert (point.bound < drawn.limit) is (option.upper > limit)
        assert plot.LEFT <= point.x <= plot.RIGHT
        assert plot.TOP <= point.bound <= point.y <= plot.BOTTOM


def test_only_its_owner_may_read_the_page_even_where_an_earlier_one_was_open(tmp_path):
    with_reports(a_report(), tmp_path)
    (tmp_path / "report.html").chmod(0o644)
    assert with_reports(a_report(), tmp_path).files == [f"{tmp_path}/report.html", f"{tmp_path}/report.md"]
    assert (tmp_path / "report.html").stat().st_mode & 0o777 == 0o600


def test_a_report_of_the_users_own_is_not_overwritten(tmp_path):
    (tmp_path / "report.md").write_text("mine")
    assert with_reports(a_report(), tmp_path).files[1] == f"{tmp_path}/report-2.md"
    assert (tmp_path / "report.md").read_text() == "mine"


FLEET, OWN = [a_backend("large"), a_backend("small")], a_workflow(llm("sort", "hello"))
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": "k"}}


@pytest.fixture
def commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def commands(own, given, out, written):
        Path("my app").mkdir()
        save(Path("my app/fleet.yaml"), *FLEET)
        if own:
            save(Path("my app/flow.yaml"), *own)
        workspace = Workspace.read(given)
        Path(out).mkdir(exist_ok=True)
        report = with_reports(a_report(files=[str(save(Path(out, written), OWN))]), Path(out))
        lines = next_commands(report, Path(out), workspace, given)
        return {words[0]: words[2:] for line in lines if (words := shlex.split(line, comments=True))}

    return commands


@pytest.mark.parametrize(
    ("own", "given", "out", "served", "applied"),
    [
        ([], ["my app"], "out", ["my app", "out"], "out"),
        ([], ["my app"], "my app", ["my app"], "my app/flow.yaml"),
        ([], ["my app/fleet.yaml"], "my app", ["my app/fleet.yaml", "my app/flow.yaml"], "my app/flow.yaml"),
        ([OWN], ["my app"], "my app", ["my app"], "my app/flow.yaml"),
        ([OWN], ["my app"], "out", ["my app/fleet.yaml", "out"], "out"),
        ([OWN], ["my app"], "my app/new", ["my app/fleet.yaml", "my app/new/flow.yaml"], "my app/new"),
    ],
)
def test_the_next_commands_define_each_object_once(commands, own, given, out, served, applied):
    found = commands(own, given, out, "flow.yaml")
    assert found["shunter"][1::2] == served
    assert found["kubectl"] == ["-f", applied]
    assert len(Workspace.read(served).workflows()) == 1


def test_serving_is_not_offered_if_it_would_lose_a_secret(commands):
    found = commands([OWN, SECRET], ["my app"], "out", "flow.yaml")
    assert "shunter" not in found
    assert found["diff"] == ["my app/flow.yaml", "out/flow.yaml"]


def test_with_no_manifest_written_there_is_nothing_to_apply(tmp_path):
    workspace = Workspace.read([str(save(tmp_path / "fleet.yaml", *FLEET))])
    report = with_reports(a_report(), tmp_path)
    assert list(next_commands(report, tmp_path, workspace, [str(tmp_path)])) == [NOTHING]
