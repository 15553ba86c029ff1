"""Each example as it is written, with only its URLs changed."""

import json
import re
import runpy

import pytest
from aiohttp import web
from ruamel.yaml import YAML

from shunter.engine.workspace import Workspace
from tests.support.cli import EXAMPLES
from tests.support.factories import a_fleet, a_workflow, compiled, llm
from tests.support.mcp import serving_mcp
from tests.support.scripted import chat_reply


def example(name, written, actual):
    return YAML(typ="safe").load((EXAMPLES / name / "workflow.yaml").read_text().replace(written, actual))


def fleet(url=None, **urls):
    resources = list(YAML(typ="safe").load_all((EXAMPLES / "support" / "fleet.yaml").read_text()))
    for backend in resources[:2]:
        name = backend["metadata"]["name"]
        backend["spec"] |= {"url": url or urls[name], "model": name}
    return resources


@pytest.mark.parametrize(("topic", "lookups"), [("shipping", ["/orders/A%2F1"]), ("billing", [])])
async def test_support_looks_an_order_up_only_for_shipping(rig, topic, lookups):
    rig.apply(example("support", "http://orders", rig.tool_url), *fleet(**rig.urls))
    rig.secrets["orders", "token"] = "orders-token"
    rig.answers["Is this about shipping, billing or other? Help"] = json.dumps({"topic": topic})
    outputs = (await rig.run({"message": "Help", "order_id": "A/1"})).body["outputs"]
    assert (outputs["topic"], "Their order" in outputs["reply"]) == (topic, bool(lookups))
    assert [call.target for call in rig.tool.calls] == lookups


@pytest.mark.parametrize(
    ("output", "passed", "value", "suites", "asked"),
    [
        ("mergeable", True, True, [["unit"]], []),
        ("releasable", True, True, [["unit", "integration"]], [["risk"]]),
        ("releasable", False, False, [["unit", "integration"]], []),
        ("diagnosis", False, "1 failed", [["unit"]], [None]),
        ("notes", True, "Faster.", [], [["notes"]]),
    ],
)
async def test_the_release_gate_runs_and_asks_only_what_an_output_needs(
    rig, output, passed, value, suites, asked
):
    rig.apply(example("release", "http://ci", rig.tool_url), *fleet(**rig.urls))
    results = {suite: {"passed": passed, "log": "1 failed"} for run in suites for suite in run}
    rig.tool.script.append(web.json_response(results))
    rig.answers["Changes:\nfix"] = '{"notes": "Faster."}' if output == "notes" else '{"risk": "low"}'
    reply = await rig.run({"commit": "abc", "changes": "fix"}, "release", outputs=[output])
    assert reply.body["outputs"] == {output: value}
    assert [json.loads(call.body)["suites"] for call in rig.tool.calls] == suites
    formats = [request.get("response_format") for sim in rig.sims.values() for request in sim.requests]
    assert [form and list(form["json_schema"]["schema"]["properties"]) for form in formats] == asked


async def test_the_research_agent_reads_its_library_and_files_a_note_only_on_demand(rig):
    library = runpy.run_path(str(EXAMPLES / "research" / "library.py"))
    question, answer = {"question": "How are wagons slowed?"}, "By a brake in the track (Retarder)."
    async with serving_mcp(library["server"]) as front:
        rig.apply(example("research", "http://127.0.0.1:8300/mcp", front.url), *fleet(rig.tool_url))
        for outputs, notes in [(["sources", "answer"], []), (["note"], [(question["question"], answer)])]:
            rig.tool.script[:] = [
                chat_reply('{"queries": ["brake", "gravity"]}'),
                chat_reply(read={"title": "Brake"}),
                chat_reply(read={"title": "Retarder"}),
                chat_reply(answer),
                chat_reply('{"answered": true}'),
            ]
            reply = await rig.run(question, "research", outputs=outputs)
            expected = {"sources": [["Retarder"], ["Hump yard"]], "answer": answer, "note": 1}
            assert (reply.body["outputs"], library["notes"]) == ({o: expected[o] for o in outputs}, notes)
    heard = [m["content"] for m in json.loads(rig.tool.calls[3].body)["messages"] if m["role"] == "tool"]
    assert ("search first" in heard[0], heard[1]) == (True, library["ARTICLES"]["Retarder"])
    assert reply.steps("cacheHits")["hits"] == 2


PAGES = [EXAMPLES.parent / "docs" / name for name in ("agents.md", "avoiding-work.md")]
SNIPPETS = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]


@pytest.mark.parametrize("text", SNIPPETS, ids=lambda text: re.search(r"name: (\w+)", text)[1])
def test_a_snippet_in_the_manual_is_valid_once_the_steps_that_it_reads_are_added(text):
    # A snippet may show steps as a bare list, with other fields of the spec after them.
    spec = YAML(typ="safe").load("steps:\n" + text if text.startswith("-") else text)
    steps, shown = spec.pop("steps"), spec.pop("outputs", [])
    names = [step["name"] for step in steps]
    read = {*re.findall(r"steps\.(\w+)", text), *(way for step in steps for way in step.get("oneOf", ()))}
    outputs = {name: f"steps.{name}.output" for name in names} | {o["name"]: o["value"] for o in shown}
    workflow = a_workflow(*map(llm, sorted(read - set(names))), *steps, outputs=outputs, **spec)
    callee = a_workflow(llm("passed", "{{ inputs.commit }}"), name="test-suite")
    assert compiled(workflow, callee, *a_fleet()).release.bundle.main_plan.steps


def test_every_example_is_valid():
    files = [file for file in EXAMPLES.rglob("*.yaml") if "kind: AgentWorkflow" in file.read_text()]
    assert len(files) >= 5
    for file in files:
        has_fleet = "kind: ModelBackend" in file.read_text()
        fleet = next(
            fleet
            for fleet in (file.with_name("fleet.yaml"), EXAMPLES / "support" / "fleet.yaml")
            if fleet.exists()
        )
        workspace = Workspace.read([str(file), *([] if has_fleet else [str(fleet)])])
        assert workspace.compile(workspace.workflows())
