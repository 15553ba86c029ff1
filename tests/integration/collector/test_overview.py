"""Sums of runs, what routers report, and the tasks that people leave for them."""

import asyncio
import json
import random
import shutil
import time

import pytest
import sqlalchemy as sa

from shunter.collector.overview import digest
from shunter.collector.store import database, run_sums, tables
from shunter.collector.store.reports import Reports
from shunter.collector.store.retention import Retention, sweep
from shunter.collector.store.runs import Arrival
from shunter.collector.store.tasks import REPLAY_WAIT_SECONDS, TaskStore
from shunter.spec.formats.trajectory import Period
from testbed import REPOSITORY
from tests.support.collector import TOKENS, a_collector, a_failed_run, a_run, a_step
from tests.support.promises import a_measured_fleet, a_promised_workflow

CONTRACTS = REPOSITORY / "tests" / "contracts"
STORED_AT = 1_700_000_000  # of all that the sample database holds
REPORTS = json.loads((CONTRACTS / "reports-format-1.json").read_text())
HOUR, DAY = 3600, 86_400
REPLAY = {"kind": "replay", "replay": {"step": "a"}}


def some_runs(count, now):
    draw = random.Random(0)
    return [
        draw.choice([a_run, a_run, a_failed_run])(
            f"r{n}",
            now - draw.uniform(0, draw.choice([HOUR, 3 * DAY])),
            workflow=draw.choice(["a", "b"]),
            seconds=draw.choice([0, 1, 1e6, draw.uniform(0, 40)]),
            cost=draw.randrange(8) / 8,
            tier=draw.choice(["normal", "large=busy"]),
            replayOf=draw.choice([None, None, None, "gone"]),
        )
        for n in range(count)
    ]


async def total(caller, **query):
    return (await caller.get("/v1/overview", **query))["total"]


async def sums_in(caller):
    async with caller.database.reading() as connection:
        return sorted(map(tuple, await connection.execute(sa.select(tables.run_sums))))


async def beat(caller, **fields):
    return await caller.ok("POST", "/v1/heartbeats", json=REPORTS["heartbeat"] | fields)


async def test_each_period_counts_the_runs_that_its_list_holds_however_often_they_were_sent(red):
    runs = some_runs(120, now := time.time())
    await asyncio.gather(red.send(*runs, *runs[:5]), red.send(*reversed(runs)))
    await red.with_token(TOKENS["blue"]).send(a_run("theirs", now - 1))
    for hours, width in ((1, 60), (24, HOUR), (720, DAY)):
        found = await red.get("/v1/overview", since=now - hours * HOUR, workflow="a")
        own = [run for run in runs if run["workflow"] == "a" and not run["replayOf"]]
        own = [run for run in own if run["startedAt"] >= found["since"]]
        assert found["pointSeconds"] == width
        assert found["total"]["runs"] == sum(point["runs"] for point in found["points"]) == len(own)
        assert found["total"]["failed"] == sum(run["status"] == "failed" for run in own)
        assert found["total"]["pressed"] == sum(run["tier"] != "normal" for run in own)
        assert found["total"]["cost"] == sum(run["cost"] for run in own)


async def test_times_are_estimated_from_the_runs_that_had_no_error(red):
    now = time.time() - 1
    await red.send(
        *(a_run(f"r{n}", now, seconds=n / 10) for n in range(1, 101)), a_failed_run("f", now, seconds=99)
    )
    found = await total(red)
    assert found["medianSeconds"] == pytest.approx(5)
    assert found["p95Seconds"] == pytest.approx(9.5)


async def test_feedback_and_a_run_that_goes_on_change_the_sums_and_deleting_does_not(red):
    now, own = time.time() - 1, {"byApplication": True, "part": "p"}
    await red.send(a_run("r1", now), a_failed_run("app", now, cost=1, **own))
    for ok, failed in ((False, 2), (False, 2), (True, 1)):
        await red.ok("POST", "/v1/runs/r1/feedback", json={"ok": ok})
        assert (await total(red))["failed"] == failed
    await red.send(a_run("app", now, cost=3, sequence=2, steps=[a_step(startSeconds=0)], **own))
    await red.ok("DELETE", "/v1/runs/r1")
    await red.send(a_run("r1", now))
    assert (await total(red)).items() >= {"runs": 2, "failed": 0, "cost": 3}.items()


async def test_absurd_figures_and_too_many_workflows_cannot_spoil_the_sums(red, monkeypatch):
    monkeypatch.setattr(run_sums, "MAX_WORKFLOWS_A_DAY", 2)
    now = time.time() - 1
    for n in range(4):
        await red.send(a_run(f"r{n}", now, workflow=f"w{n}", cost=1e308, seconds=-1))
    groups = (await red.get("/v1/overview"))["groups"]
    assert [(group["name"], group["runs"]) for group in groups] == [("(other)", 2), ("w0", 1), ("w1", 1)]


async def test_a_period_that_cannot_be_shown_is_refused(red):
    for query, cause in (({"since": "9", "until": "3"}, "must be before"), ({"since": "0"}, "1000 days")):
        assert cause in (await red.request("GET", "/v1/overview", params=query)).message


async def test_sums_outlast_their_runs_and_the_finer_expire_first(red):
    await red.send(a_run("r1", now := time.time()), a_run("from-the-future", 9e10))
    for days, widths in ((1, [60, HOUR, DAY]), (20, [HOUR, DAY]), (40, [DAY]), (800, [])):
        await sweep(red.database, Retention(), now + days * DAY)
        assert [row[1] for row in await sums_in(red)] == widths


async def test_migrating_from_version_2_gives_the_sums_that_storing_would_have(
    location, monkeypatch, tmp_path
):
    runs = some_runs(120, time.time())
    rows = [Arrival.of(json.dumps(run).encode()).row | {"namespace": "red", "received_at": 0} for run in runs]
    with monkeypatch.context() as patch:
        patch.setattr(database, "HEAD", "2")
        async with a_collector(location) as old, old.database.writing() as connection:
            await connection.execute(tables.runs.insert(), rows)
    async with a_collector(location) as migrated, a_collector(str(tmp_path / "new.sqlite")) as new:
        await new.send(*runs)
        assert await sums_in(migrated) == await sums_in(new) != []


async def test_routers_reports_are_joined_and_forgotten_when_they_stop(red):
    await beat(red)
    await beat(
        red, sender="two", standing=REPORTS["heartbeat"]["standing"] | {"tiers": {"support": "normal"}}
    )
    await red.ok("PUT", "/v1/proposals", json={"proposals": [REPORTS["proposal"]]})
    found = await red.get("/v1/overview")
    assert found["groups"][0]["tiers"] == ["large=busy", "normal"]
    assert [quota["spent"] for quota in found["quotas"]] == [212.4]
    assert found["savings"][0]["saved"] == pytest.approx(2 * 8000 * (0.001 - 0.0001))
    assert found["proposals"][0]["steps"][0]["upper"] == 0.041
    theirs = await red.with_token(TOKENS["blue"]).get("/v1/overview")
    assert [theirs[name] for name in ("groups", "quotas", "savings", "proposals")] == [[]] * 4
    assert await Reports(red.database).current("red", "router", time.time() + 61) == []


async def test_a_report_whose_sums_would_overflow_is_refused(red):
    (rollout,) = REPORTS["heartbeat"]["standing"]["rollouts"]
    absurd = {"sender": "one", "standing": {"rollouts": [rollout | {"referenceCost": 1e308}]}}
    assert "must be from 0" in (await red.request("POST", "/v1/heartbeats", json=absurd)).message


async def test_a_database_of_version_5_keeps_its_sums_reports_and_tasks(tmp_path):
    async with a_collector(shutil.copy(CONTRACTS / "database-format-5.sqlite", tmp_path)) as red:
        found = await digest(red.database, "red", Period(), STORED_AT + 1)
        assert (found.total.runs, found.total.failed) == (2, 1)
        assert found.groups[0].tiers == ["large=busy"]
        assert found.proposals[0].steps[0].to == "small+cascade-1"
        assert (await TaskStore(red.database).take_replay("red", ["support"], STORED_AT)).replay.step == "a"


async def test_a_rollout_with_no_control_is_held_against_the_plans_figure(rig):
    rig.apply(a_promised_workflow(audit={"percent": 0}), *a_measured_fleet(**rig.urls))
    await rig.catalog.keep_promises()
    run = await rig.run({"message": "hi"})
    await rig.catalog.keep_promises()
    await rig.router.heartbeats.send()
    (saving,) = json.loads((await rig.recorder.outbox.link.call("GET", "/v1/overview"))[1])["savings"]
    (reference,) = (
        one for one in rig.catalog.find("support").bundle.menus_in(None)["reply"] if one.key == "large"
    )
    assert saving["basis"] == "plan"
    assert saving["saved"] == pytest.approx(reference.cost - run.body["cost"])


async def test_a_replay_goes_once_to_a_router_that_serves_its_workflow_and_never_late(red):
    await red.send(a_run("r1"), a_run("r2", workflow="other"))
    for run in ("r2", "r1", "r1"):
        await red.ok("POST", f"/v1/runs/{run}/tasks", json=REPLAY)
    assert await beat(red) == await beat(red.with_token(TOKENS["blue"]), takesTasks=True) == {}
    replies = await asyncio.gather(*(beat(red, sender=f"s{n}", takesTasks=True) for n in range(4)))
    assert [reply["task"]["run"] for reply in replies if reply] == ["r1"]
    store, late = TaskStore(red.database), time.time() + REPLAY_WAIT_SECONDS
    assert await store.take_replay("red", ["other"], late) is None
    assert "no router took it" in (await store.of_run("red", "r2", late))[0].outcome.refusal


async def test_a_run_that_was_asked_about_is_leased_first_though_it_was_given_up_on(red):
    await red.send(a_failed_run("old", 1), a_failed_run("asked", 2), a_run("good"))
    async with red.database.writing() as connection:
        await connection.execute(tables.runs.update().where(tables.runs.c.id == "asked").values(leases=3))
    assert await red.lease(onlyAsked=True) == []
    await red.ok("POST", "/v1/runs/asked/tasks", json={"kind": "attribution"})
    assert [(await red.lease())[0]["run"] for _ in range(2)] == ["asked", "old"]
    await red.ok("PUT", "/v1/runs/asked/attribution", json={"method": "rule"})
    assert (await red.get("/v1/runs/asked/tasks"))["tasks"] == []
    for run, cause in (("asked", "already has"), ("good", "has not failed"), ("gone", "no run")):
        assert (
            cause
            in (await red.request("POST", f"/v1/runs/{run}/tasks", json={"kind": "attribution"})).message
        )


async def test_a_run_that_is_marked_right_no_longer_waits_for_attribution(red):
    await red.send(a_run("r1"))
    await red.ok("POST", "/v1/runs/r1/feedback", json={"ok": False})
    await red.ok("POST", "/v1/runs/r1/tasks", json={"kind": "attribution"})
    for ok, waiting in ((False, 1), (True, 0)):
        await red.ok("POST", "/v1/runs/r1/feedback", json={"ok": ok})
        assert len((await red.get("/v1/runs/r1/tasks"))["tasks"]) == waiting


async def test_a_task_stays_small_and_only_its_own_namespace_can_finish_it(red):
    await red.send(a_run("r1"))
    many = [f"step_number_{n}" for n in range(5000)]
    refused = await red.request("POST", "/v1/runs/r1/tasks", json=REPLAY | {"replay": {"again": many}})
    assert refused.message == "the replay is larger than 32 KiB"
    (task,) = (await red.ok("POST", "/v1/runs/r1/tasks", json=REPLAY))["tasks"]
    path, replayed = f"/v1/tasks/{task['id']}", {"id": "r2", "replayOf": "r1", "status": "succeeded"}
    await red.with_token(TOKENS["blue"]).ok("PUT", path, json={"replayed": replayed})
    assert (
        await red.request("PUT", path, json={"replayed": replayed | {"outputs": {"a": many}}})
    ).status == 413
    assert (await red.get("/v1/runs/r1/tasks"))["tasks"] == [task]
    await red.ok("PUT", path, json={"replayed": replayed | {"reused": many}})
    (task,) = (await red.get("/v1/runs/r1/tasks"))["tasks"]
    assert task["outcome"]["replayed"].items() >= (replayed | {"reused": []}).items()


async def test_a_browser_may_change_a_run_only_from_the_pages_own_origin(red):
    await red.send(a_run())
    elsewhere, as_json = {"Origin": "http://other.example"}, {"Content-Type": "application/json"}
    for headers, status in (
        ({}, 200),
        (elsewhere | {"Sec-Fetch-Site": "same-origin"}, 200),  # behind a proxy, under its name
        (elsewhere | as_json, 200),  # the same over plain HTTP
        (elsewhere, 403),
        (elsewhere | {"Sec-Fetch-Site": "same-site"}, 403),
        (elsewhere | as_json | {"Sec-Fetch-Site": "cross-site"}, 403),
    ):
        reply = await red.with_headers(headers).request("POST", "/v1/runs/r1/feedback", data='{"ok": true}')
        assert reply.status == status, headers
