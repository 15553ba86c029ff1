"""Limits of a process, and loops beside its own."""

import asyncio
import resource
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from shunter.runtime.listener import listening
from shunter.runtime.process import on_own_loop


async def test_listening_raises_the_soft_limit_on_open_files():
    before = _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard), hard))
    try:
        async with listening(web.Application(), "127.0.0.1", 0):
            assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= min(hard, 10_240)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


async def test_a_block_is_entered_and_left_on_another_loop():
    left = []

    @asynccontextmanager
    async def block():
        yield asyncio.get_running_loop()
        left.append(asyncio.get_running_loop())

    async with on_own_loop(block()) as loop:
        assert loop is not asyncio.get_running_loop()
    assert left == [loop]


async def test_a_failure_to_enter_on_another_loop_reaches_the_caller():
    @asynccontextmanager
    async def block():
        yield {}["absent"]

    with pytest.raises(KeyError, match="absent"):
        async with on_own_loop(block()):
            pass
