"""The steps of real LangChain agents, against a server that notes each call's headers."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from shunter.langgraph import Tags
from shunter.langgraph.flow import step_name
from tests.support.scripted import chat_reply

HELLO = {"messages": ["hi"]}


@pytest.fixture
async def tags(request):
    tags = Tags("desk", **getattr(request, "param", {}))
    yield tags
    tags.clients["http_client"].close()
    await tags.clients["http_async_client"].aclose()


@pytest.fixture
def model(rig, tags):
    return ChatOpenAI(model="large", base_url=rig.tool_url, api_key="none", max_retries=0, **tags.clients)


@pytest.fixture
def steps(rig):
    """Runs a graph, whose first call is answered with a call of the tool `first`, if that is given."""

    async def steps(graph, first=None, config=None):
        rig.tool.script += [chat_reply(**{first: {}})] if first else []
        rig.tool.script += [chat_reply("yes") for _ in range(4)]
        await graph.ainvoke(HELLO, config)
        return [call.headers.get("Shunter-Step") for call in rig.tool.calls]

    return steps


def in_a_node(name, node):
    return StateGraph(MessagesState).add_node(name, node).add_edge(START, name).compile()


def as_a_tool(runnable, given=HELLO, pass_config=False):
    @tool
    async def consult(config: RunnableConfig) -> str:
        """Asks."""
        return str(await runnable.ainvoke(given, config if pass_config else None))

    return consult


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("name", ["writer", "Billing Agent"])
async def test_an_agent_its_tools_and_its_middleware_are_one_step(tags, model, steps, name, watched):
    @before_model
    async def screen(state, runtime):
        await model.ainvoke("hi")

    agent = create_agent(model, [as_a_tool(model, "hi")], name=name)
    screened = create_agent(model, middleware=[screen], name=name)
    await steps(tags.watch(agent) if watched else agent, "consult")
    assert await steps(tags.watch(screened) if watched else screened) == [step_name(name)] * 5


async def test_an_agent_with_no_name_keeps_its_nodes_names(tags, model, steps):
    agent = create_agent(model, [as_a_tool(model, "hi")])
    assert await steps(tags.watch(agent), "consult") == ["model", "tools", "model"]


async def test_a_runs_name_is_not_the_agents(tags, model, steps):
    assert await steps(tags.watch(create_agent(model, name="writer")), config={"run_name": "x"}) == ["writer"]


@pytest.mark.parametrize("pass_config", [False, True])
@pytest.mark.parametrize(("name", "step"), [("expert", "expert"), (None, "lead")])
async def test_an_agent_that_a_tool_calls_is_a_step_if_it_has_a_name(
    rig, tags, model, steps, pass_config, name, step
):
    lead = create_agent(
        model, [as_a_tool(create_agent(model, name=name), pass_config=pass_config)], name="lead"
    )
    assert await steps(tags.watch(lead), "consult") == ["lead", step, "lead"]
    assert len({call.headers["Shunter-Run"] for call in rig.tool.calls}) == 1


async def test_a_handoff_changes_the_step(tags, model, steps):
    @tool
    def transfer() -> Command:
        """Hands over."""
        return Command(goto="billing", graph=Command.PARENT)

    builder = StateGraph(MessagesState).add_edge(START, "triage")
    builder.add_node(create_agent(model, [transfer], name="triage"), destinations=("billing",))
    builder.add_node(create_agent(model, name="billing"))
    assert await steps(tags.watch(builder.compile()), "transfer") == ["triage", "billing"]
    assert tags._places == {}


@pytest.mark.parametrize(("tags", "step"), [({}, "team"), ({"by_agent": True}, "writer")], indirect=["tags"])
async def test_a_node_names_the_agents_in_it_unless_told_otherwise(tags, model, steps, step):
    graph = in_a_node("team", in_a_node("inner", create_agent(model, name="writer")))
    assert await steps(tags.watch(graph)) == [step]


@pytest.mark.parametrize("tags", [{}, {"by_agent": True}], indirect=True)
async def test_a_node_that_its_author_called_model_keeps_that_name_even_under_an_agent(tags, model, steps):
    async def ask(state):
        return {"messages": [await model.ainvoke("hi")]}

    lead = create_agent(model, [as_a_tool(tags.watch(in_a_node("model", ask)))], name="lead")
    assert await steps(lead, "consult") == ["lead", "model", "lead"]
