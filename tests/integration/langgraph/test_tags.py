"""Real LangGraph and ChatOpenAI, against a server that notes each call's headers."""

import asyncio
import operator
from functools import partial
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from openai import APIStatusError, AsyncOpenAI

from shunter.langgraph import Tags
from shunter.langgraph.flow import step_name
from tests.support.factories import a_workflow
from tests.support.scripted import chat_reply


class State(TypedDict):
    said: Annotated[list, operator.add]


def side_by_side(**nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node)
        builder.add_edge(START, name)
    return builder.compile()


@pytest.fixture
async def tags():
    tags = Tags("desk")
    yield tags
    tags.clients["http_client"].close()
    await tags.clients["http_async_client"].aclose()


@pytest.fixture
def model(rig, tags):
    rig.tool.script += [chat_reply("yes") for _ in range(8)]
    return ChatOpenAI(model="large", base_url=rig.tool_url, api_key="none", max_retries=0, **tags.clients)


def seen(rig, *names):
    return sorted(tuple(call.headers.get(f"Shunter-{name}") for name in names) for call in rig.tool.calls)


@pytest.mark.parametrize("blocking", [True, False])
async def test_parallel_nodes_of_parallel_runs_in_one_thread_each_carry_their_own(rig, tags, model, blocking):
    async def ask(state):
        return {"said": [await model.ainvoke("hi")]}

    node = (lambda state: {"said": [model.invoke("hi")]}) if blocking else ask
    graph, runs = tags.watch(side_by_side(left=node, right=node)), [uuid4(), uuid4()]
    configs = [
        {"run_id": run, "configurable": {"thread_id": "1"}, "callbacks": [BaseCallbackHandler()]}
        for run in runs
    ]
    inputs = [{"said": []}] * 2
    await (asyncio.to_thread(graph.batch, inputs, configs) if blocking else graph.abatch(inputs, configs))
    expected = [("desk", str(run), step) for run in runs for step in ("left", "right")]
    assert seen(rig, "Workflow", "Run", "Step") == sorted(expected)
    assert tags._places == {}


async def test_calls_in_a_subgraph_or_a_tool_are_their_nodes(rig, tags, model):
    @tool
    async def consult(question: str) -> str:
        """Asks."""
        return (await model.ainvoke(question)).text

    async def inner(state):
        return {"said": [await consult.ainvoke({"question": "hi"})]}

    graph = tags.watch(side_by_side(調べる人=side_by_side(inner=inner)))
    async for _ in graph.astream({"said": []}, {"metadata": {"shunter_language": "ja"}}):
        pass
    ((step, language, run),) = seen(rig, "Step", "Language", "Run")
    assert (step, language, len(run)) == (step_name("調べる人"), "ja", 36)


async def test_a_run_that_fails_leaves_nothing_behind_and_a_call_outside_is_untagged(rig, tags, model):
    with pytest.raises(ZeroDivisionError):
        await tags.watch(side_by_side(broken=lambda state: 1 / 0)).ainvoke({"said": []})
    await model.ainvoke("hi")
    assert (tags._places, seen(rig, "Workflow", "Step")) == ({}, [(None, None)])


def test_names_that_must_be_altered_stay_apart():
    names = ["a b", "a-b", "a_b", "1", "読む", "書く", "x" * 80, "x" * 81]
    steps = [step_name(name) for name in names]
    assert len(set(steps)) == len(names)
    assert all(step.isascii() and step.isidentifier() and len(step) <= 63 for step in steps)


def a_limited_graph(rig, limit):
    """It calls the real router twice in one run."""
    rig.apply(a_workflow({"name": "ask", "llm": {"skill": "write"}}))
    tags = Tags("support", spend_limit=limit)

    async def ask(state):
        async with AsyncOpenAI(base_url=f"{rig.url}/v1", api_key="none", max_retries=0) as client:
            create = partial(client.chat.completions.create, model="large", extra_headers=tags.headers())
            return {"said": [await create(messages=[{"role": "user", "content": "hi"}]) for _ in range(2)]}

    return tags.watch(side_by_side(ask=ask))


@pytest.mark.parametrize(("limit", "for_the_run"), [(1e-9, None), (0, None), (None, 1e-9), (100, 0)])
async def test_a_run_stops_at_its_spend_limit(rig, limit, for_the_run):
    config = {"metadata": {"shunter_spend_limit": for_the_run}}
    with pytest.raises(APIStatusError) as caught:
        await a_limited_graph(rig, limit).ainvoke({"said": []}, config)
    assert (caught.value.code, caught.value.status_code) == ("spend_limit_reached", 402)


async def test_a_run_within_its_spend_limit_ends(rig):
    assert len((await a_limited_graph(rig, 100).ainvoke({"said": []}))["said"]) == 2


@pytest.mark.parametrize("limit", [-1, float("nan"), "5 €\n"])
async def test_a_spend_limit_that_is_no_amount_is_refused(rig, limit):
    with pytest.raises(APIStatusError, match="Shunter-Spend-Limit must be a number"):
        await a_limited_graph(rig, limit).ainvoke({"said": []})
