"""Two simulated models for agent.py. `python models.py 8001 8002` serves `large` and `small` there."""

import asyncio
import json
import sys
from pathlib import Path

from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings

TOPICS = {"charged": "billing", "arrived": "shipping", "broken": "returns"}


def large(request: dict) -> str:
    """It is always right."""
    instruction, text = (message["content"] for message in request["messages"][:2])
    if "refund" in instruction:
        order = json.loads(text)
        return str(order["price"] - order["discount"])
    return next(topic for word, topic in TOPICS.items() if word in text)


def small(request: dict) -> str:
    """It classifies well and forgets discounts. While a file named `broken` exists, it is always wrong."""
    if Path("broken").exists():
        return "other"
    instruction, text = (message["content"] for message in request["messages"][:2])
    return str(json.loads(text)["price"]) if "refund" in instruction else large(request)


async def serve(large_port: int, small_port: int) -> None:
    async with (
        listening(Simulator(Settings(model="small"), small).app(), "127.0.0.1", small_port),
        listening(Simulator(Settings(model="large"), large).app(), "127.0.0.1", large_port),
    ):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2])))
