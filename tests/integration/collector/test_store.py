"""The collector's routes. Every test runs on SQLite and on PostgreSQL."""

import asyncio
import json
import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from shunter.collector.store.database import Database, StoreError
from shunter.collector.store.retention import Retention, sweep
from shunter.collector.store.runs import Arrival, Runs
from shunter.collector.store.tables import metadata
from shunter.spec.formats.bundle import read_release
from tests.support.collector import TOKENS, a_collector, a_failed_run, a_run, a_step
from tests.support.files import CONTRACTS

BUNDLE = (CONTRACTS / "bundle-format-1.json").read_text()
BLAMED = {"method": "replay", "step": "a", "agent": "writer", "confirmed": True}


async def test_a_run_comes_back_exactly_and_only_once_however_often_it_is_sent(red):
    inputs = {"text": "'; DROP TABLE runs; \0 日本語 🚂", "order": 10**30, "none": None}
    run = a_run("a/{b}?%", content={"inputs": inputs})
    await asyncio.gather(red.send(run, run), red.send(run))
    await red.send(run | {"content": {"inputs": "forged"}, "byApplication": True, "part": "x", "sequence": 9})
    assert await red.ids() == ["a/{b}?%"]
    assert (await red.get("/v1/runs/a%2F%7Bb%7D%3F%25"))["content"]["inputs"] == inputs


async def test_a_bad_line_costs_only_itself_and_a_later_format_is_left_with_its_sender(red):
    receipt = await red.send(a_run("good"), b'{"id": "torn', a_run("bad", status="private"), {"bundle": 1})
    assert (receipt["rejected"], receipt["cause"][:7], await red.ids()) == (3, "line 3:", ["good"])
    assert (await red.request("POST", "/v1/trajectories", data=b'{"batch":2}\n')).status == 415
    assert (await red.request("POST", "/v1/trajectories", data=b"hello")).status == 400


async def test_a_caller_sees_and_changes_only_its_own_namespace(red):
    revision, blue = json.loads(BUNDLE)["revision"], red.with_token(TOKENS["blue"])
    await red.send({"bundle": BUNDLE}, a_failed_run(revision=revision))
    for method, path, body in (
        ("GET", "/v1/runs/r1", None),
        ("GET", "/v1/runs/r1/bundle", None),
        ("GET", f"/v1/bundles/{revision}", None),
        ("POST", "/v1/runs/r1/feedback", {"ok": True}),
        ("PUT", "/v1/runs/r1/attribution", BLAMED),
        ("DELETE", "/v1/runs/r1", None),
    ):
        assert (await blue.request(method, path, json=body)).status == 404
        for token in ("", "wrong"):
            assert (await red.with_token(token).request(method, path, json=body)).status == 401
    assert (await blue.ids(), await blue.lease()) == ([], [])
    assert (await blue.get("/v1/failures"), await blue.get("/v1/bundles")) == ({"steps": []}, {"bundles": []})
    await blue.send(a_run(workflow="theirs"))
    assert [(await caller.get("/v1/runs/r1"))["workflow"] for caller in (red, blue)] == ["support", "theirs"]


async def test_a_missing_bundle_is_asked_for_and_then_served_as_published(red):
    revision = json.loads(BUNDLE)["revision"]
    assert (await red.send(a_run(revision=revision)))["missingBundles"] == [revision]
    assert (await red.request("GET", "/v1/runs/r1/bundle")).code == "bundle_not_found"
    assert (await red.send({"bundle": BUNDLE}, a_run(revision=revision)))["missingBundles"] == []
    assert read_release(json.dumps(await red.get("/v1/runs/r1/bundle"))).revision == revision


async def test_runs_fail_in_three_ways_and_are_filtered_and_counted(red):
    await red.send(
        a_run("fine", 1),
        a_failed_run("error", 2, step="tool"),
        a_run("check", 3, failedChecks=["reply"]),
        a_run("wrong", 4, workflow="other"),
        a_run("left", 5, status="cancelled"),
        a_failed_run("replay", 6, replayOf="error"),
    )
    await red.ok("POST", "/v1/runs/wrong/feedback", json={"ok": False})
    await red.ok("PUT", "/v1/runs/check/attribution", json=BLAMED)
    assert await red.ids(failed=True) == ["wrong", "check", "error"]
    assert await red.ids(failure="feedback") == await red.ids(workflow="other") == ["wrong"]
    assert await red.ids(failed=False, status="succeeded") == ["fine"]
    assert await red.ids(status="cancelled") == ["left"]
    assert [row.get("replayOf") for row in (await red.get("/v1/runs", status="failed"))["runs"]] == [
        "error",
        None,
    ]
    assert await red.ids(since=2, until=4) == ["check", "error"]
    assert await red.ids(attributed=True) == await red.ids(blamedStep="a") == ["check"]
    assert await red.ids(blamedStep="tool") == []
    assert (await red.get("/v1/failures", workflow="support"))["steps"] == [
        {"workflow": "support", "step": "a", "agent": "writer", "runs": 1, "blamed": 1, "confirmed": 1},
        {"workflow": "support", "step": "tool", "agent": "tool", "runs": 1, "blamed": 0, "confirmed": 0},
    ]
    for query, words in (
        ("limit=0", "limit"),
        ("faild=true", '"failed"'),
        ("after=x", "next"),
        ("workflow=%00", "workflow"),
    ):
        reply = await red.request("GET", f"/v1/runs?{query}")
        assert (reply.status, words in reply.message) == (400, True)
    assert (await red.request("GET", "/v1/runs/%00")).code == "run_not_found"


async def test_pages_miss_and_repeat_nothing_when_runs_share_a_moment(red):
    await red.send(*(a_run(f"r{n:02}", 1798216824.103416 + n // 7) for n in range(30)))
    assert await red.every_id(limit=4) == [f"r{n:02}" for n in reversed(range(30))]


async def test_expected_outputs_are_content_and_new_feedback_withdraws_an_attribution(red):
    await red.send(a_run("bare"), a_run("full", content={}))
    wrong = {"ok": False, "expected": {"reply": "x"}}
    assert (await red.ok("POST", "/v1/runs/bare/feedback", json=wrong))["feedback"] == {"ok": False}
    await red.ok("POST", "/v1/runs/full/feedback", json=wrong)
    await red.ok("PUT", "/v1/runs/full/attribution", json=BLAMED)
    await red.send(a_run("full", content={}))
    same = await red.ok("POST", "/v1/runs/full/feedback", json=wrong)
    assert (same["feedback"], same["attribution"]["step"]) == (wrong, "a")
    await red.ok("POST", "/v1/runs/full/feedback", json={"ok": True})
    assert not {"failure", "attribution"} & (await red.get("/v1/runs/full")).keys()


async def test_replicas_start_together_and_never_lease_one_run_twice(location):
    first, second = a_collector(location), a_collector(location)
    replicas = await asyncio.gather(first.__aenter__(), second.__aenter__())
    try:
        runs = [a_failed_run(f"r{n}", n) for n in range(20)]
        await asyncio.gather(replicas[0].send(*runs), replicas[1].send(*reversed(runs)))
        leases = await asyncio.gather(*(replicas[n % 2].lease(limit=3) for n in range(10)))
        assert sorted(lease["run"] for some in leases for lease in some) == sorted(run["id"] for run in runs)
    finally:
        await asyncio.gather(first.__aexit__(None, None, None), second.__aexit__(None, None, None))


async def test_a_lease_lapses_a_bounded_number_of_times_and_ends_with_an_attribution(red):
    await red.send(a_failed_run("old", 1), a_failed_run("new", 2), a_run("fine"))
    taken = [await red.lease(seconds=1e-6, maxAttempts=2) for _ in range(3)]
    assert [(lease["run"], lease["attempt"]) for (lease,) in taken] == [("old", 1), ("old", 2), ("new", 1)]
    await red.ok("PUT", "/v1/runs/new/attribution", json={"method": "judge", "abstained": True})
    assert await red.lease(maxAttempts=2) == []


async def test_a_run_that_goes_on_keeps_its_latest_state_from_every_router(red):
    def part(name, sequence, at, *steps, **fields):
        return a_run(
            "r1", at, byApplication=True, part=name, sequence=sequence, steps=steps, cost=1, **fields
        )

    a, b = a_step("a", startSeconds=0, inputTokens=5), a_step("b", startSeconds=0.5)
    await red.send(part("one", 2, 10, a, a_step("b", "notDemanded")))
    await red.ok("POST", "/v1/runs/r1/feedback", json={"ok": False})
    await red.send(part("one", 1, 10, a_step("a", "failed"), status="failed"))
    assert (await red.request("GET", "/v1/runs/r1")).steps() == {"a": "succeeded", "b": "notDemanded"}
    for _ in range(2):
        await red.send(part("two", 1, 12, a, b))
    run = await red.request("GET", "/v1/runs/r1")
    assert (run.steps("startSeconds"), run.steps("inputTokens")["a"]) == ({"a": 0, "b": 2.5}, 10)
    assert (run.body["cost"], run.body["failure"], await red.ids(failed=True)) == (2, "feedback", ["r1"])


async def test_a_run_that_goes_on_to_succeed_is_no_longer_blamed(red):
    own = {"byApplication": True, "part": "one"}
    await red.send(a_failed_run(**own))
    await red.ok("PUT", "/v1/runs/r1/attribution", json=BLAMED)
    await red.send(a_failed_run(sequence=2, **own))
    assert await red.ids(blamedStep="a") == ["r1"]
    await red.send(a_run(sequence=3, **own))
    assert (await red.ids(blamedStep="a"), "attribution" in await red.get("/v1/runs/r1")) == ([], False)


async def test_a_deleted_run_leaves_no_content_and_a_late_copy_does_not_bring_it_back(red):
    run = a_failed_run(content={"inputs": "private"}, byApplication=True, part="one")
    replays = [a_run(f"r{n + 1}", replayOf=f"r{n}", content=run["content"]) for n in (1, 2)]
    await red.send(run, *replays)
    await red.ok("POST", "/v1/runs/r1/feedback", json={"ok": False, "expected": {"reply": "private"}})
    assert await red.ok("DELETE", "/v1/runs/r1") == {"id": "r1", "deleted": True}
    await red.send(run, run | {"sequence": 2}, replays[0] | {"id": "still going when it was deleted"})
    assert (await red.ids(), await red.lease(), (await red.request("GET", "/v1/runs/r1")).status) == (
        [],
        [],
        404,
    )
    async with red.database.reading() as connection:
        assert "private" not in repr(
            [tuple(row) for row in await connection.execute(sa.text("SELECT * FROM runs"))]
        )


async def test_runs_go_by_age_and_then_from_the_largest_namespace(red):
    blue, now = red.with_token(TOKENS["blue"]), time.time()
    await blue.send({"bundle": BUNDLE}, a_run("quiet"), a_run("brief", retentionSeconds=60))
    for n in range(5):
        await red.send(a_run(f"r{n}", n, content={"inputs": "x" * 10_000}))
    swept = await sweep(red.database, Retention(3600, 25_000), now + 600)
    assert (swept.expired, swept.evicted, await red.ids(), await blue.ids()) == (
        1,
        3,
        ["r4", "r3"],
        ["quiet"],
    )
    assert (await blue.get("/v1/bundles"))["bundles"]
    assert (await sweep(red.database, Retention(3600), now + 10**6)).kept_bytes == 0
    assert (await red.ids(), await blue.get("/v1/bundles")) == ([], {"bundles": []})


async def test_a_replay_keeps_content_no_longer_than_its_run_does(red):
    for namespace, retention in (("red", {}), ("blue", {"retentionSeconds": 60})):
        for at, run in ((0, a_run("r1", **retention)), (50, a_run("r2", replayOf="r1", **retention))):
            await Runs(red.database).add(namespace, [Arrival.of(json.dumps(run).encode())], [], at)
    assert [(await sweep(red.database, Retention(100), at)).expired for at in (59, 61, 101)] == [0, 2, 2]


async def test_migrations_make_the_declared_schema_and_a_later_one_is_left_alone(red, location):
    async with red.database.writing() as connection:
        assert (
            await connection.run_sync(
                lambda sync: compare_metadata(MigrationContext.configure(sync), metadata)
            )
            == []
        )
        await connection.execute(sa.text("UPDATE alembic_version SET version_num = '99'"))
    database = Database(location)
    with pytest.raises(StoreError, match="version 99"):
        await database.migrate()
    await database.close()
