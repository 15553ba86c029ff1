"""With no cluster, the router learns of other callers' load from the same monitor."""

import asyncio
from urllib.parse import unquote

import pytest

from shunter.cli.inspection.router import read_router
from shunter.cli.local.server import LocalServer
from shunter.planner.fleet import control
from shunter.runtime.prometheus import PrometheusSettings
from testbed.processes import closed_address
from tests.support.cli import save, shunter
from tests.support.factories import NOWHERE, a_backend, a_fleet, a_workflow, llm
from tests.support.prometheus import capture
from tests.support.waiting import eventually


def files(tmp_path, url):
    return [str(save(tmp_path / "w.yaml", a_workflow(llm("a"), backends=["large"]), a_backend(url=url)))]


async def test_the_router_hears_of_a_queue_that_others_caused(exporter, tmp_path, monkeypatch):
    exporter.text, heard = capture(num_requests_running=8, num_requests_waiting=40), []
    server = LocalServer(files(tmp_path, f"{exporter.url}/v1"))
    monkeypatch.setattr(
        server.catalog.traffic, "absorb", lambda news, _: heard.append(news.backends["large"])
    )
    async with server.serving(0):
        load = await eventually(lambda: heard and heard[-1].slots and heard[-1])
    assert (load.waiting, load.outstanding, load.slots) == (40, 48, 8)


async def test_given_a_prometheus_it_asks_for_the_series_of_the_backend_s_host(exporter, tmp_path):
    server = LocalServer(
        files(tmp_path, NOWHERE), None, PrometheusSettings(exporter.url, None, None, None, "")
    )
    async with server.serving(0):
        path, _ = (await eventually(lambda: exporter.requests))[0]
    assert f'instance="{closed_address()}"' in unquote(path)


@pytest.mark.parametrize("flag", ["--prometheus-url=prometheus:9090", "--prometheus-tenant=team"])
async def test_a_mistaken_prometheus_option_is_a_clear_error(tmp_path, flag):
    result = await shunter("serve", "-f", *files(tmp_path, NOWHERE), flag)
    assert result.code == 1
    assert "prometheus" in result.err.lower()


async def test_a_queue_in_a_backend_s_metrics_switches_the_tier_and_status_shows_both(exporter, tmp_path):
    exporter.text = capture(num_requests_running=0, num_requests_waiting=0)
    server = LocalServer(files(tmp_path, f"{exporter.url}/v1"))
    async with server.serving(0) as url:

        async def tier():
            return (await read_router(url)).workflows[0].tier

        async def is_pressed():
            return await tier() == "large=overloaded"

        assert await tier() == "normal"
        exporter.text = capture(num_requests_running=8, num_requests_waiting=4000)
        await eventually(is_pressed)
        shown = await shunter("status", "--server", url)
    rows = [line.split() for line in shown.out.splitlines()]
    assert ["large", "large", "Direct", "8", "4000"] in [row[:5] for row in rows]
    assert ["support", server.catalog.workflows["support"].release.revision, "large=overloaded"] in rows


async def test_overload_is_divided_by_prices_and_a_failed_solve_keeps_them(tmp_path, monkeypatch):
    _, *others = a_fleet()
    path = save(tmp_path / "w.yaml", a_workflow(), a_backend("large", 10, concurrencyPerReplica=4), *others)
    server, clock, failures = LocalServer([str(path)]), asyncio.get_running_loop().time, []
    traffic = server.catalog.traffic
    monkeypatch.setattr(traffic, "work", lambda _: {"support": 40})

    def fail(question):
        failures.append(question)
        raise MemoryError

    async with server.serving(0):
        allotment = await eventually(lambda: traffic.allotment("support", clock()))
        assert allotment.prices["large"] > 0
        monkeypatch.setattr(control, "answer", fail)
        await eventually(lambda: len(failures) >= 2)
        assert traffic.allotment("support", clock()) == allotment
