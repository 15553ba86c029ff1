"""`shunter simulator`, as a process."""

import asyncio
import json
import signal
import sys

import aiohttp


async def command(*flags):
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    return await asyncio.create_subprocess_exec(sys.executable, "-m", "shunter", "simulator", *flags, **pipes)


async def test_the_command_serves_on_loopback_until_it_is_told_to_stop():
    process = await command("--port=0", "--model=m", "--startup-seconds=0.01", "-o", "json")
    try:
        url = json.loads(await process.stdout.readline())["url"]
        assert url.startswith("http://127.0.0.1:")
        async with aiohttp.ClientSession() as client, client.get(f"{url}/models") as response:
            assert (await response.json())["data"][0]["id"] == "m"
    finally:
        process.send_signal(signal.SIGTERM)
        _, errors = await process.communicate()
    assert (process.returncode, errors) == (0, b"")


async def test_the_command_names_a_bad_option():
    process = await command("--tokens-per-second=0")
    _, errors = await process.communicate()
    assert (process.returncode, errors.decode().partition(":")[0]) == (1, "--tokens-per-second")
