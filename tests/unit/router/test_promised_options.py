"""Cascades and mixes, as a router runs them."""

import pytest

from tests.support.factories import a_backend, a_workflow, llm
from tests.support.promises import (
    ALWAYS,
    IF_THEY_DIFFER,
    NEVER,
    a_cascade,
    a_promise,
    an_option,
    measured,
)

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]


def promise(rig, *arms, step=None, calls=None):
    prices = {"large": 10, "medium": 3, "small": 1}
    fleet = [a_backend(name, prices[name], url=url) for name, url in rig.urls.items()]
    step = step or llm("reply", "{{ inputs.message }}", using=a_promise())
    workflow = a_workflow(step, backends=list(rig.urls))
    options = an_option("large", upper=0), an_option(*arms, calls=calls)
    rig.apply(workflow, *fleet, measured(*options))


async def call(rig, run, **body):
    body = {"model": "workflow:support/reply", "messages": [{"role": "user", "content": "hi"}]} | body
    return await rig.request("POST", "/v1/chat/completions", json=body, headers={"Shunter-Run": run})


@pytest.mark.parametrize(("gate", "answered_by"), [(NEVER, "small"), (ALWAYS, "large")])
async def test_a_cascade_stops_where_its_gate_says(rig, gate, answered_by):
    promise(rig, a_cascade("small", "large", gates=[gate]), calls={"small": 1, "large": 0.1})
    assert (await rig.run({"message": "hi"})).steps("answeredBy") == {"reply": answered_by}


@pytest.mark.parametrize(("model", "answered_by"), [("agrees", "medium"), ("differs", "large")])
async def test_a_cascade_stops_when_two_models_agree(rig, model, answered_by):
    medium = await rig.simulate("medium")
    if model == "differs":
        medium.responder = lambda request: "another answer"
    arm = a_cascade("small", "medium", "large", gates=[ALWAYS, IF_THEY_DIFFER])
    promise(rig, arm, calls={"small": 1, "medium": 1, "large": 0.1})
    assert (await rig.run({"message": "hi"})).steps("answeredBy") == {"reply": answered_by}


async def test_a_mix_divides_runs_by_its_shares_and_a_run_keeps_its_side(rig):
    arms = {"backend": "small", "share": 0.75}, {"backend": "large", "share": 0.25}
    promise(rig, *arms, step=llm("reply", None, using=a_promise()))
    sides = [
        {(await call(rig, f"run-{at}")).headers["Shunter-Backend"] for _ in range(2)} for at in range(60)
    ]
    assert all(len(side) == 1 for side in sides)
    assert 38 <= sides.count({"small"}) <= 52


async def test_a_call_that_no_cascade_can_take_goes_to_the_reference(rig):
    arm = a_cascade("small", "large", gates=[NEVER])
    promise(rig, arm, step=llm("reply", None, using=a_promise()), calls={"small": 1, "large": 0.1})
    assert (await call(rig, "plain")).headers["Shunter-Backend"] == "small"
    assert (await call(rig, "tools", tools=TOOLS)).headers["Shunter-Backend"] == "large"
