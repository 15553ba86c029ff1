"""Hourly sums, on SQLite and PostgreSQL."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from shunter.collector.store import costs as store
from shunter.collector.store import database
from shunter.collector.store.retention import Retention, sweep
from shunter.collector.store.tables import bundles, cost_senders, runs
from tests.support.collector import TOKENS, a_collector, a_run, a_sum
from tests.support.files import CONTRACTS

DAY = 86_400


async def test_a_report_counts_once_however_often_and_late_it_comes(red):
    await asyncio.gather(*(red.report(a_sum(1)) for _ in range(5)))
    await red.report(a_sum(10), number=2)
    await red.report(a_sum(1))
    await red.report(a_sum(100), sender="another")
    assert await red.calls("backend") == {"large": 111}


async def test_replicas_that_are_sent_the_same_reports_count_each_once(red, location):
    async def send(to, sender):
        for number in range(1, 6):
            await to.report(a_sum(backend="a"), a_sum(backend="b"), sender=sender, number=number)

    async with a_collector(location) as other:
        await asyncio.gather(*(send(to, sender) for to in (red, other) for sender in "xy"))
    assert await red.calls("backend") == {"a": 10, "b": 10}


async def test_a_namespace_neither_sees_nor_silences_another(red):
    blue = red.with_token(TOKENS["blue"])
    await blue.report(a_sum(5), number=99)
    await red.report(a_sum(1))
    assert await red.calls("namespace") == {"red": 1}
    assert (await red.within("blue").request("GET", "/v1/costs")).code == "forbidden"
    assert (await red.within("*").request("GET", "/v1/costs")).code == "forbidden"


async def test_a_charge_to_another_namespace_stays_with_a_sender_that_has_no_right_to_it(red):
    await red.report(a_sum(namespace="blue", caller="app"))
    assert await red.calls("caller") == {"blue/app": 1}
    assert await red.with_token(TOKENS["blue"]).calls("caller") == {}


async def test_a_period_is_widened_to_whole_hours(red):
    await red.report(*(a_sum(10**hour, hour=3600 * hour) for hour in range(4)))
    found = await red.get("/v1/costs", since=3700, until=7300)
    assert found["total"]["calls"] == 110
    assert [found["since"], found["until"]] == [3600, 10_800]
    assert (await red.get("/v1/costs", until=3600))["total"]["calls"] == 1


async def test_rows_have_the_labels_asked_for_with_the_dearest_first(red):
    await red.report(
        *(a_sum(n, workflow=w, step=s) for n, w, s in ((1, "a", "x"), (1, "a", "y"), (3, "b", "x")))
    )
    rows = (await red.ok("GET", "/v1/costs?by=workflow&by=backend"))["rows"]
    assert [(row["workflow"], row["backend"], row["cost"]) for row in rows] == [
        ("b", "large", 0.3),
        ("a", "large", 0.2),
    ]
    assert await red.calls("step", workflow="b") == {"x": 3}


async def test_labels_past_an_hours_room_are_merged_and_still_counted(red, monkeypatch):
    monkeypatch.setattr(store, "MAX_ROWS_AN_HOUR", 2)
    await red.report(
        a_sum(caller="語" * 500, step="語" * 500, hour=0), *(a_sum(caller=name, hour=0) for name in "abc")
    )
    await red.report(*(a_sum(caller=name, hour=0) for name in "za"), number=2)
    assert await red.calls("caller") == {"(other)": 3, "a": 2, "b": 1}


@pytest.mark.parametrize(
    ("change", "status"),
    [({"format": 2}, 415), ({"sums": [a_sum(-1)]}, 400), ({"sums": [a_sum(caller="\0")]}, 400)],
)
async def test_a_report_that_cannot_be_read_is_refused(red, change, status):
    report = {"sender": "one", "number": 1, "sums": []} | change
    assert (await red.request("POST", "/v1/costs", json=report)).status == status


async def test_costs_outlast_runs_and_expire_in_their_own_time(red):
    await red.send(a_run())
    await red.report(a_sum())
    await sweep(red.database, Retention(), time.time() + 400 * DAY)
    assert await red.ids() == []
    await red.report(a_sum())
    assert await red.calls("backend") == {"large": 1}
    await sweep(red.database, Retention(), time.time() + 732 * DAY)
    assert await red.calls("backend") == {}
    async with red.database.reading() as connection:
        assert (await connection.execute(sa.select(cost_senders))).all() == []


async def test_a_database_of_version_2_keeps_its_runs_and_begins_to_count(location, monkeypatch):
    released = f"file:{CONTRACTS / 'database-format-2.sqlite'}?immutable=1"
    with monkeypatch.context() as patch, closing(sqlite3.connect(released, uri=True)) as source:
        patch.setattr(database, "HEAD", "2")
        source.row_factory = sqlite3.Row
        async with a_collector(location) as old:
            async with old.database.writing() as connection:
                for table in (runs, bundles):
                    await connection.execute(
                        table.insert(), list(map(dict, source.execute(f"SELECT * FROM {table}")))
                    )
            (run,) = await old.ids()
            before = await old.get(f"/v1/runs/{run}")
    async with a_collector(location) as new:
        assert await new.get(f"/v1/runs/{run}") == before
        assert await new.calls("backend") == {}
        await new.ok("POST", "/v1/costs", data=(CONTRACTS / "costs-format-1.json").read_bytes())
        assert await new.calls("backend") == {"models/large": 3}


async def test_the_releases_own_file_is_migrated(tmp_path):
    (file := tmp_path / "runs.sqlite").write_bytes((CONTRACTS / "database-format-2.sqlite").read_bytes())
    async with a_collector(str(file)) as new:
        await new.report(a_sum())
        assert await new.calls("backend") == {"large": 1}
        assert len(await new.ids()) == 1
