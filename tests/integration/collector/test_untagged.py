"""Calls that name no workflow, from a router through its spool to each kind of database, and back."""

import json
import time
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from shunter.collector.store.retention import Retention, sweep
from shunter.models.secrets import local_secrets
from shunter.router.app import Router
from shunter.router.recording.recorder import recording
from shunter.router.recording.spool import Spool
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.workflow import Capture
from tests.support.agents import PATHS, SCHEMA, a_request, ask, declare, looks_up, stored, tool_loop, traced
from tests.support.cli import save, serving, shunter
from tests.support.collector import TOKENS, a_run, a_step
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.rig import Rig

each_api = pytest.mark.parametrize("api", PATHS)
one_database = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
async def recorded(red, tmp_path):
    """Starts a router that records. Several may be started."""
    async with AsyncExitStack() as stack:

        async def start(sample=1.0, **capture):
            rig = Rig(stack)
            await rig.start()
            declare(rig)
            rig.answers |= looks_up()
            spool, secrets = Spool(tmp_path / str(id(rig)), 2**24), local_secrets(rig.secrets)
            recorder = await stack.enter_async_context(
                recording(rig.catalog, secrets, red.url, lambda: TOKENS["red"], spool)
            )
            wanted = Recording(Capture(**{"content": True} | capture), sample)
            rig.url = await rig.serve(
                Router(rig.catalog, rig.ports, recorder=recorder, recording=wanted).app()
            )
            rig.http = await stack.enter_async_context(aiohttp.ClientSession(rig.url))
            return rig

        yield start


def names(run):
    return [step.name for step in run.steps]


@each_api
@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_loop_with_no_trace_id_is_one_run_with_its_calls_and_results(recorded, api, stream):
    rig = await recorded()
    run = await stored(rig, await tool_loop(rig, api, stream=stream))
    assert names(run) == ["call_1", "lookup_2", "call_3"]
    first, tool, last = (step.content for step in run.steps)
    assert first.api == api
    assert [use["name"] for use in first.output["toolCalls"]] == ["lookup"]
    assert json.loads(tool.call["arguments"]) == {"order": "7"}
    assert tool.output == "In Oslo."
    assert last.output == "In Oslo."
    assert run.steps[0].cost > 0


async def test_a_run_that_is_stored_call_by_call_keeps_the_content_of_each(recorded):
    rig = await recorded()
    for api in PATHS:
        run = await stored(rig, await ask(rig, api, a_request(api, api), traced(1)))
    assert [step.content.output for step in run.steps] == list(PATHS)


@one_database
async def test_calls_with_different_trace_ids_are_different_runs(recorded):
    rig = await recorded()
    assert await tool_loop(rig, "chat", traced(1)) != await tool_loop(rig, "chat", traced(2))


async def test_the_calls_that_two_routers_saw_of_a_trace_are_all_kept_in_order(recorded):
    one, other = await recorded(), await recorded()
    for rig, said in ((one, "a"), (other, "b"), (one, "c")):
        run = await stored(rig, await ask(rig, "chat", a_request("chat", said), traced(1)))
    assert names(run) == ["call_1", "call_2", "call_3"]
    assert [step.content.output for step in run.steps] == ["a", "b", "c"]


async def test_a_trace_with_a_tagged_call_is_its_workflows_and_has_the_shorter_retention(red):
    part = {"byApplication": True, "part": "x"}
    await red.send(a_run(at=1001, wouldStop="deadline_exceeded", **part))
    untagged = {"workflow": "(untagged)", "revision": "none", "part": "y", "retentionSeconds": 60}
    receipt = await red.send(a_run(steps=[a_step("call_1", startSeconds=0)], **part | untagged))
    assert receipt.get("missingBundles", []) == []
    run = await red.get("/v1/runs/r1")
    assert run["workflow"] == "support"
    assert run["wouldStop"] == "deadline_exceeded"
    assert [step["name"] for step in run["steps"]] == ["a", "(untagged)/call_1"]
    assert (await sweep(red.database, Retention(), time.time() + 61)).expired == 1


@one_database
@each_api
async def test_sampling_takes_all_of_a_runs_calls_or_none(recorded, red, api):
    rig = await recorded(sample=0.5)
    for number in range(1, 13):
        await tool_loop(rig, api, traced(number))
        await ask(rig, api, a_request(api, f"loop {number}"))
        await ask(rig, api, a_request(api, f"loop {number}", result="done"))
    rows = (await rig.request("GET", "/v1/runs")).body["runs"]
    assert 0 < len(rows) < 24
    assert {len((await stored(rig, row["id"])).steps) for row in rows} == {3}


@one_database
@each_api
async def test_what_is_recorded_is_enough_to_make_the_call_again(recorded, api):
    described = {"name": "order", "schema": SCHEMA}
    form = {
        "chat": {"response_format": {"type": "json_schema", "json_schema": described}},
        "responses": {"text": {"format": {"type": "json_schema", **described}}},
        "messages": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    }
    rig, body = await recorded(), a_request(api) | form[api] | {"temperature": 0.3}
    content = (await stored(rig, await ask(rig, api, body))).steps[0].content
    assert {"model": "small"} | (
        {"messages": content.prompt} if api == "chat" else {}
    ) | content.request == body


@one_database
@each_api
async def test_metadata_has_the_steps_and_none_of_what_was_said(recorded, api):
    rig = await recorded(content=False)
    run = await stored(rig, await tool_loop(rig, api, traced(1), stream=True))
    assert [(step.name, step.tool_calls) for step in run.steps] == [
        ("call_1", 1),
        ("lookup_2", 0),
        ("call_3", 0),
    ]
    assert [holder.content for holder in (run, *run.steps)] == [None] * 4


@one_database
@each_api
async def test_redaction_reaches_prompts_tools_arguments_results_answers_and_feedback(recorded, api):
    rig = await recorded(redactPatterns=[r"\b4111\d+", r"José \w+", "lookup"])
    escaped = json.dumps({"order": "card:\n41115555", "name": "José Hidden"})
    rig.answers["Is 41115555 mine?"] = looks_up("card:\n41115555")["Where is order 7?"]
    for more in ({}, {"result": escaped, "arguments": escaped}):
        run = await ask(rig, api, a_request(api, "Is 41115555 mine?", about="Like 41115555.", **more))
    await rig.request(
        "POST", f"/v1/runs/{run}/feedback", json={"ok": False, "expected": {"a": "41115555 no"}}
    )
    found = await stored(rig, run)
    assert len(found.steps) == 3
    assert found.feedback.expected == {"a": "[redacted] no"}
    for private in ("41115555", "Hidden", "lookup"):
        assert private not in found.model_dump_json()


@one_database
@pytest.mark.parametrize(
    ("api", "headers", "more"),
    [
        ("chat", {"Authorization": "Bearer sk-private/key"}, {}),
        ("messages", {"x-api-key": "sk-private/key"}, {}),
        ("chat", {}, {"api_key": "sk-private/key"}),
        (
            "responses",
            {},
            {"tools": [{"type": "mcp", "headers": {"Authorization": "Bearer sk-private/key"}}]},
        ),
        ("responses", {}, {"tools": [{"type": "mcp", "authorization": "sk-private/key"}]}),
        ("messages", {}, {"mcp_servers": [{"authorization_token": "sk-private/key"}]}),
    ],
)
async def test_an_applications_key_is_never_stored_wherever_it_turns_up(recorded, api, headers, more):
    rig = await recorded()
    run = await stored(rig, await ask(rig, api, a_request(api, "It is sk-private%2Fkey.") | more, headers))
    assert run.steps[0].content.prompt == [{"role": "user", "content": "It is [redacted]."}]
    assert "sk-private" not in run.model_dump_json()


async def test_a_run_is_deleted_at_its_retention(recorded, red):
    rig = await recorded(retention="1h")
    await stored(rig, await tool_loop(rig, "chat"))
    assert (await sweep(red.database, Retention(), time.time() + 3500)).expired == 0
    assert (await sweep(red.database, Retention(), time.time() + 3700)).expired == 1


@one_database
async def test_a_call_that_fails_and_is_tried_again_is_one_step_of_a_run_that_succeeded(recorded):
    rig = await recorded()
    rig.urls["small"] = rig.tool_url
    declare(rig)
    answer = {"choices": [{"message": {"content": "Oslo"}, "finish_reason": "stop"}]}
    rig.tool.script += [
        web.json_response({"error": {"message": "busy"}}, status=429),
        web.json_response(answer),
    ]
    body = a_request("chat", result="In Oslo.")
    failed = await stored(rig, await ask(rig, "chat", body, traced(1)))
    assert "busy" in failed.steps[-1].content.error
    run = await stored(rig, await ask(rig, "chat", body, traced(1)))
    assert run.status == "succeeded"
    assert [(step.name, step.attempts) for step in run.steps] == [("lookup_1", 0), ("call_2", 2)]


@one_database
async def test_a_result_is_named_for_its_tool_where_only_the_server_holds_the_call(recorded):
    rig = await recorded()
    first = await rig.request("POST", PATHS["responses"], json=a_request("responses"))
    result = {
        "type": "function_call_output",
        "call_id": first.body["output"][-1]["call_id"],
        "output": "Oslo",
    }
    body = {"model": "small", "previous_response_id": first.body["id"], "input": [result]}
    assert names(await stored(rig, await ask(rig, "responses", body))) == ["call_1", "lookup_2", "call_3"]


@one_database
async def test_a_call_that_asks_to_pass_is_not_recorded(recorded):
    assert await ask(await recorded(), "chat", a_request("chat"), {"Shunter-Pass": "true"}) is None


async def test_routes_that_look_back_need_no_bundle(recorded):
    rig = await recorded()
    run = await tool_loop(rig, "chat")
    assert (await rig.request("POST", f"/v1/runs/{run}/feedback", json={"ok": False})).status == 200
    assert (await rig.request("GET", "/v1/failures")).body["steps"][0]["workflow"] == "(untagged)"
    assert (await rig.request("POST", "/v1/attribution/leases", json={})).body["leases"][0]["run"] == run
    assert (await rig.request("POST", f"/v1/runs/{run}/replays", json={})).code == "not_replayable"
    assert "name no workflow" in (await rig.request("GET", f"/v1/runs/{run}/bundle")).message
    assert (await rig.request("DELETE", f"/v1/runs/{run}")).status == 200


async def test_serve_records_and_shunter_runs_lists_and_shows_it(rig, tmp_path):
    rig.answers |= looks_up()
    fleet = save(tmp_path / "fleet.yaml", a_backend("small", url=rig.urls["small"]))
    flags = ("--data", tmp_path, "--record", "content", "--record-redact", "Os.o")
    async with serving("-f", fleet, *flags) as (_, url), aiohttp.ClientSession(url) as rig.http:
        run = await tool_loop(rig, "messages", stream=True)
        listed = await shunter("runs", "--workflow", "(untagged)", "--server", url)
        shown = await shunter("runs", "show", run, "--content", "--server", url)
    assert f"{run}  (untagged)  succeeded" in listed.out
    lines = iter(shown.out.splitlines())
    for wanted in ("api: messages", "toolCalls", "lookup_2", "(redacted): In [redacted].", "call before: 1"):
        assert any(wanted in line for line in lines), shown.out


async def test_shunter_runs_shows_what_would_have_stopped_a_shadow_run(rig):
    step = llm("reply")
    rig.apply(a_workflow(step, rollout={"mode": "Shadow"}, objective={"spendLimit": 1e-9}))
    tags = {"Shunter-Workflow": "support", "Shunter-Step": "reply", "Shunter-Run": "r1"}
    await tool_loop(rig, "chat", tags)
    shown = await shunter("runs", "show", "r1", "--server", rig.url)
    assert "its plan would have stopped it: spend_limit_reached" in shown.out
