"""The same two agents in four frameworks, at their defaults, with only the base URL changed."""

import json
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest

from shunter.simulation.mock.answers import Call
from tests.integration.frameworks.desks.common import Resolution
from tests.support.factories import a_workflow

ADA = SimpleNamespace(name="Ada Lovelace", day="Monday 3 May 2027")
BOB = SimpleNamespace(name="Bob", day="2027-11-30")
RESOLVED = Resolution(order=7, refunded=True)
TRIAGE = "Today is {{ day }}. You sort the tickets of {{ name }}. Find the order first."
DESK = a_workflow(
    {"name": "triage", "llm": {"skill": "classify", "backend": "small", "match": {"system": TRIAGE}}},
    {
        "name": "refunds",
        "after": ["triage"],
        "llm": {"skill": "write", "match": {"system": "refunds for {{ name }}.", "tools": ["refund"]}},
    },
    outputs={},
)


def model(chat):
    """Calls each tool of the desk in turn. The answer is a last tool's arguments, or else text."""
    done = sum(message["role"] == "tool" for message in chat["messages"])
    turns = [Call("find_order", {"order": 7}), Call("transfer_to_refunds", {}), Call("refund", {"order": 7})]
    if done < len(turns):
        return turns[done]
    others = [name for tool in chat["tools"] if (name := tool["function"]["name"]) != "refund"]
    return Call(others[0], RESOLVED.model_dump()) if others else RESOLVED.model_dump_json()


@pytest.fixture(params=["openai_agents", "pydantic_agents", "langchain_agents", "anthropic_sdk"])
def resolve(request, rig, application):
    rig.large.responder = rig.small.responder = model
    desk = import_module(f"tests.integration.frameworks.desks.{request.param}")
    return partial(application, desk.resolve)


async def runs_of(rig):
    listed = (await rig.request("GET", "/v1/runs")).body["runs"]
    return [(await rig.request("GET", f"/v1/runs/{run['id']}")).body for run in listed]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_an_agent_is_recorded_as_one_run(rig, resolve, stream):
    assert await resolve(ADA, stream) == RESOLVED
    [run] = await runs_of(rig)
    steps = run["steps"]
    assert [step["kind"] for step in steps] == ["llm", "tool"] * 3 + ["llm"]
    assert [step["agent"] for step in steps[1::2]] == ["find_order", "transfer_to_refunds", "refund"]
    found = steps[1]["content"]
    assert (json.loads(found["call"]["arguments"]), found["output"]) == ({"order": 7}, "order 7 is a lamp")
    assert all(step["cost"] > 0 for step in steps[::2])


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_an_agent_is_planned_whatever_the_date_and_name_in_its_prompts(rig, resolve, stream):
    rig.apply(DESK)
    assert [await resolve(customer, stream) for customer in (ADA, BOB)] == [RESOLVED] * 2
    assert (rig.small.received, rig.large.received) == (4, 4)
    runs = await runs_of(rig)
    placed = [{step["name"]: step["backend"] for step in run["steps"]} for run in runs]
    assert placed == [{"triage": "small", "refunds": "large"}] * 2
