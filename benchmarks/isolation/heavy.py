"""Sends a heavy load, and says how each of its calls ended."""

import asyncio
import io
import re
from collections import Counter

import aiohttp

from benchmarks.isolation.kinds import Load

ANSWERED, FAILED = "answered", "failed"  # any other outcome is the code of a refusal

_REFUSALS = (400, 413, 422, 503)
_CODE = re.compile(rb'"code":"(\w+)"')


async def send(url: str, load: Load, status: int, hold_seconds: float) -> Counter[str]:
    """A caller that does not read leaves after `hold_seconds`."""

    async def call(session: aiohttp.ClientSession) -> str:
        try:
            async with session.post(load.path, data=io.BytesIO(load.body)) as reply:
                if reply.status == 200 and not load.reads:
                    await asyncio.sleep(hold_seconds)
                    return ANSWERED
                body = await reply.read()
        except aiohttp.ClientError:
            return FAILED
        if reply.status == status and load.expected.encode() in body:
            return ANSWERED
        code = _CODE.search(body) if reply.status in _REFUSALS else None
        return code[1].decode() if code else FAILED

    connector, headers = aiohttp.TCPConnector(limit=0), {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(url, connector=connector, headers=headers) as session:
        return Counter(await asyncio.gather(*(call(session) for _ in range(load.callers))))
