import asyncio
import json
from asyncio.subprocess import DEVNULL

import pytest

from shunter.cli.local.blaming import keep_blaming
from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.job import Job, Limits
from shunter.runtime.process import background
from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.load import LoadSnapshot, Summary
from shunter.spec.formats.trajectory import Attribution
from tests.support.blame import says
from tests.support.cli import SHUNTER, save, serving, shunter
from tests.support.collector import a_failed_run, a_run, a_step
from tests.support.factories import a_workflow, llm
from tests.support.waiting import eventually

RIGHT = {"c": "c b a q"}


@pytest.fixture
def yard(yard):
    yard.chain()
    yard.answers["small"]["b a q"] = "oops"
    return yard


def work(yard, **limits):
    return Job(yard.server, Attributor(yard.server.replay), Limits(**limits)).work()


async def test_two_jobs_share_the_failed_runs_and_leave_the_rest(yard):
    await yard.run({"q": "fine"})
    failed = [await yard.wrong(RIGHT) for _ in range(3)]
    outcomes = await asyncio.gather(work(yard), work(yard))
    assert sorted(run for outcome in outcomes for run in outcome.attributions) == sorted(failed)
    assert sum(outcome.calls for outcome in outcomes) == len(yard.asked)
    assert [(await yard.server.run(run)).attribution.step for run in failed] == ["b"] * 3
    assert (await work(yard)).attributions == {}


async def test_a_job_begins_no_run_that_its_budget_might_not_cover(yard):
    for _ in range(2):
        await yard.wrong(RIGHT)
    outcome = await work(yard, calls=12, calls_per_run=10)
    assert (len(outcome.attributions), outcome.stopped_by) == (1, "budget")
    assert len((await work(yard)).attributions) == 1


async def test_a_job_makes_no_call_while_a_backend_has_a_queue(yard):
    def report(waiting):
        snapshot = LoadSnapshot.model_construct(
            backends={}, summaries={"large": Summary(source="test", waiting=waiting)}
        )
        yard.catalog.traffic.absorb(snapshot, asyncio.get_running_loop().time())

    run = await yard.wrong(RIGHT)
    report(3)
    assert ((await work(yard, seconds=1)).stopped_by, yard.asked) == ("traffic", [])
    report(0)
    assert run in (await work(yard)).attributions


async def test_the_run_that_a_killed_job_held_is_taken_up_by_the_next(yard):
    run = await yard.wrong(RIGHT)
    yard.large.inject(Fault(kind="hang"))
    command = ("blame", "--all", "--server", yard.url, "--max-seconds", "4")
    process = await asyncio.create_subprocess_exec(SHUNTER, *command, stdout=DEVNULL, stderr=DEVNULL)
    try:
        await eventually(lambda: yard.large.received)
    finally:
        process.kill()
        await process.wait()

    async def attributions():
        return (await work(yard)).attributions

    found = await eventually(attributions)
    assert (found[run].step, found[run].confirmed) == ("b", True)


async def test_blame_names_the_step_under_serve_with_a_useless_judge(yard, tmp_path):
    steps = llm("a", "a {{ inputs.q }}"), llm("b", "b {{ steps.a.output }}", agent="solver")
    save(tmp_path / "all.yaml", a_workflow(*steps, objective={"optimize": "Cost"}), *yard.fleet())
    async with serving("-f", tmp_path / "all.yaml", "--data", tmp_path) as (_, url):
        async with yard.session.post(
            f"{url}/v1/workflows/support/runs", json={"inputs": {"q": "q"}}
        ) as reply:
            run = (await reply.json())["id"]
        refused = await shunter("blame", run, "--server", url)
        assert (refused.code, "has not failed" in refused.err) == (1, True)
        await yard.session.post(
            f"{url}/v1/runs/{run}/feedback", json={"ok": False, "expected": {"b": "b a q"}}
        )
        found = (await shunter("blame", run, "--server", url, "--judge", "small", "-o", "json")).json
        assert (found["agent"], found["step"], found["confirmed"], found["confidence"]) == (
            "solver",
            "b",
            True,
            0.95,
        )
        async with yard.session.get(f"{url}/v1/runs/{run}") as reply:
            assert (await reply.json())["attribution"]["step"] == "b"


async def test_serve_can_attribute_runs_as_they_fail(yard):
    run = await yard.wrong(RIGHT)

    async def attribution():
        return (await yard.server.run(run)).attribution

    async with background(keep_blaming(yard.url, None)):
        assert (await eventually(attribution)).step == "b"


async def test_blame_reads_a_file_with_no_router_and_prints_no_control_character(yard, tmp_path):
    (tmp_path / "log.json").write_text(
        json.dumps([{"role": "assistant", "name": "bot", "content": "It is 5."}])
    )
    yard.answers["large"]["*"] = says(0, quote="is 5", reason="\x1b[2Jwrong")
    result = await shunter("blame", "-f", tmp_path, "--judge-url", yard.urls["large"])
    assert "log.json: step 0, agent bot (unconfirmed, by judge, confidence 0.90)" in result.out
    assert ("line 1, step 0: is 5" in result.out, "\x1b" in result.out) == (True, False)


async def test_an_attribution_that_feedback_has_overtaken_is_not_stored(yard):
    run, corrections = await yard.wrong(RIGHT), [{"ok": False, "expected": {"c": "better"}}]
    yard.answers["large"]["c oops"] = "better"

    async def replay(*arguments):
        if corrections:
            await yard.request("POST", f"/v1/runs/{run}/feedback", json=corrections.pop())
        return await yard.server.replay(*arguments)

    outcome = await Job(yard.server, Attributor(replay), Limits()).work()
    assert ((await yard.server.run(run)).attribution.step, outcome.postponed) == ("c", [])


async def test_blame_stores_nothing_for_a_misspelt_judge_and_never_erases_a_better_answer(yard):
    run = await yard.wrong(None)
    failed = await shunter("blame", run, "--server", yard.url, "--judge", "lrage")
    assert (failed.code, 'did you mean "large"' in failed.err) == (1, True)
    assert (await yard.server.run(run)).attribution is None
    await yard.server.record(run, Attribution(method="judge", step="b", agent="solver"))
    assert "Not stored" in (await shunter("blame", run, "--server", yard.url)).err
    assert (await yard.server.run(run)).attribution.step == "b"


async def test_exported_runs_meet_the_rules_first_and_an_outage_loses_none_that_were_finished(yard, tmp_path):
    unread = a_run("unread", failure="feedback")
    told = unread | {"id": "told", "steps": [a_step(content={"output": "5"})]}
    (tmp_path / "runs.json").write_text(json.dumps({"runs": [a_failed_run(failure="error"), unread, told]}))
    yard.large.inject(Fault(kind="status", count=None))
    result = await shunter("blame", "-f", tmp_path, "--judge-url", yard.urls["large"], "-o", "json")
    assert [(log["method"], log["step"]) for log in result.json["logs"]] == [("rule", "a"), ("none", None)]
    assert (result.code, result.json["error"]["message"].startswith("told: cannot ask")) == (1, True)
