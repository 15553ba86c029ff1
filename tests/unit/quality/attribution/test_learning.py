from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from shunter.quality.attribution.learning.lessons import lessons_of
from shunter.quality.attribution.learning.proposals import propose
from shunter.quality.attribution.learning.tuning import compare, tune
from shunter.quality.attribution.recorded import trusted_step
from shunter.runtime.errors import FatalError
from shunter.spec.formats.trajectory import Attribution, Feedback, Replay, Step, Trajectory, Vote
from tests.support.blame import a_log
from tests.support.factories import a_fleet, a_workflow, compiled, llm

CONFIRMED = Attribution(method="replay", step="a", confirmed=True)


def a_run(attribution=None, ok=None, **statuses):
    fields = {"backend": "small", "skill": "write", "attempts": 1, "input_tokens": 900, "output_tokens": 100}
    steps = [Step(name=name, agent=name, status=statuses.get(name, "succeeded"), **fields) for name in "ab"]
    run = Trajectory(id="1", workflow="support", revision="r", status="succeeded", started_at=0, steps=steps)
    ok = False if attribution else ok
    return run.judged(None if ok is None else Feedback(ok=ok)).model_copy(update={"attribution": attribution})


def voted(*steps, confidence=0.9, **more):
    votes = [Vote(evaluator="e", step=step) for step in steps]
    return Attribution(method="judge", step="a", confidence=confidence, votes=votes, **more)


def test_only_confirmed_and_agreed_attributions_are_learnt_from():
    refuted = voted(*"aaaa", replays=[Replay(step="a", saved=False)])
    doubtful = voted(*"aaab"), voted("a"), voted(*"aaaa", confidence=0.4), refuted
    assert [trusted_step(a_run(found)) for found in (CONFIRMED, voted(*"aaaa"))] == ["a", "a"]
    assert [trusted_step(a_run(found)) for found in doubtful] == [None] * 4


def test_a_long_log_teaches_the_window_with_the_fault_and_the_one_before():
    log = a_log(*(f"text {at} " * 80 for at in range(12)), label=7)
    fault, before = lessons_of(log, 1024)
    assert (fault.answer, before.answer) == ('{"step": 7,', '{"step": null,')
    assert 7 in fault.question.allowed
    assert max(before.question.allowed) < 7


def test_runs_of_one_task_are_all_held_out_or_none_is():
    logs = [a_log("x", task=f"task {at}") for at in range(400)]
    assert 70 < sum(log.held_out for log in logs) < 130
    assert all(replace(log, name="other", entries=()).held_out == log.held_out for log in logs)


@pytest.mark.parametrize(
    ("wins", "losses", "recommended"), [(5, 0, True), (3, 0, False), (6, 5, False), (0, 0, False)]
)
def test_an_adapter_is_recommended_only_for_a_gain_beyond_luck(wins, losses, recommended):
    current, tuned = [1] * wins + [0] * losses + [0], [0] * wins + [None] * losses + [0]
    assert compare([a_log("x", "y", label=0)] * len(tuned), current, tuned)["recommended"] is recommended


async def test_tuning_refuses_too_few_runs_and_a_folder_in_use(tmp_path):
    logs = [a_log("x", task=f"task {at}", label=0) for at in range(60)]
    options = {"current": None, "context_tokens": 1024, "epochs": 1}
    with pytest.raises(FatalError, match="1 distinct runs"):
        await tune(logs[:1] * 60, "base", tmp_path, **options)
    (tmp_path / "adapter_config.json").touch()
    with pytest.raises(FatalError, match="not empty"):
        await tune(logs, "base", tmp_path, **options)


def workflow(**a):
    steps = llm("a", **a), llm("b", "{{ steps.a.output }}", when="steps.a.output")
    return a_workflow(*steps, objective={"optimize": "Cost", "minQuality": 0.6})


def proposed(runs, **a):
    proposal = propose(compiled(workflow(**a)).release.bundle, runs)
    return [document for document in YAML(typ="safe").load_all(proposal.as_yaml()) if document]


def rows(profiles, section):
    return [row for profile in profiles for row in profile["spec"].get(section, ())]


def test_a_step_that_spoils_more_runs_than_planned_gets_a_higher_impact():
    found = proposed([a_run(CONFIRMED)] * 24 + [a_run()] * 76, impact=0.1)
    assert rows(found, "steps") == [{"workflow": "support", "step": "a", "impact": 0.8, "samples": 100}]
    assert rows(found, "skills") == []


def test_few_runs_and_runs_with_no_verdict_change_nothing():
    assert proposed([a_run(CONFIRMED)] * 9) == proposed([a_run()] * 500) == []
    assert {row["step"] for row in rows(proposed([a_run(ok=True)] * 500), "steps")} == {"a", "b"}


def test_a_proposal_is_a_profile_that_moves_the_plan():
    runs = [a_run(CONFIRMED, b="skipped")] * 400 + [a_run()] * 100
    found = proposed(runs)
    assert [(row["skill"], row["accuracy"]) for row in rows(found, "skills")] == [("write", 0.333)]
    assert [row["probability"] for row in rows(found, "steps") if row["step"] == "b"] == [0.2]
    before, after = (compiled(workflow(), *a_fleet(), *more).release.bundle.main_plan for more in ([], found))
    assert (before.steps["a"], after.steps["a"]) != ("large", "large")
    assert after.quality != before.quality
