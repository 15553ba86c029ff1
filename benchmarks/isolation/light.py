"""The light caller. Run with the router's address; it prints a line of JSON for each call."""

import asyncio
import gc
import json
import sys
import time

import aiohttp
import uvloop

from benchmarks.isolation.kinds import LIGHT, run_path
from benchmarks.overhead.shape import ANSWER

PAUSE_SECONDS = 0.01
PATIENCE = aiohttp.ClientTimeout(total=10)


async def keep_calling(url: str) -> None:
    async with aiohttp.ClientSession(url, timeout=PATIENCE) as session:
        while True:
            began = time.monotonic()  # the same clock in every process
            try:
                async with session.post(run_path(LIGHT), json={"inputs": {"message": "Hello"}}) as reply:
                    ok = ANSWER.encode() in await reply.read() and reply.status == 200
            except (aiohttp.ClientError, TimeoutError):
                ok = False
            print(json.dumps([began, time.monotonic() - began, ok]), flush=True)
            await asyncio.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    gc.freeze()  # or its own collections would read as stalls
    uvloop.run(keep_calling(sys.argv[1]))
