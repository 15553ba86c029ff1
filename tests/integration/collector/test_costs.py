"""From a router's calls to `shunter costs`."""

import asyncio
import csv
import io
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from shunter.cli.main import app
from shunter.router.recording import recorder
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.workflow import Capture
from tests.support.collector import TOKENS, CollectorProcess
from tests.support.factories import a_backend, a_workflow, compiled, llm
from tests.support.promises import ALWAYS, a_cascade, a_measured_fleet, a_promised_workflow, an_option
from tests.support.rig import a_rig
from tests.support.waiting import eventually

SAID = [{"role": "user", "content": "one two three"}]


async def call(rig, model="large", path="/v1/chat/completions", **body):
    async with rig.http.post(path, json={"model": model, "messages": SAID} | body) as reply:
        await reply.read()
        assert reply.status == 200


async def rows(rig, by):
    return (await rig.request("GET", f"/v1/costs?by={by}")).body["rows"]


async def calls(rig, by):
    return {tuple(row[name] for name in by.split(",")): row["calls"] for row in await rows(rig, by)}


async def own_counts(rig, backend):
    async with rig.http.get(rig.urls[backend].removesuffix("/v1") + "/metrics") as reply:
        families = text_string_to_metric_families(await reply.text())
    found = {sample.name: sample.value for family in families for sample in family.samples}
    return [found["vllm:prompt_tokens_total"], found["vllm:generation_tokens_total"]]


async def costs(server, *args):
    return await asyncio.to_thread(CliRunner().invoke, app, ["costs", *args, "--server", server])


async def test_totals_are_the_backends_own_token_counts():
    async with a_rig(collector=True, recording=Recording(Capture(), 0.5)) as rig:
        rig.apply(a_workflow())
        run = (await rig.run({"message": "hello there"})).body["id"]
        assert (await rig.request("POST", f"/v1/runs/{run}/replays", json={})).status == 200
        for stream in (False, True) * 3:
            await call(rig, "small", stream=stream)
            await call(rig, "small", "/v1/messages", stream=stream, max_tokens=9)
            await call(rig, "workflow:support/reply", stream=stream)
        await call(rig, "small", "/v1/messages/count_tokens")
        rig.apply(a_promised_workflow(), *a_measured_fleet(**rig.urls))
        await rig.run({"message": "audited"})
        await eventually(lambda: not rig.router.auditor.under_way)

        found = {
            row["backend"]: [row["inputTokens"], row["outputTokens"]] for row in await rows(rig, "backend")
        }
        assert found == {name: await own_counts(rig, name) for name in ("large", "small")}
        assert await calls(rig, "workflow,step,caller") == {
            ("", "", ""): 12,
            ("support", "topic", ""): 2,
            ("support", "reply", ""): 9,
            ("support", "reply", "(audit)"): 1,
        }


async def test_a_verifiers_partner_is_counted_under_its_own_backend(rig):
    cascade = an_option(a_cascade("small", "large", gates=[ALWAYS]), calls={"small": 1, "large": 0.1})
    rig.apply(a_promised_workflow(audit={"percent": 0.001}), *a_measured_fleet(cascade, **rig.urls))
    await rig.run({"message": "hi"})
    found = await calls(rig, "backend,caller")
    assert [found["small", ""], found["large", ""]] == [1, 1]


async def test_steps_that_an_application_makes_up_share_one_label(rig):
    rig.apply(a_workflow())
    for name in "abc":
        await call(rig, f"workflow:support/{name}")
    assert await calls(rig, "step") == {("(unknown)",): 3}


async def test_sums_are_sent_unasked(monkeypatch):
    monkeypatch.setattr(recorder, "COSTS_SECONDS", 0.01)
    async with a_rig(collector=True) as rig:
        rig.apply(a_workflow())
        await call(rig)

        async def counted():
            return json.loads((await rig.recorder.outbox.link.call("GET", "/v1/costs"))[1])["total"]["calls"]

        assert await eventually(counted) == 1


async def test_a_report_whose_receipt_was_lost_is_counted_once(rig, monkeypatch):
    link, lost = type(rig.recorder.outbox.link), []
    deliver = link.call

    async def lose_two(self, method, target, body=None):
        reply = await deliver(self, method, target, body)
        if (method, target) == ("POST", "/v1/costs") and len(lost) < 2:
            lost.append(body)
            raise RunError(Code.COLLECTOR_UNAVAILABLE, "the connection was cut")
        return reply

    monkeypatch.setattr(link, "call", lose_two)
    rig.apply(a_workflow())
    await call(rig)
    await eventually(rig.recorder.flush_costs)
    assert len(lost) == 2
    assert await calls(rig, "backend") == {("large",): 1}


async def test_the_command_prints_a_table_json_and_csv(rig):
    assert (await costs(rig.url)).output == "No call was counted.\n"
    rig.apply(a_workflow())
    await rig.run({"message": "hi"})
    await call(rig, "small")
    table = [line.split()[:3] for line in (await costs(rig.url)).output.splitlines()]
    assert table[:3] == [["WORKFLOW", "BACKEND", "CALLS"], ["support", "large", "2"], ["-", "small", "1"]]
    flags = "--by", "namespace", "--by", "step", "--since", "2h", "-o"
    as_json = json.loads((await costs(rig.url, *flags, "json")).output)
    as_csv = csv.DictReader(io.StringIO((await costs(rig.url, *flags, "csv")).output))
    assert list(as_csv) == [{name: str(value) for name, value in row.items()} for row in as_json["rows"]]
    assert as_json["total"]["calls"] == 3


async def test_a_router_does_not_answer_for_other_namespaces(rig):
    assert "only for its own namespace" in str((await costs(rig.url, "-A")).exception)


@pytest.mark.parametrize("args", ["--by team", "-n a -A", "-n é", "--since 1h --until 2h", "--since soon"])
async def test_wrong_flags_are_refused(args):
    assert (await costs("127.0.0.1:1", *args.split())).exit_code == 2


async def test_a_shared_routers_callers_are_counted_through_an_outage_and_a_restart(
    rig, tmp_path, start_router
):
    (keys := tmp_path / "keys").mkdir()
    for name in ("shop", "desk"):
        (keys / name).write_text(f"the-key-of-the-{name}")
    collector = CollectorProcess(tmp_path, tmp_path / "runs.sqlite")
    bundle = compiled(a_workflow(llm("a"), backends=["large"]), a_backend(url=rig.urls["large"])).release.text
    flags = "--collector", collector.url, "--keys", keys, "--host", "127.0.0.1", "--linger-seconds", "0"

    def count():
        router = start_router(*flags, token=TOKENS["red"], mounted={"support": bundle})
        router.ask("/v1/workflows/support/runs", {}, "the-key-of-the-shop")
        router.ask("/v1/chat/completions", {"model": "large", "messages": SAID}, "the-key-of-the-desk")
        router.stop()
        with collector:
            router.start()
            router.ask("/v1/workflows/support/runs", {}, "the-key-of-the-shop")
            router.stop()
            return collector.ask("/v1/costs?by=caller", token=TOKENS["red"]).json["rows"]

    assert {row["caller"]: row["calls"] for row in await asyncio.to_thread(count)} == {"shop": 2, "desk": 1}
