import itertools

from benchmarks.workflows import a_workflow
from shunter.cli.local.views import show_workflow
from shunter.planner import compile as compiling
from shunter.planner.compile import compile_workflow
from shunter.planner.effort import TIME_LIMIT_SECONDS, Effort
from shunter.planner.report import report
from shunter.runtime.terminal import new_console


def test_a_large_workflow_repeats_exactly_and_shows_its_gap(monkeypatch, capsys):
    monkeypatch.setattr(compiling, "MAX_TIERS", 1)
    first, second = (
        compile_workflow(a_workflow(0, 60, "chain"), 0, effort=Effort(lambda: 0)) for _ in range(2)
    )
    plan = first.release.bundle.main_plan

    assert first.release.text == second.release.text
    assert 0 < plan.gap < 0.02
    assert not plan.cut_short
    show_workflow(new_console(), report(first))
    assert f"within {plan.gap * 100:.3g}% of the best" in capsys.readouterr().out


def test_a_workflow_that_runs_out_of_time_keeps_its_normal_plans_and_says_so():
    ticks = itertools.count(step=TIME_LIMIT_SECONDS)
    compiled = compile_workflow(a_workflow(0, 30), 0, effort=Effort(lambda: next(ticks)))
    bundle, case = compiled.release.bundle, compiled.cases[0]

    assert bundle.tiers == [{}]
    assert bundle.main_plan.cut_short
    assert not case.problem.broken(case.assignment(bundle.main_plan.steps))


def test_a_plan_that_is_proved_best_carries_no_gap():
    assert '"gap"' not in compile_workflow(a_workflow(0, 5), 0).release.text
