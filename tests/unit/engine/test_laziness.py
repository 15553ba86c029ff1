"""Sub-workflows, projection, alternatives, supplied values, the cache and dry runs."""

import json

import pytest

from shunter.engine import cache
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_fleet, a_workflow, compiled, llm, loaded_workflow, tool
from tests.support.scripted import Models, Tools, echo, execute, statuses

CHILD = a_workflow(
    llm("short", "short {{ inputs.text }}{{ inputs.end }}{{ inputs.tone | default('') }}"),
    llm("long", "long {{ inputs.extra }}"),
    name="child",
    outputs=["short", "long"],
    backends=["small"],
    inputs=[{"name": "text"}, {"name": "extra"}, {"name": "tone"}, {"name": "end", "default": " {{ x }}"}],
)


def parent(inputs=None, **step):
    passed = {"text": "plain", "extra": "{{ steps.costly.output }}"} if inputs is None else inputs
    outputs = {"short": "steps.sub.output.short", "both": "steps.sub.output", "costly": "steps.costly.output"}
    call = {"name": "sub", "workflow": {"name": "child", "inputs": passed}} | step
    return a_workflow(llm("costly", "C"), call, outputs=outputs, backends=["large"])


async def run(workflow, *more, **request):
    models = Models(large=[echo], small=[echo])
    return await execute(workflow, *a_fleet(), *more, models=models, tools=Tools(), **request), models


async def test_a_workflow_as_a_step_demands_only_what_is_behind_the_outputs_read():
    record, models = await run(parent(), CHILD, outputs=["short"])
    assert (record.outputs, models.calls) == ({"short": "short plain {{ x }}"}, ["small"])
    record, models = await run(parent(), CHILD, outputs=["both"])
    assert (record.outputs["both"]["long"], sorted(models.calls)) == ("long C", ["large", "small", "small"])


async def test_a_skipped_or_supplied_workflow_step_runs_nothing_of_the_other():
    record, models = await run(parent(when="false"), CHILD, outputs=["short", "both"])
    assert (record.outputs, models.calls) == ({"short": None, "both": None}, [])
    record, models = await run(parent(), CHILD, outputs=["short"], given={"sub": {"short": "mine"}})
    assert (record.outputs, models.calls) == ({"short": "mine"}, [])


async def test_workflows_nest():
    top = a_workflow(
        {"name": "mid", "workflow": {"name": "support"}},
        name="top",
        outputs={"o": "steps.mid.output.short"},
        backends=[],
    )
    record, models = await run(top, parent(), CHILD)
    assert (record.outputs, models.calls) == ({"o": "short plain {{ x }}"}, ["small"])


@pytest.mark.parametrize(
    ("workflow", "library", "cause"),
    [
        (parent(), [], "is not in the namespace"),
        (parent({"text": "x"}), [CHILD], 'needs the input "extra"'),
        (parent({"txet": "x"}), [CHILD], 'did you mean "text"'),
        (parent(), [a_workflow(llm("a"), name="child")], 'has no output "short"'),
        (
            parent(),
            [a_workflow({"name": "up", "workflow": {"name": "support"}}, name="child")],
            "support -> child -> support",
        ),
        (parent(), [a_workflow(llm("a", "{{ nope }}"), name="child")], "is at fault"),
    ],
)
def test_a_bad_call_of_a_workflow_is_refused_at_its_step(workflow, library, cause):
    with pytest.raises(SpecError, match=cause) as caught:
        compiled(workflow, *a_fleet(), workflow, *library)
    assert caught.value.problems[0].path == ("spec", "steps", 1, "workflow")


FIELDS = ["reasoning", "topic", "mood"]
SCHEMA = {"type": "object", "properties": {name: {"type": "string"} for name in FIELDS}, "required": FIELDS}
SHARED = {"topic": "steps.a.output.topic", "mood": "steps.a.output.mood"}


@pytest.mark.parametrize(
    ("using", "outputs", "asked"),
    [
        ({}, ["mood"], ["mood"]),
        ({"keepFields": ["reasoning"]}, ["mood"], ["reasoning", "mood"]),
        ({"compare": "output.topic"}, ["mood"], ["topic", "mood"]),
        ({"compare": "output"}, ["mood"], FIELDS),
        ({}, ["topic", "mood"], FIELDS),
    ],
)
async def test_a_shared_model_step_is_asked_only_for_the_fields_wanted(using, outputs, asked):
    def fill(request):
        return json.dumps(
            dict.fromkeys(request["response_format"]["json_schema"]["schema"]["properties"], "x")
        )

    workflow = a_workflow(llm("a", using=using, outputSchema=SCHEMA), outputs=SHARED)
    run = Executor(loaded_workflow(workflow), RunRequest(outputs=outputs), Ports(Models(large=[fill]), None))
    assert (await run.execute()).outputs == dict.fromkeys(outputs, "x")
    assert list(run.values["a"]) == asked


async def test_a_shared_tool_is_told_which_fields_are_wanted(rig):
    outputs = {"path": "steps.a.output.path", "other": "steps.a.output.other | default(0)"}
    rig.apply(
        a_workflow(tool("a", rig.tool_url + "/?only={{ (fields or []) | join(',') }}"), outputs=outputs)
    )
    assert (await rig.run(outputs=["path"])).steps("fields") == {"a": ["path"]}
    await rig.run()
    assert [(call.target, call.headers.get("Shunter-Fields")) for call in rig.tool.calls] == [
        ("/?only=path", "path"),
        ("/?only=", None),
    ]


def alternatives(**objective):
    steps = [
        llm("direct", "direct", using={"backend": "large"}),
        llm("analysis", "analysis", using={"backend": "large"}),
        llm("derived", "derived {{ steps.analysis.output }}", using={"backend": "small"}),
        {"name": "label", "oneOf": ["direct", "derived"]},
        llm("other", using={"backend": "small"}),
    ]
    return a_workflow(*steps, outputs=["label", "analysis", "other"], objective=objective)


@pytest.mark.parametrize(
    ("optimize", "request_", "label"),
    [
        ("Cost", {"outputs": ["label"]}, "direct"),
        ("Cost", {}, "derived analysis"),
        ("Cost", {"outputs": ["label", "other"]}, "direct"),
        ("Cost", {"outputs": ["label", "analysis"]}, "derived analysis"),
        ("Cost", {"outputs": ["label"], "given": {"analysis": "mine"}}, "derived mine"),
        ("Quality", {}, "direct"),
    ],
)
async def test_an_alternative_is_picked_by_what_this_request_demands(optimize, request_, label):
    record, _ = await run(alternatives(optimize=optimize), **request_)
    assert record.outputs["label"] == label
    assert sorted(statuses(record)[name] for name in ("direct", "derived")) == ["notDemanded", "succeeded"]


async def test_an_alternative_is_not_taken_on_no_evidence():
    workflow = a_workflow(
        llm("a"), llm("b", skill="new", using={"backend": "small"}), {"name": "c", "oneOf": ["a", "b"]}
    )
    assert statuses((await run(workflow))[0])["b"] == "notDemanded"


async def test_a_supplied_value_removes_the_demand_behind_it_and_frees_its_budget(rig):
    steps = (
        llm("a", "{{ inputs.x }}"),
        llm("b", "{{ steps.a.output }}", impact=1),
        llm("c", "<{{ steps.b.output }}>", impact=0.1),
    )
    rig.apply(a_workflow(*steps, objective={"maxCost": 0.012}))
    reply = await rig.run(given={"b": "mine"})
    assert (reply.body["outputs"], reply.steps("given")["b"]) == ({"c": "<mine>"}, True)
    assert (reply.steps()["a"], reply.steps("backend")["c"], rig.model_calls) == ("notDemanded", "large", 1)
    assert reply.body["avoided"] == {"steps": 2, "cost": pytest.approx(0.011)}
    assert 'shunter_avoided_steps_total{workflow="support"} 2' in await rig.metrics()
    assert 'no step "bb"; did you mean "b"' in (await rig.run(given={"bb": 1})).message


async def test_the_cache_serves_only_the_same_call_of_the_same_workflow_and_tenant(rig):
    for name in ("support", "other"):
        rig.apply(a_workflow(llm("a", "{{ inputs.q }}", cache={"ttl": "1h"}), name=name))
    first, second = await rig.run({"q": 1}), await rig.run({"q": 1})
    assert (first.body["outputs"], second.steps("cacheHits"), rig.model_calls) == (
        second.body["outputs"],
        {"a": 1},
        1,
    )
    await rig.run({"q": 2})
    await rig.run({"q": 1}, tenant="acme")
    await rig.run({"q": 1}, name="other")
    assert rig.model_calls == 4


async def test_a_rejected_answer_is_not_served_again():
    order = tool("order", "http://t/x", using={"body": "{{ steps.a.output }}"})
    loaded, models = (
        loaded_workflow(a_workflow(llm("a", cache={"ttl": "1h"}), order)),
        Models(large=["bad", "good"]),
    )
    for _ in range(2):
        record = await Executor(loaded, RunRequest(), Ports(models, Tools())).execute()
    assert (record.outputs, record.repairs) == ({"order": "good"}, [])


def test_the_cache_is_bounded_and_forgets_on_time():
    answers = cache.AnswerCache()
    for at in range(40):
        answers.put(answers.key(at), b'"%b"' % (b"x" * (cache.MAX_BYTES // 20)), expiry=10)
    assert [bool(answers.get(answers.key(at), now)) for at, now in ((0, 0), (39, 9), (39, 10))] == [
        False,
        True,
        False,
    ]


async def test_a_dry_run_says_what_will_might_and_will_not_run_and_calls_nothing(rig):
    steps = [
        llm("topic", "{{ inputs.message }}"),
        llm("facts"),
        llm("expert", "{{ steps.facts.output }}", when="steps.topic.output == 'hard'", probability=0.25),
        llm("vip", when="inputs.vip", probability=0.5),
        llm("known"),
        llm("reply", after=["expert", "vip", "known"]),
        llm("summary"),
    ]
    rig.apply(a_workflow(*steps, outputs=["reply", "summary"]))
    reply = await rig.run({"vip": False}, outputs=["reply"], given={"known": 1}, dryRun=True)
    assert reply.steps("forecast") == {
        "topic": "willRun",
        "facts": "mightRun",
        "expert": "mightRun",
        "vip": "skipped",
        "known": "given",
        "reply": "willRun",
        "summary": "notDemanded",
    }
    assert (reply.body["expectedCost"], reply.body["missingInputs"]) == (pytest.approx(0.025), ["message"])
    sure, unknown = await rig.run({"vip": True}, dryRun=True), await rig.run(dryRun=True)
    assert (sure.steps("forecast")["vip"], unknown.steps("forecast")["vip"]) == ("willRun", "mightRun")
    assert sure.body["expectedCost"] - unknown.body["expectedCost"] == pytest.approx(0.005)
    assert rig.model_calls == 0
