import asyncio
import json

import pytest
from aiohttp import web

from shunter.runtime.logs import JsonFormatter
from shunter.simulation.mock.settings import Fault
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm, tool
from tests.support.waiting import eventually

QUICK = {"retry": {"backoff": "1ms"}}
TOPIC = {"type": "object", "properties": {"topic": {"enum": ["billing"]}}, "required": ["topic"]}


def support(rig, **spec):
    order = {"method": "POST", "body": {"id": "{{ inputs.order_id }}"}, "idempotent": True}
    return a_workflow(
        llm("topic", "{{ inputs.message }}", "classify"),
        tool("order", f"{rig.tool_url}/lookup", using=order, when='steps.topic.output == "shipping"'),
        llm("reply", "Answer {{ inputs.message }} using {{ steps.order.output }}"),
        outputs=["topic", "reply"],
        **spec,
    )


async def test_only_the_demanded_steps_run(rig):
    rig.apply(support(rig))
    reply = await rig.run({"message": "billing"}, outputs=["topic"])
    assert (reply.status, reply.body["status"], reply.body["tier"]) == (200, "succeeded", "normal")
    assert reply.body["outputs"] == {"topic": "billing"}
    assert reply.body["steps"][1:] == [
        {"name": "order", "status": "notDemanded"},
        {"name": "reply", "status": "notDemanded"},
    ]
    assert (rig.model_calls, rig.tool.calls) == (1, [])


async def test_each_step_runs_on_its_planned_backend(rig):
    rig.apply(support(rig, objective={"maxCost": 0.011}))
    reply = await rig.run({"message": "shipping", "order_id": 7})
    assert reply.steps("backend") == {"topic": "small", "order": None, "reply": "large"}
    assert reply.steps("verifier")["topic"] == "none"
    assert (rig.small.received, rig.large.received) == (1, 1)
    assert json.loads(rig.tool.calls[0].body) == {"id": 7}
    assert reply.body["outputs"]["reply"] == 'Answer shipping using {"path": "/lookup"}'
    assert reply.body["cost"] > 0


async def test_a_branch_not_taken_needs_no_input(rig):
    rig.apply(support(rig))
    reply = await rig.run({"message": "billing"})
    assert reply.steps() == {"topic": "succeeded", "order": "skipped", "reply": "succeeded"}


async def test_a_branch_taken_without_its_input_fails_by_name(rig):
    rig.apply(support(rig))
    reply = await rig.run({"message": "shipping"})
    assert (reply.status, reply.code, reply.message) == (400, "missing_input", 'missing input "order_id"')
    assert reply.body["id"]
    assert reply.steps() == {"topic": "succeeded", "order": "cancelled", "reply": "cancelled"}


@pytest.mark.parametrize("gate", [{}, {"when": "inputs.go"}])
async def test_missing_inputs_are_named_before_any_model_is_called(rig, gate):
    steps = llm("a"), llm("b", "{{ steps.a.output }} {{ inputs.x }} {{ inputs.y }}", **gate), llm("c")
    rig.apply(a_workflow(*steps, outputs=["b", "c"]))
    reply = await rig.run({"go": True})
    assert (reply.status, reply.message, rig.model_calls) == (400, 'missing inputs "x", "y"', 0)


async def test_declared_inputs_have_defaults_and_schemas(rig):
    inputs = [{"name": "count", "schema": {"type": "integer"}, "default": 0}]
    rig.apply(a_workflow({"name": "next", "value": "inputs.count + 1"}, inputs=inputs))
    assert (await rig.run()).body["outputs"] == {"next": 1}
    assert "breaks its schema" in (await rig.run({"count": "1"})).message
    assert 'did you mean "count"' in (await rig.run({"cont": 1})).message


@pytest.mark.parametrize(
    ("language", "backend"), [(None, "small"), ("ja-JP", "large"), ("JA", "large"), ("fr", "small")]
)
async def test_the_language_picks_the_plan(rig, language, backend):
    japanese = a_profile("small", a_row("write", 0.3, language="ja"), name="small-ja")
    rig.apply(a_workflow(llm("a"), objective={"optimize": "Cost", "minQuality": 0.6}), *rig.fleet(), japanese)
    assert (await rig.run(language=language)).steps("backend") == {"a": backend}


async def test_independent_steps_run_at_once(rig):
    rig.apply(a_workflow(*(tool(name, f"{rig.tool_url}/hold") for name in "abc"), outputs="abc"))
    run = asyncio.create_task(rig.run())
    await eventually(lambda: len(rig.tool.calls) == 3)
    rig.tool.release.set()
    assert (await run).status == 200


@pytest.mark.usefixtures("idle_clock")
async def test_five_hundred_runs_all_reach_the_backend_at_once(rig):
    sim = await rig.simulate("large", concurrency=500, first_token_seconds=3600)
    rig.apply(
        a_workflow(llm("a")),
        a_backend("large", url=rig.urls["large"], concurrencyPerReplica=500),
        a_backend("small"),
    )
    runs = [asyncio.create_task(rig.run()) for _ in range(500)]
    await eventually(lambda: sim.running == 500)
    for run in runs:
        run.cancel()
    assert await eventually(lambda: sim.cancelled == 500)
    assert (
        'shunter_runs_total{code="",status="cancelled",tier="normal",workflow="support"} 500'
        in await rig.metrics()
    )


async def test_a_run_keeps_the_bundle_that_it_began_with(rig):
    def version(text):
        return a_workflow(tool("wait", f"{rig.tool_url}/hold"), llm("a", text, after=["wait"]))

    rig.apply(version("old"))
    first = asyncio.create_task(rig.run())
    await eventually(lambda: rig.tool.calls)
    rig.apply(version("new"))
    rig.tool.release.set()
    old, new = (await first).body, (await rig.run()).body
    assert (old["outputs"], new["outputs"]) == ({"a": "old"}, {"a": "new"})
    assert old["revision"] != new["revision"]


@pytest.mark.parametrize("kind", ["status", "reset", "truncate", "abort", "free_text", "malformed", "hang"])
@pytest.mark.usefixtures("idle_clock")
async def test_a_passing_fault_is_retried_and_a_lasting_one_is_never_an_answer(rig, kind):
    timeout = "1s" if kind == "hang" else "1m"
    rig.apply(a_workflow(llm("a", outputSchema=TOPIC, timeout=timeout, **QUICK), backends=["large"]))
    rig.large.inject(Fault(kind=kind))
    reply = await rig.run()
    assert (reply.body["outputs"], reply.steps("attempts")) == ({"a": {"topic": "billing"}}, {"a": 2})
    rig.large.inject(Fault(kind=kind, count=None))
    reply = await rig.run()
    assert reply.code == {"free_text": "invalid_output", "hang": "step_timeout"}.get(kind, "backend_failed")
    assert (reply.status, reply.steps()) == (504 if kind == "hang" else 502, {"a": "failed"})
    assert 'step "a" on large' in reply.message


async def test_a_context_overflow_is_a_400_and_is_not_retried(rig):
    sim = await rig.simulate("large", context_tokens=10)
    rig.apply(a_workflow(llm("a", "word " * 100), backends=["large"]))
    reply = await rig.run()
    assert (reply.status, reply.code, sim.received) == (400, "context_length_exceeded", 1)
    assert "context_length_exceeded" in reply.message


@pytest.mark.parametrize("opening", ["<think>", ""])
async def test_reasoning_does_not_reach_the_next_step(rig, opening):
    rig.answers["first"] = opening + "private</think>\nanswer"
    rig.apply(a_workflow(llm("a", "first"), llm("b", "[{{ steps.a.output }}]")))
    assert (await rig.run()).body["outputs"] == {"b": "[answer]"}


async def test_a_failure_cancels_work_that_nobody_needs_any_more(rig):
    steps = [
        tool("slow", f"{rig.tool_url}/hold"),
        tool("wait", f"{rig.tool_url}/now"),
        {"name": "bad", "value": "steps.wait.output.nope"},
        llm("last", after=["slow", "bad"]),
    ]
    rig.apply(a_workflow(*steps))
    reply = await rig.run()
    assert (reply.status, reply.code) == (422, "template_failed")
    assert reply.steps() == {"slow": "cancelled", "wait": "succeeded", "bad": "failed", "last": "cancelled"}
    assert await eventually(lambda: rig.tool.abandoned == 1)


@pytest.mark.usefixtures("idle_clock")
async def test_the_deadline_cancels_all_but_a_call_that_cannot_be_taken_back(rig):
    steps = (
        tool("read", f"{rig.tool_url}/hold"),
        tool("pay", f"{rig.tool_url}/hold", using={"method": "POST"}),
    )
    rig.apply(a_workflow(*steps, outputs=["read", "pay"], objective={"deadline": "2s"}))
    reply = await rig.run()
    assert (reply.status, reply.code, reply.headers["x-should-retry"]) == (504, "deadline_exceeded", "false")
    await eventually(lambda: rig.tool.abandoned == 1)
    rig.tool.release.set()
    await eventually(lambda: not rig.ports.stragglers)
    assert (rig.tool.finished, rig.tool.abandoned) == (1, 1)


async def test_a_failed_run_reports_how_its_side_effect_ended(rig):
    rig.large.inject(Fault(kind="status", status=400))
    steps = llm("a"), tool("pay", f"{rig.tool_url}/hold", using={"method": "POST"})
    rig.apply(a_workflow(*steps, outputs=["a", "pay"]))
    run = asyncio.create_task(rig.run())
    await eventually(lambda: rig.large.received and rig.tool.calls)
    rig.tool.release.set()
    assert (await run).steps()["pay"] == "succeeded"


@pytest.mark.parametrize(
    ("using", "fault", "calls"),
    [
        ({}, 503, 2),
        ({}, "drop", 2),
        ({}, 404, 1),
        ({"method": "POST"}, 503, 1),
        ({"method": "POST"}, 429, 2),
        ({"method": "POST", "idempotent": True}, 503, 2),
        ({"method": "PUT"}, "drop", 1),
        ({"method": "DELETE"}, "drop", 1),
    ],
)
async def test_a_tool_call_is_repeated_only_where_that_is_safe(rig, using, fault, calls):
    rig.tool.script.append(fault if fault == "drop" else web.Response(status=fault))
    rig.apply(a_workflow(tool("a", rig.tool_url, using=using, **QUICK)))
    reply = await rig.run()
    assert (len(rig.tool.calls), reply.status) == (calls, 200 if calls == 2 else 502)


async def test_a_retry_after_beyond_the_deadline_is_passed_on(rig):
    rig.tool.script.append(web.Response(status=429, headers={"Retry-After": "50"}))
    rig.apply(a_workflow(tool("a", rig.tool_url), objective={"deadline": "40s"}))
    reply = await rig.run()
    assert (reply.code, reply.headers["Retry-After"], len(rig.tool.calls)) == ("tool_failed", "50", 1)


async def test_inserted_text_stays_text_in_urls_headers_and_bodies(rig):
    text = 'a/../b?c=1&d#"\r\nX-Evil: 日本 {{ 1 }}'
    using = {"method": "POST", "headers": {"X-Note": "{{ inputs.t }}"}, "body": {"t": "<{{ inputs.t }}>"}}
    rig.apply(a_workflow(tool("a", rig.tool_url + "/x y/{{ inputs.t }}?q={{ inputs.t }}&n=1", using=using)))
    assert (await rig.run({"t": text})).body["outputs"] == {"a": {"path": f"/x y/{text}"}}
    (call,) = rig.tool.calls
    assert (call.target.count("/"), call.target.count("&"), call.target.count("?")) == (2, 1, 1)
    assert call.headers["X-Note"] == 'a/../b?c=1&d#"%0D%0AX-Evil: %E6%97%A5%E6%9C%AC {{ 1 }}'
    assert json.loads(call.body) == {"t": f"<{text}>"}
    assert (await rig.run({"t": ".."})).code == "template_failed"


async def test_a_tool_gives_text_when_it_gives_no_json_and_is_not_followed_elsewhere(rig):
    rig.tool.script += [
        web.Response(text="día", charset="latin-1"),
        web.Response(status=302, headers={"Location": "/b"}),
    ]
    rig.apply(a_workflow(tool("a", rig.tool_url)))
    assert (await rig.run()).body["outputs"] == {"a": "día"}
    assert "redirects are not followed" in (await rig.run()).message
    assert len(rig.tool.calls) == 2


async def test_credentials_come_from_secrets_and_never_come_back(rig):
    await rig.simulate("large", api_key="model-key-1234")
    ref = {"name": "keys", "key": "tool"}
    header = {"secretHeaders": [{"name": "Authorization", "prefix": "Bearer ", "secretKeyRef": ref}]}
    backend = a_backend("large", url=rig.urls["large"], apiKeySecretRef=ref | {"key": "model"})
    rig.apply(
        a_workflow(llm("a"), tool("b", rig.tool_url, using=header, after=["a"]), backends=["large"]), backend
    )

    missing = await rig.run()
    assert (missing.status, missing.code) == (503, "secret_unavailable")
    assert "SHUNTER_SECRET_KEYS_MODEL" in missing.message

    rig.secrets |= {("keys", "model"): "model-key-1234\n", ("keys", "tool"): "tool-key-5678"}
    rig.tool.script.append(web.Response(status=401, text="bad key tool-key-5678"))
    reply = await rig.run()
    assert rig.tool.calls[0].headers["Authorization"] == "Bearer tool-key-5678"
    assert reply.steps()["a"] == "succeeded"
    assert "bad key [redacted]" in reply.message


@pytest.mark.parametrize("value", ["", None])
async def test_an_empty_value_cannot_turn_an_item_into_its_collection(rig, value):
    url = rig.tool_url + "/orders/{{ inputs.id }}?note={{ inputs.note }}"
    rig.apply(a_workflow(tool("a", url, using={"method": "DELETE"})))
    assert (await rig.run({"id": value, "note": "x"})).code == "template_failed"
    await rig.run({"id": 7, "note": value})
    assert [call.target for call in rig.tool.calls] == ["/orders/7?note="]


@pytest.mark.parametrize("body", ["q={{ inputs.q }}&k=1", {"k": 1, "q": "{{ inputs.q }}"}])
async def test_a_form_is_sent_as_a_form(rig, body):
    using = {"method": "POST", "headers": {"content-type": "application/x-www-form-urlencoded"}, "body": body}
    rig.apply(a_workflow(tool("a", rig.tool_url, using=using)))
    rig.tool.script.append(web.Response(text="1e5"))
    assert (await rig.run({"q": "a&b"})).body["outputs"] == {"a": "1e5"}
    assert sorted(rig.tool.calls[0].body.split(b"&")) == [b"k=1", b"q=a%26b"]


async def test_an_answer_cut_at_its_token_limit_says_so(rig):
    rig.apply(a_workflow(llm("a", "word " * 20, using={"maxTokens": 2})))
    assert (await rig.run()).steps("truncated") == {"a": True}


async def test_what_is_logged_of_a_run_carries_its_id_and_no_content(rig, caplog):
    caplog.handler.setFormatter(JsonFormatter())
    rig.apply(a_workflow(tool("a", rig.tool_url + "/{{ inputs.word }}")))
    rig.tool.script.append(web.Response(status=403, text="private"))
    with caplog.at_level("DEBUG", "shunter.router.runs"):
        runs = [(await rig.run({"word": "private"})).body["id"] for _ in range(2)]
    entries = [json.loads(line) for line in caplog.text.splitlines()]
    assert [(entry["level"], entry["run"]) for entry in entries] == list(
        zip(["warning", "debug"], runs, strict=True)
    )
    assert "private" not in caplog.text
