"""Routers and collectors as real processes, killed and starved."""

import asyncio
import resource
import shutil

import aiohttp
import pytest

from shunter.router.recording.spool import Spool
from shunter.spec.formats.batch import HEADER
from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import wait_until
from tests.support.collector import TOKENS, Caller, CollectorProcess, a_collector, a_run
from tests.support.factories import a_workflow, compiled
from tests.support.files import CONTRACTS
from tests.support.waiting import eventually


def echo(**spec):
    return {"support": compiled(a_workflow({"name": "a", "value": "inputs.text"}, **spec)).release.text}


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


async def test_killing_the_collector_under_load_loses_nothing_that_it_acknowledged(location, tmp_path, http):
    acknowledged = set()

    async def send(caller, sender):
        for batch in range(2000):
            runs = [a_run(f"{sender}-{batch}-{n}") for n in range(10)]
            try:
                await caller.send(*runs)
            except aiohttp.ClientError:
                return
            acknowledged.update(run["id"] for run in runs)
        pytest.fail("the collector was not killed")

    with CollectorProcess(tmp_path, location) as collector:
        caller = Caller(http, collector.url, TOKENS["red"])
        senders = asyncio.gather(*(send(caller, sender) for sender in range(6)))
        await eventually(lambda: len(acknowledged) >= 500)
        collector.kill()
        await senders
    async with a_collector(location) as restarted:
        assert acknowledged <= set(await restarted.every_id())


async def test_runs_outlast_an_outage_and_a_killed_router_and_are_flushed_on_sigterm(
    tmp_path, start_router, http
):
    collector = CollectorProcess(tmp_path, tmp_path / "runs.sqlite")
    router = start_router("--collector", collector.url, token=TOKENS["red"], mounted=echo())

    def run():
        return router.run(inputs={"text": "private"}).json["id"]

    def spooled():
        return b"".join(path.read_bytes() for path in (router.root / "state").glob("spool/*.batch"))

    runs = [run() for _ in range(20)]
    assert router.ask(f"/v1/runs/{runs[0]}").json["error"]["code"] == "collector_unavailable"
    await eventually(lambda: runs[-1].encode() in spooled())
    router.kill()
    assert b"private" not in spooled()  # content is opt-in
    with collector:
        router.start()
        runs.append(run())
        assert router.stop() == 0
        assert sorted(await Caller(http, collector.url, TOKENS["red"]).every_id()) == sorted(runs)
    assert list((router.root / "state" / "spool").iterdir()) == []


def test_full_disks_fail_no_request_and_lose_nothing_while_memory_lasts(tmp_path, start_router):
    def limit_files(process, size):
        """The kernel then refuses its writes, as on a full disk."""
        resource.prlimit(process._process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with CollectorProcess(tmp_path, tmp_path / "runs.sqlite") as collector:
        mounted = echo(capture={"content": True})
        router = start_router("--collector", collector.url, token=TOKENS["red"], mounted=mounted)
        limit_files(router, 8192)
        limit_files(collector, 8192)
        replies = [router.run(inputs={"text": "x" * 10_000}) for _ in range(20)]
        assert {reply.status for reply in replies} == {200}
        wait_until(
            lambda: "wait in memory" in router.log and "answered 503" in router.log, "both disks to refuse"
        )
        limit_files(collector, resource.RLIM_INFINITY)
        wait_until(lambda: len(router.ask("/v1/runs").json.get("runs", ())) == 20, "the runs to arrive")
        assert router.metric("shunter_trajectories_dropped_total") == 0
        assert router.metric("shunter_trajectories_sent_total") == 20


async def test_a_spool_and_a_database_of_the_first_format_are_still_read(red, tmp_path):
    shutil.copytree(CONTRACTS / "spool-format-1", tmp_path / "spool")
    shutil.copy(CONTRACTS / "database-format-1.sqlite", tmp_path)
    spool = Spool(tmp_path / "spool", 10**6)
    await spool.recover()
    (batch,) = spool.batches
    assert (data := await spool.read(batch)).startswith(HEADER)
    assert (await red.ok("POST", "/v1/trajectories", data=data))["rejected"] == 0
    async with a_collector(str(tmp_path / "database-format-1.sqlite")) as old:
        (run,) = await old.ids()
        stored = await old.get(f"/v1/runs/{run}")
        assert (stored["failure"], stored["attribution"]["step"]) == ("feedback", "topic")
        assert stored["steps"] == (await red.get(f"/v1/runs/{run}"))["steps"]
        assert stored["steps"][0]["content"]["output"] == "hello"
        assert await old.get(f"/v1/runs/{run}/bundle") == await red.get(f"/v1/runs/{run}/bundle")


async def test_in_a_cluster_a_token_speaks_for_its_own_namespace(installed_chart, namespace, tmp_path, http):
    kubeconfig = installed_chart.kubeconfig_for(SYSTEM_NAMESPACE, "shunter-collector")
    with CollectorProcess(tmp_path, tmp_path / "runs.sqlite", "--kubeconfig", kubeconfig) as collector:
        ours, theirs, for_another_use = (
            Caller(http, collector.url, installed_chart.token(where, "default", audience=audience))
            for where, audience in ((namespace, "shunter"), ("default", "shunter"), (namespace, "other"))
        )
        await ours.send(a_run())
        assert (await ours.ids(), await theirs.ids()) == (["r1"], [])
        assert (await for_another_use.request("GET", "/v1/runs")).status == 401
        assert collector.stop() == 0


def test_a_shared_router_takes_feedback_on_another_replicas_run(tmp_path, start_router):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "app").write_text(key := "the-key-of-the-application")
    with CollectorProcess(tmp_path, tmp_path / "runs.sqlite") as collector:
        flags = "--collector", collector.url, "--keys", tmp_path / "keys", "--host", "127.0.0.1"
        one, other = (start_router(*flags, token=TOKENS["red"], mounted=echo()) for _ in range(2))
        run = one.ask("/v1/workflows/support/runs", {"inputs": {"text": "hi"}}, key).json["id"]
        assert other.ask("/v1/runs").status == 401
        feedback = wait_until(
            lambda: other.ask(f"/v1/runs/{run}/feedback", {"ok": False}, key).json.get("failure"), "feedback"
        )
        assert feedback == "feedback"
