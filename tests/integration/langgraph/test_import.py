import sys
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from shunter.langgraph.draft import draft
from shunter.langgraph.flow import step_name
from shunter.langgraph.loading import load_graph
from shunter.runtime.errors import FatalError
from tests.support.factories import a_backend, compiled


def test_a_draft_finds_the_models_keeps_joins_and_says_what_it_could_not_know():
    model = ChatOpenAI(model="Qwen/Qwen2.5-7B", api_key="hunter2")
    chain = ChatPromptTemplate([("user", "{q}")]) | model

    class Writer:
        def __init__(self):
            self.llm = model.bind(stop=["x"])

        def write(self, state):
            return self.llm.invoke(state)

    builder = StateGraph(MessagesState)
    builder.add_node("plan", lambda state: chain.invoke(state))
    builder.add_node("look up", partial(lambda state, llm: llm.invoke(state), llm=model))
    builder.add_node("fetch", lambda state: state)
    builder.add_node("write", Writer().write)
    builder.add_edge(START, "plan").add_edge("plan", "look up").add_edge("plan", "fetch")
    builder.add_edge(["look up", "fetch"], "write")
    builder.add_conditional_edges("write", lambda state: "plan")
    drafted = draft(builder.compile(), "desk")
    assert {step["name"]: step.get("after") for step in drafted.manifest["spec"]["steps"]} == {
        "plan": None,
        step_name("look up"): ["plan"],
        "write": ["plan", step_name("look up")],
    }
    notes = " ".join(drafted.unknown)
    assert "No model was seen in fetch" in notes
    assert "after write, does not say where it may lead" in notes
    assert "hunter2" not in repr(drafted)
    assert compiled(drafted.manifest, a_backend("qwen2-5-7b")).release.bundle.name == "desk"


@pytest.mark.parametrize(
    ("code", "target", "message"),
    [
        ("", "app.py", "should be FILE:NAME"),
        ("", "gone.py:graph", "FileNotFoundError"),
        ("raise KeyError('OPENAI_API_KEY')", "app.py:graph", "raised KeyError: 'OPENAI_API_KEY'"),
        ("graph = 3", "app.py:graph", "not a StateGraph"),
        ("", "app.py:graph", 'has no "graph"'),
    ],
)
def test_a_target_that_is_no_graph_is_explained(tmp_path, monkeypatch, code, target, message):
    (tmp_path / "app.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(FatalError, match=message):
        load_graph(target)


@pytest.mark.parametrize("name", ["writer", "Billing: EU|US", None])
def test_an_agents_draft_has_the_step_that_its_calls_are_tagged_with(name):
    agent = create_agent(ChatOpenAI(model="large", api_key="none"), name=name)
    steps = draft(agent, "desk").manifest["spec"]["steps"]
    assert [step["name"] for step in steps] == [step_name(name or "model")]
