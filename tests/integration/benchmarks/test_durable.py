import asyncio

from benchmarks.durable import faults
from benchmarks.durable.__main__ import beside_langgraph, new_database, under_faults
from benchmarks.durable.trials import WRITES, Trial
from testbed.postgres import serve_postgres


async def test_no_fault_repeats_a_write_or_loses_a_run():
    figures = await under_faults([None], 1, [faults.ROUTER_PAUSED], quick=True)
    assert figures["writes_repeated"] == 0
    assert figures["runs_lost"] == 0
    assert {"before create", "after append", "after answer", "before finish", "call write"} <= figures[
        "faults_at"
    ].keys()


def test_a_second_write_and_a_missing_one_are_counted():
    trial = Trial("order", None, asyncio.Event(), result={"outputs": {"paid": 40}})
    trial.writes.update([*WRITES[1:], "pay"])
    assert trial.writes_repeated == 1
    assert trial.outcome == "lost"


async def test_both_contestants_run_both_chains():
    with serve_postgres("fsync=off") as server:
        figures = await beside_langgraph(await new_database(server, "steps"), 1)
    assert figures["step_ms"].keys() >= {"model", "write"}
