"""The store of durable runs, through a router's own client. Every test runs on SQLite and on PostgreSQL."""

import asyncio
import json
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import pytest
import sqlalchemy as sa
from aiohttp import web

from shunter.collector import api
from shunter.collector.access import GET_RUNS, LIST_RUNS, UPDATE_RUNS, Access, Principal
from shunter.collector.store import database, tables
from shunter.collector.store.retention import Retention, sweep
from shunter.collector.store.runs import Arrival
from shunter.router.durable.following import standing
from shunter.router.recording.link import CollectorLink
from shunter.router.recording.stored_runs import CollectorRunStore
from shunter.runtime.kube.tokens import Identity
from shunter.runtime.listener import listening
from shunter.runtime.process import background
from shunter.spec.errors import RunError
from shunter.spec.formats.durable import (
    MAX_APPROVAL_BYTES,
    MAX_APPROVALS,
    Append,
    ApprovalQuery,
    Claim,
    Entry,
    Finish,
    Held,
    NewRun,
    Question,
    Release,
    StepAnswer,
)
from tests.support.collector import TOKENS, a_collector, a_run, a_sum
from tests.support.waiting import eventually

CONTRACTS = Path(__file__).parents[2] / "contracts"
BUNDLE = json.dumps({"name": "refund", "revision": "v1", "publishedAt": 1})
DAY = 86_400
YES = StepAnswer(step="review", approved=True, by="ann")
DONE = Finish(fence=1, status="succeeded", result="the result")


def store_of(caller, namespace="red"):
    return CollectorRunStore(CollectorLink(caller._session, caller.url, lambda: TOKENS[namespace]))


@pytest.fixture
def store(red):
    return store_of(red)


async def start(store, run="r1", **fields):
    new = {"id": run, "workflow": "refund", "revision": "v1", "request": "private request", "holder": "one"}
    return await store.create(NewRun(**{"lease_seconds": 3600} | new | fields), BUNDLE)


def lines(*numbers, fence=1, body="private body"):
    return Append(fence=fence, entries=[Entry(number=n, body=body, event=f"event {n}") for n in numbers])


async def ask(store, run="r1", step="review", **fields):
    question = Question(**{"step": step, "prompt": "private prompt", "value": {"private": 1}} | fields)
    await store.append(run, Append(fence=1, questions=[question]))


async def lapse(red):
    async with red.database.writing() as connection:
        await connection.execute(tables.durable_runs.update().values(wake_at=time.time() - 60))


async def claim(store, **fields):
    return await store.claim(Claim(**{"holder": "two", "lease_seconds": 3600} | fields))


@contextmanager
def refused(code, match=None):
    with pytest.raises(RunError, match=match) as caught:
        yield
    assert caught.value.code == code


async def everything(red):
    async with red.database.reading() as connection:
        its = tables.durable_runs, tables.entries, tables.approvals, tables.conversations
        return [tuple(row) for table in its for row in await connection.execute(sa.select(table))]


async def test_one_key_names_one_run_however_many_ask_at_once(store):
    runs = await asyncio.gather(*(start(store, f"r{n}", key="k", digest="d") for n in range(8)))
    assert len({run.id for run in runs}) == 1
    with refused("idempotency_conflict", runs[0].id):
        await start(store, "other", key="k", digest="another")
    assert (await start(store, "other", key="k", digest="d", workflow="support")).id == "other"
    await store.finish(runs[0].id, DONE)
    assert (await start(store, "late", key="k", digest="d")).result == "the result"


async def test_whatever_is_sent_again_changes_nothing(store):
    assert (await start(store)).fence == (await start(store)).fence == 1
    for numbers in ((1, 2), (1, 2), (2, 3)):
        await store.append("r1", lines(*numbers))
        await ask(store)
    assert [entry.number for entry in (await store.entries("r1")).entries] == [1, 2, 3]
    assert await store.release("r1", Release(fence=1)) == await store.release("r1", Release(fence=1))
    assert await store.answer("r1", YES) == await store.answer("r1", YES)
    (run,) = await claim(store)
    assert (len(run.approvals), run.settled) == (1, 1)
    end = DONE.model_copy(update={"fence": 2, "entries": [Entry(number=4, event="last")]})
    assert await store.finish("r1", end) == await store.finish("r1", end)
    assert [entry.event for entry in (await store.entries("r1", 2)).entries] == ["event 3", "last"]


@pytest.mark.parametrize("numbers", [(2,), (1, 3)])
async def test_entries_with_a_gap_are_refused_whole(store, numbers):
    await start(store)
    with refused("invalid_request", "entries"):
        await store.append("r1", lines(*numbers))
    assert (await store.entries("r1")).entries == []


async def test_a_router_that_lost_its_lease_can_store_nothing(red, store):
    await start(store)
    assert await claim(store) == []
    await lapse(red)
    claims = await asyncio.gather(*(claim(store, holder=f"h{n}") for n in range(6)))
    (run,) = [run for runs in claims for run in runs]
    assert (run.fence, run.lapses, run.request) == (2, 1, "private request")
    for attempt in (
        store.append("r1", lines(1)),
        ask(store),
        store.release("r1", Release(fence=1)),
        store.finish("r1", DONE),
    ):
        with refused("lease_lost"):
            await attempt
    assert (await store.renew([Held(run="r1", fence=1), Held(run="gone", fence=1)])).lost == ["r1", "gone"]
    await store.append("r1", lines(1, fence=2))
    assert (await store.get("r1")).lapses == 0
    await store.release("r1", Release(fence=2))
    with refused("lease_lost"):
        await store.append("r1", lines(2, fence=2))


async def test_renewing_or_appending_keeps_a_lease(red, store):
    for run in ("renewed", "appended", "silent"):
        await start(store, run)
    await lapse(red)
    assert (await store.renew([Held(run="renewed", fence=1)])).lost == []
    await store.append("appended", lines(1))
    assert await claim(store, workflows=["support"]) == []
    assert [run.id for run in await claim(store, workflows=["refund"])] == ["silent"]


async def test_a_waiting_run_is_woken_by_an_answer_and_the_first_stands(store):
    await start(store)
    await ask(store, step="each[0]/review?")
    assert (await store.release("r1", Release(fence=1))).status == "waiting"
    assert await claim(store) == []
    with refused("approval_not_found", r'waits for "each\[0\]/review\?"'):
        await store.answer("r1", YES)
    answers = [StepAnswer(step="each[0]/review?", approved=True, value=n, by=f"p{n}") for n in range(6)]
    outcomes = await asyncio.gather(*(store.answer("r1", one) for one in answers), return_exceptions=True)
    (first,) = [one for one in outcomes if not isinstance(one, RunError)]
    assert {one.code for one in outcomes if one is not first} == {"approval_closed"}
    assert (await claim(store))[0].approvals == [first]


async def test_an_answer_that_races_with_a_release_is_never_missed(store):
    runs = [f"r{n}" for n in range(12)]
    for run in runs:
        await start(store, run)
        await ask(store, run)
    await store.answer("r0", YES)
    assert (await store.renew([Held(run="r0", fence=1)])).settled == {"r0": 1}
    await asyncio.gather(
        *(call for run in runs for call in (store.release(run, Release(fence=1)), store.answer(run, YES)))
    )
    assert {run.id for run in await claim(store)} == set(runs)


async def test_an_approval_that_has_timed_out_wakes_its_run_and_takes_no_answer(store):
    await start(store)
    await ask(store, timeout_seconds=0)
    await ask(store, step="later", timeout_seconds=DAY)
    assert [one.step for one in (await store.approvals(ApprovalQuery())).approvals] == ["later"]
    assert [one.status for one in (await store.get("r1")).approvals] == ["timedOut", "pending"]
    with refused("approval_closed", "timed out"):
        await store.answer("r1", YES)
    await store.release("r1", Release(fence=1))
    (run,) = await claim(store)
    assert (await store.release("r1", Release(fence=2, settled=1))).wake_at == run.approvals[1].expires_at


async def test_a_holder_that_is_busy_with_another_branch_hears_of_a_timeout(store):
    await start(store)
    await ask(store, step="later", timeout_seconds=DAY)
    assert (await store.renew([Held(run="r1", fence=1)])).settled == {}
    await ask(store, timeout_seconds=0)
    assert (await store.renew([Held(run="r1", fence=1)])).settled == {"r1": 1}


async def test_cancelling_reaches_the_holder_and_wakes_a_run_that_has_none(store):
    await start(store, "held")
    await start(store)
    await ask(store)
    await store.release("r1", Release(fence=1))
    await store.cancel("held")
    await store.cancel("r1")
    assert (await store.renew([Held(run="held", fence=1)])).cancelled == ["held"]
    assert (await store.append("held", lines(1))).cancel_asked
    assert (await store.approvals(ApprovalQuery())).approvals == []
    with refused("approval_closed"):
        await store.answer("r1", YES)
    assert [run.id for run in await claim(store)] == ["r1"]
    await store.finish("held", DONE)
    assert (await store.cancel("held")).status == "succeeded"


async def test_lists_come_in_pages(store):
    await start(store)
    for number in range(1, 4):
        await store.append("r1", lines(number, body="x" * 3_000_000))
        await ask(store, step=f"s{number}")
    page = await store.entries("r1")
    assert (len(page.entries), page.more) == (2, True)
    assert not (await store.entries("r1", 2)).more
    assert [entry.body for entry in (await store.entries("r1", bodies=False)).entries] == [None] * 3
    first = await store.approvals(ApprovalQuery(limit=2))
    rest = await store.approvals(ApprovalQuery(cursor=first.next))
    assert [one.step for one in first.approvals + rest.approvals] == ["s1", "s2", "s3"]
    with refused("invalid_request", "cursor"):
        await store.approvals(ApprovalQuery(cursor="x"))


async def test_what_is_stored_is_bounded_and_a_full_run_can_still_end(store):
    await start(store)
    with refused("limit_exceeded", "16 MiB"):
        await store.append("r1", lines(1, body="x" * 17_000_000))
    with refused("limit_exceeded", "64 KiB"):
        await ask(store, value="x" * MAX_APPROVAL_BYTES)
    many = [Question(step=str(n), prompt="") for n in range(MAX_APPROVALS)]
    await store.append("r1", Append(fence=1, questions=many))
    with refused("limit_exceeded", "approvals"):
        await ask(store)
    await store.append("r1", lines(1, body="x" * 12_000_000))
    await store.append("r1", lines(2, body="x" * 12_000_000))
    with refused("limit_exceeded", "32 MiB"):
        await store.append("r1", lines(3, body="x" * 12_000_000))
    assert (await store.finish("r1", DONE)).last_entry == 2


async def test_content_goes_at_the_end_and_the_rest_a_day_later(red, store):
    await start(store, key="k")
    await store.append("r1", lines(1))
    await ask(store)
    await store.answer("r1", YES.model_copy(update={"value": "private edit"}))
    assert "private" in repr(await everything(red))
    await store.finish("r1", DONE)
    assert "private" not in repr(await everything(red))
    await sweep(red.database, Retention(), time.time() + DAY - 600)
    assert (await store.get("r1")).approvals[0].answer.by == "ann"
    await sweep(red.database, Retention(), time.time() + DAY + 600)
    assert await everything(red) == []


async def test_a_shortcut_stores_what_the_general_code_would(red, store):
    """The first run must send its bundle, and its end repeats an entry, so it takes no shortcut."""
    for run, numbers in (("r1", (2, 3)), ("r2", (3,))):
        await start(store, run, key=run)
        await store.append(run, lines(1, 2))
        with refused("lease_lost"):
            await store.finish(run, DONE.model_copy(update={"fence": 0, "entries": lines(3).entries}))
        await store.finish(run, DONE.model_copy(update={"entries": lines(*numbers).entries}))
    rows = [[cell for cell in row if not isinstance(cell, float)] for row in await everything(red)]
    first, second = (sorted(repr(row).replace(run, "") for row in rows if run in row) for run in ("r1", "r2"))
    assert first == second
    assert "private" not in repr(rows)


async def test_a_waiting_run_keeps_its_bundle_and_one_that_no_router_takes_is_given_up(red, store):
    await start(store, "nobody's", holder=None)
    await start(store)
    await store.release("r1", Release(fence=1))
    assert (await sweep(red.database, Retention(), time.time() + 100 * DAY)).abandoned == 1
    assert await store.bundle("v1") == BUNDLE
    assert (await red.request("DELETE", "/v1/runs/r1")).status == 400
    await store.cancel("r1")
    await red.ok("DELETE", "/v1/runs/r1")
    await sweep(red.database, Retention(), time.time() + 100 * DAY)
    with refused("bundle_not_found"):
        await store.bundle("v1")


@pytest.mark.parametrize(
    ("days", "status", "code"), [(0.01, "cancelled", "run_cancelled"), (15, "failed", "run_abandoned")]
)
async def test_a_run_that_no_router_takes_ends_with_the_cause_and_keeps_its_key(
    red, store, days, status, code
):
    await start(store, key="k", lease_seconds=60)
    await store.append("r1", Append(fence=1, entries=[Entry(number=1, body="private")]))
    if status == "cancelled":
        await store.cancel("r1")
    await sweep(red.database, Retention(), time.time())
    assert not (await store.get("r1")).has_ended
    await sweep(red.database, Retention(), time.time() + days * DAY)
    shown = await standing(store, await start(store, "r2", key="k"))
    assert (shown["id"], shown["status"], shown["error"]["code"]) == ("r1", status, code)
    assert "private" not in repr(await everything(red))
    with refused("lease_lost"):
        await store.finish("r1", DONE)


async def test_a_namespace_past_its_share_may_begin_nothing_and_others_may(red, store):
    await start(store, key="k", request="x" * 10_000)
    collector = api.Collector(red.database, red.access)
    async with (
        listening(collector.app(), "127.0.0.1", 0) as port,
        background(collector.keep_tidy(Retention(max_bytes=20_000))),
    ):
        red.url = f"http://127.0.0.1:{port}"

        async def refuses_conversations():
            return (await red.request("GET", "/v1/durable/conversations/chat/new")).status == 413

        await eventually(refuses_conversations)
        with refused("limit_exceeded", "max-megabytes"):
            await start(store_of(red), "r2")
        assert (await start(store_of(red), "r2", key="k")).id == "r1"
        await store_of(red).append("r1", lines(1))
        await start(store_of(red, "blue"))


async def test_a_namespace_sees_nothing_of_anothers(red, store):
    await start(store, key="k")
    await ask(store)
    await lapse(red)
    blue = store_of(red, "blue")
    for attempt in (
        blue.get("r1"),
        blue.entries("r1"),
        blue.append("r1", lines(1)),
        blue.answer("r1", YES),
        blue.cancel("r1"),
        blue.release("r1", Release(fence=1)),
        blue.finish("r1", DONE),
    ):
        with refused("run_not_found"):
            await attempt
    assert await claim(blue) == []
    assert (await blue.approvals(ApprovalQuery())).approvals == []
    assert (await blue.renew([Held(run="r1", fence=1)])).lost == ["r1"]
    assert (await start(blue, "r2", key="k")).id == "r2"


async def test_people_answer_as_themselves_and_viewers_cannot(location):
    async def authenticate(token):
        return Principal("red") if token == TOKENS["red"] else Principal(None, Identity(token))

    async def review(who, right, namespace):
        return right in (GET_RUNS, LIST_RUNS) or (who.name == "editor" and right == UPDATE_RUNS)

    async with a_collector(location, Access(authenticate, review, for_people=True)) as red:
        await start(store := store_of(red))
        await ask(store)
        viewer, editor = (red.with_token(name).within("red") for name in ("viewer", "editor"))
        answering = "POST", "/v1/runs/r1/approvals/review"
        for caller, *route in (
            (viewer, *answering),
            (viewer, "POST", "/v1/runs/r1/cancel"),
            (viewer, "GET", "/v1/approvals"),
            (editor, "GET", "/v1/durable/runs/r1"),
            (editor, "POST", "/v1/durable/claims"),
            (editor, "GET", "/v1/durable/conversations/chat/c"),
        ):
            assert (await caller.request(*route, json={"approved": True})).status == 403
        for more in ({"by": "the boss"}, {"value": 5}):
            assert (await editor.request(*answering, json={"approved": True} | more)).status == 400
        reply = await editor.ok(*answering, json={"approved": True})
        assert reply["answer"]["by"] == "editor"
        assert "private" not in repr(reply)


async def test_a_conversation_takes_one_update_of_a_version_and_one_of_a_run(red):
    path = "/v1/durable/conversations/chat/c1"

    async def put(run, version, seconds=DAY):
        update = {"run": run, "version": version, "values": run, "keepSeconds": seconds}
        return (await red.ok("PUT", path, json=update)).get("newer")

    outcomes = await asyncio.gather(*(put(f"r{n}", 0) for n in range(6)))
    assert outcomes.count(None) == 1
    first = await red.get(path)
    assert [one for one in outcomes if one] == [first] * 5
    assert await put("next", first["version"]) is None
    assert await put(first["values"], 0) is None
    assert (await red.get(path))["values"] == "next"
    assert (await red.with_token(TOKENS["blue"]).get(path))["version"] == 0
    async with red.database.writing() as connection:
        await connection.execute(tables.conversations.update().values(expires_at=1))
    assert await red.get(path) == {"version": 0, "values": "{}"}
    await sweep(red.database, Retention(), time.time())
    assert await everything(red) == []


async def test_a_collector_that_is_too_old_is_named_as_the_cause():
    async def unknown(request):
        return web.json_response(
            {"error": {"message": "", "type": "", "code": "route_not_found"}}, status=404
        )

    (app := web.Application()).router.add_route("*", "/{path:.*}", unknown)
    async with listening(app, "127.0.0.1", 0) as port, aiohttp.ClientSession() as session:
        with refused("no_collector", "upgrade"):
            await start(CollectorRunStore(CollectorLink(session, f"http://127.0.0.1:{port}", str)))


@pytest.mark.parametrize("version", ["2", "3"])
async def test_an_earlier_database_keeps_its_rows_and_takes_durable_runs(location, monkeypatch, version):
    with monkeypatch.context() as patch:
        patch.setattr(database, "HEAD", version)
        async with a_collector(location) as old:
            row = Arrival.of(json.dumps(a_run("old")).encode()).row | {
                "namespace": "red",
                "received_at": time.time(),
            }
            async with old.database.writing() as connection:
                await connection.execute(tables.runs.insert(), [row])
            if version == "3":
                await old.report(a_sum())
    async with a_collector(location) as new:
        assert await new.ids() == ["old"]
        assert await new.calls("backend") == ({"large": 1} if version == "3" else {})
        await start(store_of(new))
        await store_of(new).append("r1", lines(1))


async def test_messages_of_the_first_format_are_still_taken(red):
    for method, path, body, reply in json.loads((CONTRACTS / "durable-format-1.json").read_text()):
        assert reply.items() <= (await red.ok(method, path, json=body)).items()


async def test_a_run_that_waits_in_a_database_of_version_4_can_go_on(tmp_path):
    async with a_collector(shutil.copy(CONTRACTS / "database-format-4.sqlite", tmp_path)) as red:
        await (store := store_of(red)).answer("r1", YES)
        (run,) = await claim(store)
        assert (run.request, run.approvals[0].value) == ("private request", {"private": 1})
        assert (await store.entries("r1")).entries == lines(1).entries
        assert await store.bundle(run.revision) == BUNDLE
