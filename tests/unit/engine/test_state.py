"""A run's state can be stored, and taken up again."""

import time

import pytest

from shunter.engine.context import RunContext
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.engine.state import RunState
from shunter.spec.errors import Code, RunError
from tests.support.factories import a_workflow, llm, loaded_workflow
from tests.support.scripted import Models

STEPS = llm("a"), {"name": "big", "value": "2 ** 70"}, llm("b", "{{ steps.a.output }}")


async def a_run(*answers, **spec):
    loaded = loaded_workflow(a_workflow(*STEPS, outputs=["big", "b"], **spec))
    executor = Executor(loaded, RunRequest(language="ja", tenant="t"), Ports(Models(large=answers), None))
    await executor.execute()
    return loaded, executor.snapshot().state


@pytest.mark.parametrize("answer", ["fine", RunError(Code.INVALID_OUTPUT, "no")])
async def test_a_state_is_the_same_after_it_was_stored(answer):
    _, state = await a_run("fine", answer)
    again = RunState.loads(state.dumps())
    assert again.record.to_json() == state.record.to_json()
    assert again.dumps() == state.dumps()
    assert again.spent == state.spent > 0


async def test_a_deadline_holds_by_the_wall_clock_wherever_the_run_goes_on():
    loaded, state = await a_run("fine", objective={"deadline": "60s"})
    assert state.deadline == pytest.approx(state.started_at + 60)
    state.started_at, state.deadline = time.time() - 45, time.time() + 15
    request_graph = loaded.request_graphs.get(["b"], None)
    context = RunContext(loaded, request_graph, Ports(None, None), RunState.loads(state.dumps()))
    assert context.deadline - context.clock() == pytest.approx(15, abs=5)
