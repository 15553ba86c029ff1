"""What a router records of its runs, read back through it from a real collector."""

import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.engine.loaded import LoadedWorkflow
from shunter.router.recording.content import scrubber
from shunter.spec.formats.bundle import read_release
from shunter.spec.formats.trajectory import Trajectory
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.workflow import Capture
from tests.support.factories import a_workflow, compiled, graph_of, llm, tool


async def recorded(rig, inputs=None, **body):
    run = (await rig.run(inputs, **body)).body["id"]
    return Trajectory.model_validate((await rig.request("GET", f"/v1/runs/{run}")).body)


def checked(check, *steps, **spec):
    workflow = a_workflow(*steps, **spec)
    workflow["spec"]["outputs"][0]["check"] = check
    return workflow


async def test_a_run_can_be_read_at_once_with_its_graph_content_and_bundle(rig):
    rig.apply(
        a_workflow(
            llm("topic", "{{ inputs.message }}", "classify", agent="triage", impact=0.9),
            tool("order", rig.tool_url, using={"method": "POST", "body": {"t": "{{ steps.topic.output }}"}}),
            llm("refund", when="steps.topic.output == 'billing'"),
            llm("unasked"),
            {"name": "reply", "value": ["{{ steps.order.output.path }}", "{{ steps.refund.output }}"]},
            outputs=["reply", "unasked"],
        )
    )
    run = await recorded(rig, {"message": "hi"}, outputs=["reply"], language="ja")
    topic, order, refund, unasked, reply = run.steps
    assert (run.demanded, run.language, run.failure) == (["reply"], "ja", None)
    assert (run.content.inputs, run.content.outputs) == ({"message": "hi"}, {"reply": ["/", None]})
    assert (topic.agent, topic.skill, topic.impact, topic.cost) == ("triage", "classify", 0.9, run.cost)
    assert (topic.content.prompt, topic.content.output) == ([{"role": "user", "content": "hi"}], "hi")
    assert (order.kind, order.side_effects, order.content.call["body"]) == ("http", True, {"t": "hi"})
    assert [(step.status, step.start_seconds) for step in (refund, unasked)] == [
        ("skipped", None),
        ("notDemanded", None),
    ]
    assert (reply.reads, reply.start_seconds >= order.start_seconds) == (["order", "refund"], True)
    rig.apply(a_workflow())
    bundle = (await rig.request("GET", f"/v1/runs/{run.id}/bundle")).body
    assert read_release(json.dumps(bundle)).revision == run.revision


async def test_added_steps_alternatives_and_repairs_are_recorded_as_they_ran(rig):
    grow = {"name": "plan", "value": "inputs.plan", "grow": {"templates": ["write"]}}
    rig.apply(a_workflow(grow, templates=[llm("write", "{{ arguments.text }}", agent="writer")]))
    plan = {"steps": [{"name": "x", "template": "write", "arguments": {"text": "hi"}}], "result": "x"}
    _, added = (await recorded(rig, {"plan": plan})).steps
    assert (added.name, added.agent, added.reads, added.content.output) == (
        "plan.x",
        "writer",
        ["plan"],
        "hi",
    )

    rig.apply(a_workflow(llm("a"), llm("b"), {"name": "either", "oneOf": ["a", "b"]}))
    *alternatives, either = (await recorded(rig)).steps
    assert either.reads == [way.name for way in alternatives if way.status == "succeeded"] != ["a", "b"]

    rig.apply(a_workflow(llm("a"), tool("call", rig.tool_url + "/?q={{ steps.a.output }}")))
    rig.tool.script.append(web.Response(status=422))
    run = await recorded(rig)
    assert (run.failure, run.repairs[0].rejected_by, run.steps[1].error_code) == (None, "call", None)


@pytest.mark.parametrize(("message", "failed"), [("yes", []), ("no", ["reply"]), ("maybe", ["reply"])])
async def test_a_check_fails_the_run_and_not_the_request(rig, message, failed):
    rig.apply(checked("output == 'yes' or (output == 'maybe' and output.no.field)"))
    reply = await rig.run({"message": message})
    assert (reply.status, reply.body["outputs"], reply.body.get("failedChecks", [])) == (
        200,
        {"reply": message},
        failed,
    )
    assert (await rig.request("GET", "/v1/runs")).body["runs"][0].get("failure") == (
        "check" if failed else None
    )


async def test_a_check_demands_what_it_reads_and_is_ignored_in_a_called_workflow(rig):
    callee = checked("output == steps.truth.output", llm("truth", "a"), llm("guess", "b"))
    rig.apply(callee)
    assert (await recorded(rig)).failed_checks == ["guess"]
    caller = a_workflow({"name": "inner", "workflow": {"name": "support"}}, name="outer")
    rig.apply(caller, callee, *rig.fleet())
    assert (await recorded(rig, name="outer")).failure is None


@pytest.mark.parametrize(
    ("workflow", "words"),
    [
        (checked("steps.topik.output"), 'did you mean "topic"'),
        (a_workflow(capture={"redactPatterns": ["(a"]}), "missing \\)"),
        (a_workflow(capture={"redactPatterns": ["a*"]}), "empty text"),
        (a_workflow(capture={"redactInputs": ["mesage"]}, inputs=[{"name": "message"}]), '"message"'),
    ],
)
def test_a_bad_check_or_capture_is_refused(workflow, words):
    with pytest.raises(SpecError, match=words):
        graph_of(workflow)


async def test_no_secret_value_is_stored_wherever_it_turns_up(rig):
    key = rig.secrets["api", "key"] = 's3cret/"value"'
    headers = [{"name": "X-Key", "secretKeyRef": {"name": "api", "key": "key"}}]
    call = tool("call", rig.tool_url + "/?q={{ steps.a.output }}", using={"secretHeaders": headers})
    rig.apply(a_workflow(llm("a", "{{ inputs | tojson }} {{ inputs.message }}"), call))
    rig.tool.script.append(web.Response(status=403, text=f"bad key {key}"))
    run = await recorded(rig, {"message": key, key: 1})
    assert (run.failure, run.steps[1].error_code) == ("error", "tool_failed")
    assert "bad key [redacted]" in run.steps[1].content.error
    after = await rig.request(
        "POST", f"/v1/runs/{run.id}/feedback", json={"ok": False, "expected": {"call": key}}
    )
    assert (after.body["feedback"]["expected"], "s3cret" in json.dumps(after.body)) == (
        {"call": "[redacted]"},
        False,
    )


async def test_patterns_and_inputs_are_redacted_before_fields_are_cut(rig):
    capture = {"redactPatterns": [r"\w+@\w+\.com", r"\d{16}"], "redactInputs": ["name"], "maxBytes": 128}
    steps = llm("a", "{{ inputs.name }} {{ inputs.card }}"), llm("b", "é" * 60 + " {{ inputs.mail }} " * 9)
    lookup = tool("c", rig.tool_url + "/?to={{ inputs.mail }}&who={{ inputs.name }}")
    rig.apply(a_workflow(*steps, lookup, outputs=["a", "b", "c"], capture=capture))
    run = await recorded(rig, {"name": "Zoë Q", "card": 4111111111111111, "mail": "someone@example.com"})
    a, b, c = (step.content for step in run.steps)
    assert (a.output, a.redacted, a.cut) == ("[redacted] [redacted]", ["prompt", "output"], [])
    assert (b.output, b.cut) == ("é" * 60 + " [redact", ["prompt", "output"])
    assert (c.call["url"].endswith("?to=[redacted]&who=[redacted]"), c.is_exact("output")) == (True, True)
    assert not any(word in run.model_dump_json() for word in ("Zoë", "4111111", "someone"))


async def test_a_hidden_input_is_found_where_a_template_or_a_tool_has_escaped_it(rig):
    steps = llm("a", "{{ inputs | tojson }}"), tool("b", rig.tool_url)
    rig.apply(a_workflow(*steps, outputs=["a", "b"], capture={"redactInputs": ["name"]}))
    rig.tool.script.append(web.Response(text="Zo\\u00eb O'Brien, at /?who=Zo%C3%AB+O%27Brien"))
    run = await recorded(rig, {"name": "Zoë O'Brien"})
    assert (run.failure, "Brien" in run.model_dump_json()) == (None, False)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(*(st.lists(st.sampled_from('AB"/ é'), min_size=least).map("".join) for least in (0, 3, 0)))
def test_a_hidden_input_never_survives(before, value, after):
    scrub = scrubber(Capture(redactInputs=["x"]), [], {"x": {"nested": [value]}})
    assert value not in scrub(before + value + after)


async def test_a_workflow_can_refuse_content_even_here(rig):
    rig.apply(a_workflow(capture={"content": False, "retention": "1h"}))
    run = await recorded(rig, {"message": "private"})
    assert ("private" in run.model_dump_json(), run.retention_seconds) == (False, 3600)


async def test_chat_calls_and_the_applications_own_steps_are_recorded(rig):
    async def chat(model, text, **more):
        body = {"model": model, "messages": [{"role": "user", "content": text}]} | more
        async with rig.http.post("/v1/chat/completions", json=body, headers={"Shunter-Run": "a/b"}) as reply:
            await reply.read()
            return reply.headers["Shunter-Run"]

    rig.apply(a_workflow())
    whole = (await rig.request("GET", f"/v1/runs/{await chat('workflow:support', 'hi')}")).body
    assert whole["content"]["outputs"] == {"reply": "hi"}
    await chat("workflow:support/topic", "one")
    assert (await rig.request("GET", "/v1/runs/a%2Fb")).steps()["reply"] == "notDemanded"
    await chat("workflow:support/reply", "two words", stream=True)
    run = Trajectory.model_validate((await rig.request("GET", "/v1/runs/a%2Fb")).body)
    assert (run.by_application, [step.content.output for step in run.steps]) == (True, ["one", "two words"])


async def test_the_latest_bundle_is_known_before_any_run_and_after_a_rollback(rig):
    for now, prompt in enumerate(("first", "second", "first")):
        release = compiled(a_workflow(llm("a", prompt)), now=now).release
        rig.catalog.put(LoadedWorkflow(release))
        assert [row["revision"] for row in (await rig.request("GET", "/v1/bundles")).body["bundles"]] == [
            release.revision
        ]


async def test_a_page_of_another_site_cannot_read_runs_from_loopback(rig):
    headers = {"Host": "other.example", "Sec-Fetch-Site": "same-origin"}
    assert (await rig.request("GET", "/v1/runs", headers=headers)).code == "cross_site_request"
