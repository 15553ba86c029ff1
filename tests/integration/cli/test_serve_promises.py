"""`shunter serve` keeps a promise by itself."""

import asyncio
import json

from tests.support.cli import shunter
from tests.support.processes import Process
from tests.support.promises import a_measured_fleet, a_promised_workflow
from tests.support.waiting import eventually


async def test_a_cheap_backend_that_turns_bad_is_rolled_back_and_stays_so(rig, tmp_path):
    items = [a_promised_workflow(), *a_measured_fleet(**rig.urls)]
    written = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    (files := tmp_path / "all.json").write_text(written)

    async def backend():
        run = await asyncio.to_thread(server.ask, "/v1/workflows/support/runs", {"inputs": {"message": "hi"}})
        return run.json["steps"][0]["backend"]

    async def is_back():
        return await backend() == "large"

    with Process(tmp_path / "log", "serve", "-f", files, "--data", tmp_path / "data") as server:
        assert [await backend() for _ in range(3)] == ["small"] * 3
        await eventually(lambda: server.ask("/v1/status").json["promises"][0]["audited"])
        assert " holds" in (await shunter("status", "--server", server.url)).out

        rig.small.responder = lambda request: "nonsense"
        await eventually(is_back)
        assert "a promise of support is broken" in server.log

        await asyncio.to_thread(server.stop)
        server.start()
        assert await backend() == "large"
        shown = (await shunter("status", "--server", server.url)).out
        assert 'AgentWorkflow support: DisagreementOverLimit: step "reply" is back on large' in shown
        print(shown)
    assert files.read_text() == written
    assert (tmp_path / "data" / ".gitignore").exists()
