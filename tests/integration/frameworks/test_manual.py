"""Runs the examples of docs/frameworks.md as they are printed."""

import re

import pytest
from ruamel.yaml import YAML

from shunter.simulation.mock.answers import Call
from tests.support.manual import ROOT

PAGE = (ROOT / "docs" / "frameworks.md").read_text()
BEGINNING = re.findall(r"```python\n(.*?)```", PAGE, re.S)[0]
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n\n```python\n(.*?)```", PAGE, re.S | re.M))
[WORKFLOW] = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)


def model(chat):
    """Calls the tool, and then says what it gave."""
    last = chat["messages"][-1]
    return last["content"] if last["role"] == "tool" else Call("find_order", {"order": 7})


@pytest.mark.parametrize("framework", ["OpenAI Agents SDK", "pydantic-ai", "LangChain", "Anthropic SDK"])
async def test_an_example_is_recorded_and_then_planned(rig, application, capsys, framework):
    rig.large.responder = rig.small.responder = model
    await application(exec, BEGINNING + EXAMPLES[framework], {})
    rig.apply(YAML(typ="safe").load(WORKFLOW), *rig.fleet()[:2])
    await application(exec, BEGINNING + EXAMPLES[framework], {})

    assert capsys.readouterr().out == "Order 7 is in Leeds.\n" * 2
    assert (rig.large.received, rig.small.received) == (2, 2)
    runs = (await rig.request("GET", "/v1/runs")).body["runs"]
    assert [run["workflow"] for run in runs] == ["desk", "(untagged)"]
