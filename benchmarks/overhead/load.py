"""Sends requests to one server on loopback, checks each answer, and reads what they cost that server."""

import asyncio
import itertools
import re
import secrets
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import psutil

from benchmarks.overhead.shape import (
    ANSWER,
    CHAT_PATH,
    LAST,
    MESSAGES_PATH,
    MODEL,
    PACED,
    RESPONSES_PATH,
    RUN_PATH,
    instructions,
)

CONCURRENCY = 32
API_KEY = f"sk-{secrets.token_hex(32)}"  # sent to all, since LiteLLM does not start without one


@dataclass(frozen=True)
class Call:
    path: str
    body: bytes
    tagged: bool = False  # each is sent under a run id of its own


def _chat(text: str, **more: Any) -> bytes:
    return orjson.dumps({"model": MODEL, "messages": [{"role": "user", "content": text}], **more})


_QUESTION = "Where is my wagon?"
PLAIN = Call(CHAT_PATH, _chat(_QUESTION))
LARGE = Call(CHAT_PATH, _chat(f"{_QUESTION}\n" * (100_000 // (len(_QUESTION) + 1))))
STREAM = Call(CHAT_PATH, _chat(PACED, stream=True))
PLANNED = Call(CHAT_PATH, _chat(_QUESTION, model="workflow:own/reply"), tagged=True)
_INSTRUCTED = [
    {"role": "system", "content": instructions(117, "Monday")},
    {"role": "user", "content": _QUESTION},
]
MATCHED = Call(CHAT_PATH, _chat(_QUESTION, messages=_INSTRUCTED))
RESPONSES = Call(RESPONSES_PATH, orjson.dumps({"model": MODEL, "input": PACED, "stream": True}))
MESSAGES = Call(MESSAGES_PATH, _chat(PACED, stream=True, max_tokens=500))
RUN = Call(RUN_PATH, orjson.dumps({"inputs": {"question": _QUESTION}, "outputs": [LAST]}))


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    pid: int

    def cpu_seconds(self) -> float:
        return float(sum(times.user + times.system for times in (p.cpu_times() for p in self._family())))

    def rss_mib(self) -> float:
        return float(sum(process.memory_info().rss for process in self._family()) / 2**20)

    def peak_mib(self) -> float:
        """The sum of each process's highest resident set. Only Linux keeps that."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self._family())
        return sum(int(kib) for text in statuses for kib in re.findall(r"VmHWM:\s*(\d+)", text)) / 1024

    def _family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]


async def send(url: str, calls: Iterable[Call], concurrency: int = CONCURRENCY) -> list[float]:
    """The seconds that each call took. A wrong answer ends the benchmark."""
    waiting, latencies = iter(calls), list[float]()

    async def caller(session: aiohttp.ClientSession) -> None:
        for call in waiting:
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {API_KEY}"}
            if call.tagged:
                headers["Shunter-Run"] = uuid.uuid4().hex
            began = time.perf_counter()
            async with session.post(url + call.path, data=call.body, headers=headers) as reply:
                body = await reply.read()
            latencies.append(time.perf_counter() - began)
            if reply.status != 200 or ANSWER.encode() not in body:
                raise RuntimeError(f"{url}{call.path} answered {reply.status}: {body[-400:]!r}")

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(caller(session) for _ in range(concurrency)))
    return latencies


def for_seconds(calls: Sequence[Call], seconds: float, at_least: int = CONCURRENCY) -> Iterator[Call]:
    end = time.monotonic() + seconds
    for count, call in enumerate(itertools.cycle(calls)):
        if count >= at_least and time.monotonic() >= end:
            return
        yield call


async def cpu_ms(server: Server, call: Call, seconds: float, settle: float) -> float:
    """Per request. The wait at the end lets work that a request leaves behind be counted."""
    before = server.cpu_seconds()
    count = len(await send(server.url, for_seconds([call], seconds)))
    await asyncio.sleep(settle)
    return 1000 * (server.cpu_seconds() - before) / count
