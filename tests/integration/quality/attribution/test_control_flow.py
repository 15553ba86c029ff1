"""Replay and blame, through loops around workflows, fallbacks, histories and the run's start."""

import json

import pytest
from aiohttp import web

from shunter.engine.guard import ReplayAllowlist
from shunter.engine.replay import Replay
from shunter.quality.attribution.recorded import log_of
from shunter.spec.formats.replay import ReplayRequest
from tests.support.blame import CHEAPEST
from tests.support.factories import a_workflow, llm, loaded_workflow, tool

STEPS = llm("a", "a {{ inputs.x }}"), llm("b", "b {{ steps.a.output }}")


def looped(yard, *steps, inputs=None, **loop):
    step = {"name": "sub", "workflow": {"name": "inner", "inputs": inputs or {"x": "{{ item }}"}}}
    step |= loop or {"forEach": {"items": "inputs.q"}}
    inner = a_workflow(*(steps or STEPS), name="inner")
    yard.apply(a_workflow(step, objective=CHEAPEST), inner, *yard.fleet())


async def test_blame_names_the_item_and_replays_only_what_follows_from_it(yard):
    looped(yard)
    yard.answers["small"]["a 2"] = "oops"
    run = await yard.wrong({"sub": [{"b": "b a 1"}, {"b": "b a 2"}]}, [1, 2])
    await yard.replay(run, step="sub__a[1]")
    assert yard.asked == [("large", "a 2"), ("small", "b a 2")]
    found = await yard.blame(run)
    assert (found.agent, found.step, found.confirmed) == ("sub__a", "sub__a[1]", True)


async def test_a_replay_of_a_step_as_it_is_written_repairs_every_item(yard):
    looped(yard)
    reply = await yard.replay(await yard.wrong(None, [1, 2]), step="sub__a")
    assert reply.body["ran"] == ["sub__a[0]", "sub__a[1]"]


async def test_a_replay_of_a_repeat_sends_none_of_its_writes(yard):
    write = tool("b", f"{yard.tool_url}/b", using={"method": "POST", "body": "{{ steps.a.output }}"})
    looped(yard, STEPS[0], write, inputs={"x": "{{ index }}"}, repeat={"until": "index == 1", "delay": "1ms"})
    reply = await yard.replay(await yard.wrong(None))
    assert reply.body["status"] == "succeeded"
    assert reply.body["reused"] == ["sub__b[0]", "sub__b[1]"]
    assert len(yard.tool.calls) == 2


async def test_a_wrong_fallback_is_blamed_and_the_failure_before_it_is_recalled(yard):
    first = tool("a", f"{yard.tool_url}/a", using={"method": "POST"}, onError={"step": "spare"})
    yard.chain(llm("spare", "s {{ inputs.q }}"), first)
    yard.tool.script.append(web.Response(status=500))
    yard.answers["small"]["s q"] = "oops"
    run = await yard.wrong({"a": "s q"})
    stored = await yard.server.run(run)
    assert stored.error_code is None
    assert (stored.steps[1].fallback, stored.steps[1].reads) == ("tool_failed", ["spare"])
    found = await yard.blame(run)
    assert (found.step, found.confirmed) == ("spare", True)
    assert len(yard.tool.calls) == 1


async def test_a_read_that_fell_back_is_blamed_if_sending_it_again_saves_the_run(yard):
    yard.chain(tool("a", f"{yard.tool_url}/a", onError={"value": {}}))
    yard.tool.script.append(web.Response(status=404))
    found = await yard.blame(await yard.wrong({"a": {"path": "/a"}}))
    assert (found.step, found.confirmed) == ("a", True)


async def test_a_step_with_a_history_is_blamed(yard):
    yard.chain({"name": "a", "llm": {"skill": "write", "messages": [{"history": "inputs.q"}]}})
    yard.answers["small"]["now"] = "oops"
    history = [{"role": role, "content": text} for role, text in (("assistant", "then"), ("user", "now"))]
    found = await yard.blame(await yard.wrong({"a": "now"}, history))
    assert (found.step, found.confirmed) == ("a", True)


async def test_a_replay_sees_the_start_of_the_run_that_it_replays(yard):
    workflow = a_workflow({"name": "a", "value": "run.startedAtSeconds"})
    yard.apply(workflow)
    stored = await yard.server.run(await yard.wrong(None))
    assert stored.content.outputs == {"a": int(stored.started_at)}
    older, release = stored.model_copy(update={"started_at": 1e9}), loaded_workflow(workflow).release
    replay = Replay(release, older, ReplayRequest(), ReplayAllowlist({}, []))
    assert (await replay.begin(yard.ports).execute()).outputs == {"a": 10**9}


async def test_a_replay_of_a_loop_runs_the_steps_inside_it(yard):
    looped(yard)
    reply = await yard.replay(await yard.wrong(None, [1]), step="sub")
    assert reply.body["ran"] == ["sub__a[0]", "sub__b[0]"]


async def test_a_replay_cuts_a_long_delay_short(yard, monkeypatch):
    def polling(delay):
        return a_workflow(tool("a", f"{yard.tool_url}/a", repeat={"until": "index == 1", "delay": delay}))

    yard.apply(polling("1ms"))
    stored = await yard.server.run(await yard.wrong(None))
    monkeypatch.setattr("shunter.engine.loops.LONGEST_TRIAL_DELAY", 0.001)
    release = loaded_workflow(polling("24h")).release
    replay = Replay(release, stored, ReplayRequest(), ReplayAllowlist({}, [release.bundle.workflow]))
    assert (await replay.begin(yard.ports).execute()).steps["a"].iterations == 2


SEEING = {"name": "a", "llm": {"skill": "write", "messages": [{"user": "what?", "images": "inputs.q"}]}}


async def seen(yard, size):
    """A wrong run with an image, where the dearer backend has no vision."""
    large, *rest = yard.fleet()
    large["spec"]["capabilities"] = {"vision": False}
    yard.sims["small"].responder = lambda request: "a dog"
    yard.apply(a_workflow(SEEING), large, *rest)
    return await yard.wrong({"a": "a cat"}, "data:image/png;base64," + "Ab+/" * size)


async def test_a_step_with_an_image_is_not_repaired_on_a_backend_that_has_no_vision(yard):
    reply = await yard.replay(await seen(yard, 1), step="a")
    assert (reply.body["status"], reply.body["option"]) == ("succeeded", "small")


@pytest.mark.parametrize("size", [1000, 100_000])
async def test_a_judge_is_not_sent_the_spelling_of_an_image(yard, size):
    run = await yard.server.run(await seen(yard, size))
    assert run.status == "succeeded"
    log = log_of(run)
    assert "what?" in log.entries[0].text
    assert len(log.task + log.entries[0].text) < 1000


async def test_growth_whose_repairs_were_spent_is_blamed_on_the_step_that_grew(yard):
    fetch = tool("fetch", yard.tool_url + "/{{ arguments.q }}")
    yard.chain(llm("plan", "plan", grow={"templates": ["fetch"]}), templates=[fetch])
    yard.answers["small"]["*"] = yard.answers["large"]["*"] = json.dumps(
        {"steps": [{"name": "a", "template": "fetch", "arguments": {"q": "x"}}], "result": "a"}
    )
    yard.tool.script += [web.Response(status=422) for _ in range(9)]
    reply = await yard.run()
    assert len(reply.body["repairs"]) == 2
    assert 'shunter_repairs_total{step="plan.*",workflow="support"} 2' in await yard.metrics()
    found = await yard.blame(reply.body["id"])
    assert found.step == "plan"
