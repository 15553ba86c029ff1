"""Every path through recovery, with the tool's calls counted."""

import asyncio

import pytest
from aiohttp import web

from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, llm, tool
from tests.support.scripted import Models, Tools, execute

CHEAP = {"optimize": "Cost"}
LADDER = [
    *a_fleet(),
    a_backend("middle", 3),
    a_profile("middle", a_row("write", 0.8), seconds=2),
    a_profile(
        "large", a_row("write", 0.99, verifier="vote", inputTokens=2700, outputTokens=300), name="more"
    ),
]


def send(name, body, url="strict", **step):
    return tool(
        name, f"http://t/{url}", using={"method": "POST", "body": body} | step.pop("using", {}), **step
    )


def ordering(*more, objective=CHEAP, outputs=None, **order):
    steps = [
        llm("write"),
        {"name": "args", "value": {"id": "{{ steps.write.output }}"}},
        *more,
        send("order", "{{ steps.args.output }}", **order),
    ]
    return a_workflow(*steps, objective=objective, outputs=outputs, backends=["large", "middle", "small"])


async def run(workflow, small=("bad",), middle=("good",), large=("good",), **request):
    models, tools = Models(small=small, middle=middle, large=large), Tools()
    return await execute(workflow, *LADDER, models=models, tools=tools, **request), models, tools


async def test_the_writer_runs_again_on_the_next_stronger_model_with_the_complaint():
    record, models, tools = await run(ordering())
    assert (record.outputs, len(tools.calls)) == ({"order": {"id": "good"}}, 2)
    assert record.repairs == [{"rejectedBy": "order", "redone": {"write": "middle"}}]
    _, said, complaint = models.requests[1]["messages"]
    assert (said["content"], "no such value" in complaint["content"]) == ("bad", True)


async def test_the_last_try_is_the_cheapest_that_does_as_well_as_a_climb():
    record, models, _ = await run(ordering(), middle=["bad"])
    assert (record.status, models.calls) == ("succeeded", ["small", "middle", "large"])


async def test_for_quality_a_repair_takes_the_best_verifier():
    steps = llm("write"), send("order", "{{ steps.write.output }}")
    models = Models(large=["bad"] * 3 + ["good"])
    record = await execute(a_workflow(*steps), *LADDER, models=models, tools=Tools())
    assert record.repairs == [{"rejectedBy": "order", "redone": {"write": "large+vote"}}]


async def asked_by(again=None, samples=50, model=None, **using):
    """The backends of a run that is never mended. `again` is the small one's measured chance on a retry."""
    after = [{"backend": "small", "accuracy": again, "samples": samples, "model": model}]
    fleet = [
        *(a_backend("large", 10), a_profile("large", a_row("write", 0.8)), a_backend("small", 1)),
        a_profile("small", a_row("write", 0.6, afterFailure=[] if again is None else after)),
    ]
    steps = llm("write", using=using), send("order", "{{ steps.write.output }}")
    models = Models(small=["bad"], large=["bad"])
    await execute(a_workflow(*steps, objective=CHEAP), *fleet, models=models, tools=Tools())
    return models.calls[1:]


@pytest.mark.parametrize(
    ("known", "repairs"),
    [
        ({}, ["small", "large"]),
        ({"again": 0.55}, ["small", "small"]),
        ({"again": 0}, ["large", "large"]),
        ({"temperature": 0}, ["large", "large"]),
        ({"temperature": 0, "again": 0.55}, ["small", "small"]),
        ({"again": 0.55, "samples": 19}, ["small", "large"]),
        ({"again": 0.55, "model": "an older one"}, ["small", "large"]),
    ],
)
async def test_the_same_model_is_asked_again_as_far_as_that_is_known_to_help(known, repairs):
    assert await asked_by(**known) == repairs


@pytest.mark.parametrize("repairs", [0, 1, 2, 5])
async def test_repairs_are_bounded(repairs):
    record, _, tools = await run(ordering(retry={"repairs": repairs}), middle=["bad"], large=["bad"])
    assert (record.error.code, len(tools.calls), record.acted) == ("tool_rejected", 1 + repairs, False)


async def test_a_declared_condition_is_a_rejection_too():
    record, _, tools = await run(ordering(url="lenient", using={"rejectedWhen": "response.id == 'bad'"}))
    assert (record.outputs, len(tools.calls)) == ({"order": {"id": "good"}}, 2)


async def test_arguments_that_no_model_wrote_are_not_repaired():
    workflow = a_workflow(llm("aside"), send("order", "{{ inputs.id }}", after=["aside"]), objective=CHEAP)
    record, models, tools = await run(workflow, inputs={"id": "bad"})
    assert (record.error.code, len(tools.calls), len(models.calls)) == ("tool_rejected", 1, 1)


@pytest.mark.parametrize(
    ("limit", "backends"),
    [
        ({"maxCost": 0.0015}, ["small"]),
        ({"maxCost": 0.0025}, ["small", "small"]),
        ({"maxCost": 0.02}, ["small", "middle", "large"]),
        ({"deadline": "1.9s"}, ["small", "small", "small"]),
    ],
)
async def test_a_repair_keeps_within_the_time_and_money_left(limit, backends):
    _, models, tools = await run(ordering(objective=CHEAP | limit), middle=["bad"], large=["bad"])
    assert (models.calls, len(tools.calls)) == (backends, len(backends))


async def test_the_rest_is_planned_again_with_what_the_repair_leaves():
    steps = llm("write", impact=0.1), send("order", "{{ steps.write.output }}"), llm("reply", after=["order"])
    workflow = a_workflow(*steps, objective={"maxCost": 0.012}, backends=["large", "middle", "small"])
    assert (await run(workflow, small=["good"]))[1].calls == ["small", "large"]
    assert (await run(workflow))[1].calls == ["small", "large", "small"]


async def test_what_used_the_bad_value_is_redone_and_nothing_else():
    reader = send("note", "{{ steps.write.output }}", "lenient", using={"idempotent": True})
    bystander = send("log", "x", "lenient", after=["write"])
    record, _, tools = await run(
        ordering(reader, bystander, after=["note", "log"], outputs=["order", "note"])
    )
    assert record.outputs["note"] == "good"
    assert sorted(str(body) for name, body in tools.calls if name == "lenient") == ["bad", "good", "x"]


async def test_a_side_effect_that_used_the_bad_value_is_never_repeated():
    record, models, tools = await run(
        ordering(send("pay", "{{ steps.write.output }}", "lenient"), after=["pay"])
    )
    assert (record.error.code, record.acted, models.calls) == ("tool_rejected", True, ["small"])
    assert [name for name, _ in tools.calls] == ["lenient", "strict"]


async def test_a_branch_that_the_repair_closes_is_cancelled():
    slow = tool("slow", "http://t/never")
    branch = {"name": "branch", "when": "steps.write.output == 'bad'", "value": "steps.slow.output"}
    record, _, tools = await run(ordering(slow, branch, outputs=["order", "branch"]))
    assert record.outputs == {"order": {"id": "good"}, "branch": None}
    assert [name for name, _ in tools.calls].count("never") == 1


async def test_two_tools_that_reject_one_answer_cause_one_repair():
    record, models, tools = await run(
        ordering(send("twin", "{{ steps.write.output }}"), outputs=["order", "twin"])
    )
    assert (record.status, models.calls, len(tools.calls)) == ("succeeded", ["small", "middle"], 4)


@pytest.mark.parametrize(
    ("second", "status", "calls", "retry"),
    [(200, 200, 2, None), (422, 422, 3, None), ("drop", 502, 2, "false")],
)
async def test_over_http_a_repaired_call_whose_fate_is_unknown_is_not_sent_again(
    rig, second, status, calls, retry
):
    later = [second if second == "drop" else web.Response(status=second) for _ in range(3)]
    rig.tool.script += [web.Response(status=400, text="id is required"), *later]
    order = tool("order", rig.tool_url, using={"method": "POST", "body": "{{ steps.write.output }}"})
    rig.apply(a_workflow(llm("write"), order, objective=CHEAP))
    reply = await rig.run()
    assert (reply.status, len(rig.tool.calls), reply.headers.get("x-should-retry")) == (status, calls, retry)
    assert "id is required" in rig.small.requests[1]["messages"][-1]["content"]


def fanned_out(items):
    write = llm("write", "{{ item }}", forEach={"items": items})
    order = send("order", "{{ steps.write.output or 'bad' }}")
    return a_workflow(write, order, objective=CHEAP, backends=["large", "middle", "small"])


async def test_each_item_of_a_loop_is_reminded_of_its_own_answer():
    record, models, tools = await run(fanned_out("[1, 2]"), small=["bad one", "bad two"])
    assert (record.outputs, len(tools.calls)) == ({"order": ["good", "good"]}, 2)
    asked = [[message["content"] for message in request["messages"][:2]] for request in models.requests[2:]]
    assert asked == [["1", "bad one"], ["2", "bad two"]]


async def test_a_loop_over_nothing_wrote_nothing_to_repair():
    record, models, tools = await run(fanned_out("[]"))
    assert (record.error.code, models.calls, len(tools.calls)) == ("tool_rejected", [], 1)


async def test_a_side_effect_that_a_repair_no_longer_demands_is_still_reported():
    class Slow(Tools):
        async def call(self, call):
            for _ in range(100 * call.url.endswith("lenient")):
                await asyncio.sleep(0)
            return await super().call(call)

    branch = {"name": "branch", "when": "steps.write.output == 'bad'", "value": "steps.notify.output"}
    workflow = ordering(send("notify", "hello", "lenient"), branch, outputs=["branch", "order"])
    tools = Slow()
    record = await execute(workflow, *LADDER, models=Models(small=["bad"], middle=["good"]), tools=tools)
    assert (record.status, record.outputs["branch"]) == ("succeeded", None)
    assert (record.steps["notify"].status, tools.calls.count(("lenient", "hello"))) == ("succeeded", 1)
