"""Steps that are more than one question are measured in the units that the planner counts."""

import asyncio
import json

import pytest

from shunter.models.completion import Completion, ToolUse
from shunter.quality.evaluation.example import Example
from shunter.quality.profiling.journal import Journal
from tests.support.factories import a_workflow, compiled, llm, tool
from tests.support.profiling import FLEET, asked, echo, numbered, profile
from tests.support.scripted import Models, Tools

EACH = a_workflow(llm("a", "{{ item }}", forEach={"items": "inputs.all", "expectedItems": 2}))


def pairs(label):
    return [Example(n, {"all": [n, n + 1]}, label([n, n + 1])) for n in range(0, 20, 2)]


async def of_each(examples):
    return await profile(EACH, examples, Models(large=echo(), small=echo(lambda n: n % 4 == 1)), verifiers=())


@pytest.mark.parametrize(
    "label", [lambda all: {"a": all}, lambda all: {"a": json.dumps(all)}, lambda all: {}]
)
async def test_each_item_is_a_sample_and_the_plan_multiplies_them(label):
    result = await of_each(pairs(label))
    row = result.row("small")
    assert (row["accuracy"], row["samples"], row["outputTokens"]) == (0.75, 20, 100)
    assert ("reference" in row) is (not label([]))
    assert compiled(EACH, *FLEET, *result.profiles).release.bundle.main_plan.cost == pytest.approx(0.02)


async def test_a_label_that_does_not_say_which_item_is_wrong_is_noted():
    result = await of_each(pairs(lambda all: {"a": "both"}))
    assert result.row("small")["reference"] == "large"
    assert 'The labels of step "a" are not used in 10 examples' in result.notes


async def test_a_long_list_gives_only_a_few_samples():
    result = await of_each([Example(1, {"all": list(range(40))})])
    assert result.row("small")["samples"] == 5


async def test_a_wrong_item_gives_way_to_its_label():
    result = await profile(
        EACH, pairs(lambda all: {"a": all})[:1], Models(large=["7"], small=["7"]), verifiers=()
    )
    assert result.row("large")["accuracy"] == 0
    assert result.found.traces[0].value("a") == ["0", "1"]


async def test_a_repeat_is_graded_on_its_last_answer_and_priced_by_the_turn():
    def drafting(wrong):
        def say(request):
            number, turn = map(int, asked(request).split())
            return "draft" if turn == 0 or wrong(number) else str(number)

        return [say]

    step = llm("a", "{{ inputs.n }} {{ index }}", repeat={"until": "output != 'draft'", "maxIterations": 3})
    models = Models(large=drafting(lambda n: False), small=drafting(lambda n: n % 4 == 0))
    result = await profile(a_workflow(step), numbered(8), models, verifiers=())
    assert [result.row(name)["accuracy"] for name in ("large", "small")] == [1, 0.75]
    assert result.row("small")["outputTokens"] == 100
    assert "until is still false" in result.notes


def agent(use):
    """Makes the call that `use` gives for the number, and repeats the reply."""

    def say(request):
        if request["messages"][1:]:
            return request["messages"][-1]["content"]
        name, number = use(int(asked(request)))
        return Completion("", 900, 100, tool_uses=[ToolUse("1", name, json.dumps({"n": number}))])

    return [say]


async def of_agents(examples, large, small):
    posting = {"method": "POST", "body": "{{ arguments.n }}"}
    taking = {"type": "object", "properties": {"n": {"type": "integer"}}}
    offered = [
        tool("find", "http://shop/find", using=posting | {"readOnly": True}, parameters=taking),
        tool("pay", "http://shop/pay", using=posting, parameters=taking),
    ]
    workflow = a_workflow(llm("a", "{{ inputs.n }}", using={"tools": ["find", "pay"]}), tools=offered)
    result = await profile(
        workflow, examples, Models(large=agent(large), small=agent(small)), tools=(tools := Tools())
    )
    assert "pay" not in dict(tools.calls)
    return result


async def test_a_step_with_tools_is_graded_on_its_answer_and_priced_over_all_its_calls():
    result = await of_agents(numbered(8), lambda n: ("find", n), lambda n: ("find", n if n % 4 else -1))
    assert [result.row(name)["accuracy"] for name in ("large", "small")] == [1, 0.75]
    assert result.row("small")["outputTokens"] == 200


async def test_a_backend_that_would_act_where_the_default_answers_is_wrong():
    result = await of_agents(numbered(8), lambda n: ("find", n), lambda n: ("find" if n % 4 else "pay", n))
    assert result.row("small")["accuracy"] == 0.75
    assert "2 answers for write ended at a tool that may have a side effect" in result.notes


async def test_with_no_labels_calls_that_would_act_are_compared_and_not_sent():
    result = await of_agents(numbered(8, None), lambda n: ("pay", n), lambda n: ("pay", n if n % 4 else -1))
    assert [result.row(name)["accuracy"] for name in ("large", "small")] == [1, 0.75]


class Job(Tools):
    """It is done when it is asked for the third time."""

    async def call(self, call):
        await super().call(call)
        return {"done": len(self.calls) == 3}


def around(step, repeat):
    loop = {"name": step["name"], "workflow": {"name": "inner"}, "repeat": repeat}
    return loop, a_workflow(step, name="inner")


@pytest.mark.parametrize("in_a_workflow", [False, True])
async def test_a_poll_is_sent_at_each_turn_and_waits_only_when_it_is_sent(in_a_workflow, monkeypatch):
    step, repeat = tool("job", "http://t/job"), {"until": "output.done", "delay": "24h"}
    inner = []
    if in_a_workflow:
        step, *inner = around(step, repeat | {"until": "output.job.done"})
    workflow = a_workflow({"repeat": repeat} | step, llm("a", "{{ inputs.n }}", after=["job"]))
    waits, sleep, journal, job = [], asyncio.sleep, Journal(), Job()
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    for _ in ("measured", "resumed"):
        models = Models(large=echo(), small=echo())
        options = {"tools": job, "journal": journal, "verifiers": ()}
        result = await profile(workflow, numbered(1), models, *FLEET, *inner, **options)
        assert result.row("small")["samples"] == 1
        assert len(job.calls) == 3
        assert [wait for wait in waits if wait] == [5, 5]


async def test_a_repeat_around_a_workflow_gets_another_answer_to_the_same_question():
    loop, inner = around(llm("draft", "again"), {"until": "output.draft == 'good'"})
    models = Models(large=["poor", "good"], small=["poor"])
    result = await profile(a_workflow(loop), [Example(1, {})], models, *FLEET, inner, verifiers=())
    assert result.found.traces[0].outputs == {"draft": {"draft": "good"}}
