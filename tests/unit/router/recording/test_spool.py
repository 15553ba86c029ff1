"""The spool's limits."""

from types import SimpleNamespace

import pytest

from shunter.router.recording import spool as spooling
from shunter.router.recording.spool import Spool, claimed_folder


@pytest.mark.parametrize(("writable", "reason"), [(True, "spool_full"), (False, "disk_error")])
async def test_the_spool_drops_its_oldest_past_its_limit_and_counts_them(
    tmp_path, monkeypatch, writable, reason
):
    monkeypatch.setattr(spooling, "MEMORY_BYTES", 30_000)
    (tmp_path / "file").touch()
    spool = Spool(tmp_path / "spool", 30_000) if writable else Spool(tmp_path / "file" / "spool", 10**6)
    for n in range(5):
        await spool.put(b"%d" % n * 10_000, 7)
    assert [(await spool.read(batch))[:1] for batch in list(spool.batches)] == [b"2", b"3", b"4"]
    assert (spool.dropped, len(list(tmp_path.glob("spool/*")))) == ({reason: 14}, 3 * writable)


async def recovered(folder):
    await (spool := Spool(folder, 10**6)).recover()
    return [await spool.read(batch) for batch in spool.batches]


async def test_a_claim_leaves_the_batches_of_a_live_one_alone(tmp_path):
    with claimed_folder(tmp_path) as first:
        await Spool(first, 10**6).put(b"a", 1)
        with claimed_folder(tmp_path) as second:
            assert (await recovered(first), await recovered(second)) == ([b"a"], [])


async def test_a_claim_takes_over_what_all_ended_ones_left_in_order(tmp_path):
    with claimed_folder(tmp_path) as first, claimed_folder(tmp_path) as second:
        await Spool(second, 10**6).put(b"a", 1)
        await Spool(first, 10**6).put(b"b", 1)
    with claimed_folder(tmp_path) as third:
        assert await recovered(third) == [b"a", b"b"]


async def test_trajectories_are_dropped_before_costs(tmp_path):
    spool = Spool(tmp_path, 30_000)
    await spool.put(b"costs", 3, costs=True)
    for _ in range(5):
        await spool.put(b"r" * 10_000, 1)
    assert len(spool.reports) == 1


async def test_costs_that_nobody_takes_leave_trajectories_half_of_the_spool(tmp_path):
    spool = Spool(tmp_path, 40_000)
    await spool.put(b"r" * 10_000, 1)
    for _ in range(5):
        await spool.put(b"c" * 10_000, 3, costs=True)
    assert len(spool.batches) == 1
    assert spool.dropped_calls == {"spool_full": 6}


async def test_reports_are_recovered_in_order_though_the_clock_was_set_back(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "time", SimpleNamespace(time_ns=iter([30, 20, 10]).__next__))
    spool = Spool(tmp_path, 10**6)
    for calls in (1, 2, 3):
        await spool.put(b"costs", calls, costs=True)
    await (later := Spool(tmp_path, 10**6)).recover()
    assert [report.count for report in later.reports] == [1, 2, 3]
