"""The profiler runs an example as the engine does, but for its two hooks."""

import asyncio
import json

import pytest

from shunter.engine.ports import ToolDescription
from shunter.models.completion import Completion, ToolUse
from shunter.quality.profiling.calls import BackendFailed
from shunter.quality.profiling.journal import Journal
from shunter.spec.errors import Code, RunError
from tests.support.factories import a_workflow, llm, tool
from tests.support.profiling import FLEET, asked, numbered, profile
from tests.support.scripted import Models, Tools, execute

EACH = {"forEach": {"items": "[inputs.n]"}}
LOOPS = pytest.mark.parametrize("loop", [EACH, {"repeat": {"until": "output == 7", "maxIterations": 2}}])
LOOK_UP = {"url": "http://shop/mcp", "tool": "find", "readOnly": True}
PARROT = [asked]
PINNED = {"backend": "small"}  # with no labels, such a step is run and not measured


class McpTools(Tools):
    async def use(self, call):
        self.calls.append((call.tool, dict(call.arguments)))
        return f"found {call.arguments['n']}"

    async def describe(self, call):
        self.calls.append((call.tool, "described"))
        return ToolDescription("Finds it.", {"type": "object"})


async def traces(workflow, models, count=1, **options):
    result = await profile(workflow, numbered(count, None), models, verifiers=(), **options)
    return sorted(result.found.traces, key=lambda trace: trace.example.line)


@LOOPS
async def test_a_loop_that_answers_badly_and_then_well_succeeds_as_it_does_in_a_run(loop):
    workflow = a_workflow(
        llm("a", outputSchema={"type": "integer"}, retry={"backoff": "1ms"}, using=PINNED, **loop)
    )
    profiled, ran = Models(small=["bad", "7"]), Models(small=["bad", "7"])
    (trace,) = await traces(workflow, profiled)
    record = await execute(workflow, *FLEET, models=ran, inputs={"n": 0})
    assert trace.outputs == record.outputs == {"a": [7] if loop is EACH else 7}
    assert profiled.requests == ran.requests


async def test_items_that_put_the_same_question_share_one_call():
    workflow = a_workflow(llm("a", "{{ item }}", forEach={"items": "['x', 'x']"}, using=PINNED))
    (trace,) = await traces(workflow, models := Models(small=PARROT))
    assert (trace.outputs, models.calls) == ({"a": ["x", "x"]}, ["small"])


@LOOPS
async def test_an_outage_in_a_loop_stops_the_job(loop):
    with pytest.raises(BackendFailed):
        await traces(a_workflow(llm("a", **loop)), Models(large=[RunError(Code.BACKEND_FAILED, "down")]))


async def test_a_server_that_never_answers_a_loop_stops_the_job_and_fails_no_step():
    class Silent:
        async def complete(self, call):
            await asyncio.Event().wait()

    step = llm("a", timeout="10ms", retry={"attempts": 1}, **EACH)
    with pytest.raises(BackendFailed):
        await traces(a_workflow(step, backends=["large"]), Silent())


async def test_a_failed_step_leaves_unknown_only_what_reads_it_and_is_not_repaired():
    rejecting = tool(
        "t", "http://shop/t", using={"method": "POST", "readOnly": True, "body": "{{ steps.a.output }}"}
    )
    steps = llm("a", "bad"), rejecting, llm("b", "{{ steps.t.output }}"), llm("c", "fine", after=["t"])
    (trace,) = await traces(a_workflow(*steps, outputs=["b", "c"]), Models(large=PARROT, small=PARROT))
    assert (trace.failed, trace.unknown) == ({"t": "no such value"}, {"t", "b"})
    assert (trace.outputs, trace.asked) == ({"c": "fine"}, ["a", "c"])


@pytest.mark.parametrize(
    ("template", "outputs", "withheld", "failed"),
    [
        (llm("t", "{{ arguments.word }}"), {"a": "hi"}, set(), set()),
        (tool("t", "http://shop/pay", using={"method": "POST"}), {}, {"a"}, set()),
        (llm("t", "{{ arguments.word }}", outputSchema={"type": "integer"}), {}, set(), {"a"}),
    ],
)
async def test_what_befalls_an_added_step_is_put_down_to_the_step_that_added_it(
    template, outputs, withheld, failed
):
    plan = {"steps": [{"name": "x", "template": "t", "arguments": {"word": "hi"}}], "result": "x"}
    workflow = a_workflow(llm("a", grow={"templates": ["t"]}), templates=[template])
    (trace,) = await traces(workflow, Models(large=[json.dumps(plan), "hi"]), tools=(tools := Tools()))
    assert (trace.outputs, trace.withheld, set(trace.failed), tools.calls) == (outputs, withheld, failed, [])


async def test_a_read_only_mcp_tool_is_called_and_a_resumed_job_does_not_call_it_again():
    find = {"name": "find", "mcp": LOOK_UP | {"arguments": {"n": "{{ inputs.n }}"}}}
    workflow, journal, tools = a_workflow(find, llm("b", "{{ steps.find.output }}")), Journal(), McpTools()
    for _ in range(2):
        found = await traces(workflow, Models(large=PARROT, small=PARROT), 2, tools=tools, journal=journal)
        assert [trace.outputs["b"] for trace in found] == ["found 0", "found 1"]
    assert sorted(arguments["n"] for _, arguments in tools.calls) == [0, 1]


async def test_a_model_may_use_a_read_only_mcp_tool():
    use = Completion("", 1, 1, tool_uses=[ToolUse("1", "find", '{"n": 3}')])
    workflow = a_workflow(
        llm("a", using={"tools": ["find"]} | PINNED), tools=[{"name": "find", "mcp": LOOK_UP}]
    )
    models = Models(small=[use, lambda request: request["messages"][-1]["content"]])
    found = await traces(workflow, models, 2, tools=(tools := McpTools()))
    assert [trace.outputs["a"] for trace in found] == ["found 3"] * 2
    assert tools.calls == [("find", "described"), ("find", {"n": 3})]
