"""The cache, where it meets repairs, checks, failing backends and the floor on quality."""

import asyncio

import pytest

from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.spec.errors import Code, RunError
from tests.support.factories import a_fleet, a_workflow, llm, loaded_workflow, tool
from tests.support.scripted import Models, Tools

HOUR = {"ttl": "1h"}
ONCE = {"attempts": 1}
BROKEN = RunError(Code.BACKEND_FAILED, "it broke", transient=True)


def runner(workflow, models, tools=None):
    loaded = loaded_workflow(workflow, *a_fleet())
    return lambda **request: Executor(
        loaded, RunRequest(**request), Ports(models, tools or Tools())
    ).execute()


def ordering(**order):
    sent = tool("order", "http://t/x", using={"body": "{{ steps.a.output }}"}, **order)
    return a_workflow(llm("a", cache=HOUR), sent, outputs=["a", "order"], objective={"optimize": "Cost"})


async def test_an_answer_from_the_cache_is_repaired_like_any_other():
    run = runner(ordering(), Models(small=["bad"], large=["good"]))
    await run(outputs=["a"])
    record = await run()
    assert (record.outputs["order"], record.steps["a"].cache_hits) == ("good", 1)
    assert record.repairs == [{"rejectedBy": "order", "redone": {"a": one}} for one in ("small", "large")]


async def test_a_rejected_answer_is_forgotten_even_if_it_is_not_repaired():
    run = runner(ordering(retry={"repairs": 0}), Models(small=["bad", "good"]))
    assert [(await run()).status for _ in range(2)] == ["failed", "succeeded"]


async def test_an_item_that_fell_to_another_backend_is_not_kept_whatever_the_others_do():
    class Staggered(Models):
        """The third item goes to `large` while the first is still on `small`."""

        async def complete(self, call):
            item = call.request.body["messages"][0]["content"]
            if (item, call.endpoint.model, "small" in self.calls) == ("1", "large", False):
                raise BROKEN
            for _ in range({"1": 20, "2": 10, "3": 0}[item]):
                await asyncio.sleep(0)
            return await super().complete(call)

    step = llm("a", "{{ item }}", cache=HOUR, retry=ONCE, forEach={"items": "[1, 2, 3]", "concurrency": 2})
    run = runner(a_workflow(step), Staggered(large=["fine"], small=["poor"]))
    assert (await run()).outputs == {"a": ["poor", "fine", "fine"]}
    assert (await run()).outputs == {"a": ["fine"] * 3}


@pytest.mark.parametrize(
    "step",
    [
        llm("a", using={"verifiers": ["check"], "check": {"expression": "output != inputs.taken"}}),
        tool("a", "http://t/x", using={"body": "seat", "rejectedWhen": "response == inputs.taken"}),
    ],
)
async def test_an_answer_that_passed_one_request_s_test_is_not_served_to_another_s(step):
    run = runner(a_workflow(step | {"cache": HOUR}), Models(large=["seat"], small=["seat"]))
    records = [await run(inputs={"taken": taken}) for taken in ("other", "other", "seat")]
    assert [record.steps["a"].cache_hits for record in records] == [0, 1, 0]


async def test_an_answer_from_the_cache_still_counts_against_min_quality():
    """0.70 for `b` on `small` clears the floor only if `a` is taken to be always right."""
    steps = llm("a", cache=HOUR, impact=1), llm("b", "{{ steps.a.output }}", impact=1, retry=ONCE)
    models = Models(large=["one", "two", BROKEN], small=["poor"])
    run = runner(a_workflow(*steps, objective={"minQuality": 0.68}), models)
    await run()
    record = await run()
    assert (record.steps["a"].cache_hits, record.status, "small" in models.calls) == (1, "failed", False)
