"""The refund example under `shunter serve`, which is killed while the run waits."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE

import aiohttp

from testbed.processes import free_port
from tests.support.cli import EXAMPLES, SHUNTER, serving
from tests.support.waiting import eventually


async def test_a_refund_outlives_its_server_and_is_paid_once(rig, tmp_path):
    port, files = free_port(), tmp_path / "refund.yaml"
    text = (EXAMPLES / "refund" / "workflow.yaml").read_text().replace(":8400", f":{port}")
    files.write_text(
        text.replace("http://127.0.0.1:8000/v1", rig.urls["small"]).replace("simulated", "small")
    )
    flags = "-f", str(files), "--data", str(tmp_path / "data")
    shop = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLES / "refund" / "shop.py", "--port", str(port), stdout=DEVNULL, stderr=DEVNULL
    )
    first = await asyncio.create_subprocess_exec(SHUNTER, "serve", "--port=0", "-ojson", *flags, stdout=PIPE)
    http = aiohttp.ClientSession()

    async def ask(url, body=None, **headers):
        try:
            async with http.request("POST" if body else "GET", url, json=body, headers=headers) as reply:
                return {"reply": await reply.json()}
        except aiohttp.ClientConnectionError:
            return None

    async def start(url):
        body = {"inputs": {"order": "7", "complaint": "Two mugs came broken."}}
        return (await ask(f"{url}/v1/workflows/refund/runs", body, **{"Idempotency-Key": "order-7"}))["reply"]

    try:
        await eventually(lambda: ask(f"http://127.0.0.1:{port}/refunds"))
        waiting = await start(json.loads(await first.stdout.readline())["url"])
        assert waiting["approvals"][0]["prompt"] == "Refund order 7? Two mugs came broken."
        first.kill()
        await first.wait()
        async with serving(*flags) as (_, url):
            await ask(f"{url}/v1/runs/{waiting['id']}/approvals/approve", {"approved": True, "by": "ana"})
            ended = await start(url)  # the same key, so it waits for the same run
        paid, notices = [await ask(f"http://127.0.0.1:{port}/{path}") for path in ("refunds", "notices")]
    finally:
        await http.close()
        for process in (shop, first):
            if process.returncode is None:
                process.kill()
            await process.wait()
    assert ended["id"] == waiting["id"]
    assert "we refunded 36" in ended["outputs"]["reply"]
    assert paid["reply"] == [{"order": "7", "amount": 36, "approvedBy": "ana"}]
    assert len(notices["reply"]) == 1
    assert rig.model_calls == 2
