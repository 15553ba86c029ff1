"""Durable runs through the Python clients and the command line."""

import asyncio
import inspect
import json

import pytest
from aiohttp import web
from typer.testing import CliRunner

from shunter.cli.main import app
from shunter.client import AsyncClient, Client, ShunterError
from tests.support.factories import a_workflow, tool

SSE = {"Content-Type": "text/event-stream"}


@pytest.fixture
def refund(rig):
    review = {"prompt": "Refund {{ inputs.amount }}?\n\x1b[2J", "value": "inputs.amount"}
    pay = {"method": "POST", "body": {"amount": "{{ steps.review.output.value }}"}}
    rig.apply(
        a_workflow(
            {"name": "review", "approval": review},
            tool("pay", f"{rig.tool_url}/pay", using=pay, when="steps.review.output.approved"),
            name="refund",
            durable=True,
            inputs=[{"name": "amount", "schema": {"type": "integer"}}],
        )
    )


@pytest.fixture(params=["blocking", "asyncio"])
def call(request):
    """Calls a method of a new client of either kind. Events come as a list."""

    def blocking(url, method, *args, **options):
        with Client(url) as client:
            result = getattr(client, method)(*args, **options)
            return list(result) if inspect.isgenerator(result) else result

    async def call(url, method, *args, **options):
        if request.param == "blocking":
            return await asyncio.to_thread(blocking, url, method, *args, **options)
        async with AsyncClient(url) as client:
            result = getattr(client, method)(*args, **options)
            return [event async for event in result] if inspect.isasyncgen(result) else await result

    return call


async def test_a_run_is_started_once_approved_and_followed(rig, refund, call):
    started = await call(rig.url, "start", "refund", {"amount": 50}, idempotency_key="k")
    waiting = await call(rig.url, "run", "refund", {"amount": 50}, idempotency_key="k")
    assert (waiting.id, waiting.status) == (started.id, "waiting")
    (asked,) = await call(rig.url, "approvals", workflow="refund")
    assert (await call(rig.url, "status", started.id)).approvals == [asked]
    assert asked.value == 50
    await call(rig.url, "answer", asked.run, asked.step, approved=True, value=40, by="ann")
    assert (await call(rig.url, "wait", started.id)).outputs == {"pay": {"path": "/pay"}}
    assert [json.loads(sent.body) for sent in rig.tool.calls] == [{"amount": 40}]
    events = await call(rig.url, "events", started.id)
    later = await call(rig.url, "events", started.id, after=events[2].id)
    assert later[1:] == events[3:]


async def test_waiting_for_a_cancelled_or_unknown_run_raises(rig, refund, call):
    run = await call(rig.url, "start", "refund", {"amount": 50})
    await call(rig.url, "cancel", run.id)
    for name, code in ((run.id, "run_cancelled"), ("none", "run_not_found")):
        with pytest.raises(ShunterError) as caught:
            await call(rig.url, "wait", name)
        assert caught.value.code == code


async def test_waiting_for_outputs_that_were_not_kept_says_so(rig, call):
    rig.apply(a_workflow(tool("look", rig.tool_url), durable=True))
    run = await call(rig.url, "run", "support", {})
    with pytest.raises(ShunterError, match="went only to the caller that waited"):
        await call(rig.url, "wait", run.id)


async def test_a_stream_that_breaks_is_joined_after_its_last_whole_event(rig, call):
    rig.tool.script += [
        web.Response(
            body=b'id: 1\nevent: step\ndata: {"n": 1}\n\n: waiting\n\nid: 2\nevent: st', headers=SSE
        ),
        web.json_response({"error": {"message": "", "code": "shutting_down"}}, status=503),
        web.Response(
            body=b'id: 2\r\nevent: step\r\ndata: {"n": 2}\r\n\r\nevent: done\ndata: {}\n\n', headers=SSE
        ),
    ]
    assert [event.data for event in await call(rig.tool_url, "events", "r")] == [{"n": 1}, {"n": 2}, {}]
    assert [sent.headers.get("Last-Event-ID") for sent in rig.tool.calls] == [None, "1", "1"]


async def test_the_command_line_starts_lists_answers_follows_and_cancels(rig, refund):
    async def shunter(*words):
        return await asyncio.to_thread(CliRunner().invoke, app, [*words, "--server", rig.url])

    starting = "runs", "start", "refund", "--input", "amount=50"
    run = (await shunter(*starting, "--idempotency-key", "k")).stdout.strip()
    assert (await shunter(*starting, "--idempotency-key", "k")).stdout.strip() == run
    await rig.request(
        "POST",
        "/v1/workflows/refund/runs",
        json={"inputs": {"amount": 50}, "outputs": [], "given": {}},
        headers={"Idempotency-Key": "k"},
    )  # it is answered once the run waits
    listed = (await shunter("approvals")).stdout
    assert f"{run} review" in listed
    assert "\x1b" not in listed
    assert "Refund 50?" in (await shunter("runs", "status", run)).stdout
    assert (await shunter("approvals", "approve", run, "review", "--value", "forty")).exit_code == 2
    assert (await shunter("approvals", "approve", run, "review", "--value", "40")).exit_code == 0
    assert "already been answered" in str((await shunter("approvals", "reject", run, "review")).exception)
    followed = await shunter("runs", "follow", run, "-o", "json")
    assert (followed.exit_code, json.loads(followed.stdout.splitlines()[-1])["event"]) == (0, "done")
    assert [json.loads(sent.body) for sent in rig.tool.calls] == [{"amount": 40}]
    assert "already succeeded" in str((await shunter("runs", "cancel", run)).exception)

    other = (await shunter(*starting)).stdout.strip()
    assert "cancelled" in (await shunter("runs", "cancel", other)).stdout
    followed = await shunter("runs", "follow", other)
    assert (followed.exit_code, "run_cancelled" in followed.stdout) == (1, True)
