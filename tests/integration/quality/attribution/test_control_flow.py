"""Replay and blame, through loops around workflows, fallbacks, histories and the run's start."""

from aiohttp import web

from shunter.engine.guard import ReplayAllowlist
from shunter.engine.replay import Replay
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
