import pytest

from shunter.models.completion import Completion, ToolUse
from shunter.quality.evaluation.example import Example
from tests.support.factories import a_workflow, compiled, llm, tool
from tests.support.profiling import FLEET, asked, echo, numbered, profile
from tests.support.scripted import Models, Tools

PARROT = [lambda request: asked(request).partition(" ignoring")[0]]
FIRST = llm("a", "{{ inputs.n }}", "first")


async def measured(workflow, examples, tools=None):
    return await profile(workflow, examples, Models(large=PARROT, small=PARROT), tools=tools, verifiers=())


async def test_impact_is_how_often_a_fault_changes_an_output_and_the_planner_uses_it():
    workflow = a_workflow(
        FIRST,
        llm("aside", "aside {{ inputs.n }}"),
        llm("rare", "rare {{ inputs.n }}", when="inputs.n % 4 == 0"),
        llm(
            "b",
            "{{ steps.a.output if inputs.n % 2 }} {{ steps.rare.output }} ignoring {{ steps.aside.output }}",
        ),
    )
    result = await measured(workflow, numbered(80))
    assert result.steps("impact") == {"a": 0.5, "aside": 0, "rare": 1, "b": 1}
    assert result.steps("probability") == {"rare": 0.25}
    places = {place.name: place for place in compiled(workflow, *FLEET, *result.profiles).cases[0].places}
    assert (places["a"].impact, places["rare"].chance) == (0.5, 0.25)


def acting(**how):
    act = {"name": "act"} | (how if "mcp" in how else tool("act", "http://shop/act", using=how))
    if "mcp" not in how and how["method"] != "GET":
        act["http"]["body"] = "{{ steps.a.output }}"
    return a_workflow(FIRST, act | {"after": ["a"]}, llm("b", "{{ inputs.n }} {{ steps.act.output }}"))


@pytest.mark.parametrize(
    "how",
    [
        {"method": "POST"},
        {"method": "POST", "idempotent": True},
        {"method": "PUT", "idempotent": True},
        {"method": "DELETE", "idempotent": True},
        {"method": "GET", "idempotent": False},
        {"mcp": {"url": "http://shop/mcp", "tool": "act", "idempotent": True}},
    ],
)
async def test_a_tool_that_may_act_is_never_called(how):
    result = await measured(acting(**how), numbered(5), tools := Tools())
    assert tools.calls == []
    assert (result.row("large", skill="first")["samples"], result.row("large", skill="write")) == (5, None)
    assert "Supply its output as given.act" in result.notes


async def test_examples_supply_its_output_and_a_fault_in_its_arguments_counts():
    result = await measured(acting(method="POST"), numbered(5, given={"act": "done"}), tools := Tools())
    assert (tools.calls, result.row("small", skill="write")["samples"]) == ([], 5)
    assert result.steps("impact")["a"] == 1


async def test_a_tool_that_only_reads_is_called_once_for_each_request():
    result = await measured(acting(method="GET"), numbered(5), tools := Tools())
    assert (tools.calls, result.steps("impact")["a"]) == ([("act", None)], 0)


async def test_a_post_that_is_read_only_is_called():
    await measured(acting(method="POST", readOnly=True), numbered(5), tools := Tools())
    assert sorted(tools.calls) == [("act", str(n)) for n in range(5)]


async def test_a_fault_that_cannot_be_followed_to_the_outputs_is_not_called_harmless():
    act = tool("act", "http://shop/act", using={"method": "POST"})
    workflow = a_workflow(FIRST, act, llm("b", "{{ steps.a.output }} {{ steps.act.output }}"))
    assert (await measured(workflow, numbered(5))).steps("impact") == {}


@pytest.mark.parametrize(("method", "called"), [("POST", True), ("PUT", False)])
async def test_a_check_is_run_unless_its_method_is_one_that_acts(method, called):
    check = {"http": {"url": "http://tests/run", "method": method, "body": "{{ output }}"}}
    workflow = a_workflow(llm("a", "{{ inputs.n }}", using={"check": check}))
    models, tools = Models(large=echo(), small=echo(lambda n: n % 4 == 0, "bad")), Tools()
    row = (await profile(workflow, numbered(20), models, tools=tools, verifiers=["check"])).row(
        "small", "check"
    )
    assert bool(tools.calls) is called
    assert (row and (row["accuracy"], row["escalationRate"])) == ((1, 0.25) if called else None)


async def test_a_loops_tools_are_guarded_too():
    each = {"forEach": {"items": "[steps.a.output, 'x']"}}
    loop = llm("loop", "{{ item }}", "looped", **each)
    posts = tool("posts", "http://shop/act", using={"method": "POST"}, **each)
    workflow = a_workflow(FIRST, loop, posts, llm("b", "{{ steps.loop.output }}"), outputs=["b", "posts"])
    examples = [Example(n, {"n": n}, {"b": [n, "x"]}) for n in range(3)]
    result = await measured(workflow, examples, tools := Tools())
    assert (result.row("small", skill="write")["accuracy"], tools.calls) == (1, [])


async def test_a_models_own_tools_are_guarded_too():
    class Eager:
        async def complete(self, call):
            return Completion(
                "", 1, 1, tool_uses=[ToolUse("1", "pay", "{}")] if "tools" in call.request.body else ()
            )

    agent = llm("agent", "{{ steps.a.output }}", using={"tools": ["pay"]})
    workflow = a_workflow(FIRST, agent, tools=[tool("pay", "http://shop/pay", using={"method": "POST"})])
    result = await profile(workflow, numbered(3), Eager(), tools=(tools := Tools()), verifiers=())
    assert (tools.calls, "given.agent" in result.notes) == ([], True)


async def test_every_way_of_a_choice_is_measured_and_none_is_called_harmless_for_being_unused():
    other = llm("other", "or {{ inputs.n }}", "second")
    result = await measured(a_workflow(FIRST, other, {"name": "b", "oneOf": ["a", "other"]}), numbered(4))
    assert (result.row("small", skill="second")["samples"], result.steps("impact")) == (4, {"a": 1})
