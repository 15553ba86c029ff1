"""The story's application, and the scripts of the simulated models that answer it.

The agent knows nothing of Shunter: it has a base URL, names one model, and sends its tracing header.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import aiohttp

from shunter.runtime.errors import FatalError
from shunter.simulation.mock.answers import Call

Json = dict[str, Any]

CUSTOMERS = 7
COMPLAINTS = {"billing": "was charged twice", "shipping": "has not arrived", "returns": "came broken"}
CLASSIFY = "Classify the ticket as billing, shipping or returns. Answer with that one word."
FETCH = "Fetch the order that the ticket is about, with the tool that you are given."
REFUND = "Calculate the refund for this order, less its discount. Answer with the amount alone."
FIND_ORDER = {
    "name": "find_order",
    "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
}


@dataclass(frozen=True)
class Agent:
    session: aiohttp.ClientSession
    base_url: str

    async def handle(self, number: int) -> Json:
        complaint = list(COMPLAINTS.values())[number % len(COMPLAINTS)]
        ticket = f"My order {1000 + number} {complaint}."
        topic = await self._ask(number, CLASSIFY, ticket)
        asked = await self._ask(number, FETCH, ticket, tools=[{"type": "function", "function": FIND_ORDER}])
        order = _find_order(**json.loads(asked["tool_calls"][0]["function"]["arguments"]))
        refund = await self._ask(number, REFUND, json.dumps(order))
        return {"topic": topic["content"], "order": order["id"], "refund": refund["content"]}

    async def _ask(self, number: int, task: str, text: str, **more: Any) -> Json:
        system = f"You help customer C-{number % CUSTOMERS}41 on day {1 + number % 28}. {task}"
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        async with self.session.post(
            f"{self.base_url}/chat/completions",
            json={"model": "large", "temperature": 0, "messages": messages, **more},
            headers={"traceparent": f"00-{number + 1:032x}-{1:016x}-01"},
        ) as reply:
            if reply.status != 200:
                raise FatalError(f"the agent's call got {reply.status}: {await reply.text()}")
            message: Json = (await reply.json())["choices"][0]["message"]
        return message


def _find_order(id: int) -> Json:
    return {"id": id, "price": 20 + id % 61, "discount": 1 + id % 9}


def large_model(request: Json) -> str | Call:
    """It is always right."""
    system, text = (message["content"] for message in request["messages"][:2])
    if REFUND in system:
        order = json.loads(text)
        return str(order["price"] - order["discount"])
    if FETCH in system:
        return Call("find_order", {"id": int(re.findall(r"\d+", text)[0])})
    return next(topic for topic, complaint in COMPLAINTS.items() if complaint in text)


def small_model(request: Json) -> str | Call:
    """It mostly forgets the discount."""
    system, text = (message["content"] for message in request["messages"][:2])
    if REFUND in system and (order := json.loads(text))["id"] % 10:
        return str(order["price"])
    return large_model(request)


def bad_model(request: Json) -> str | Call:
    """Its answers are well formed and wrong, so no error gives it away."""
    return Call("find_order", {"id": 1}) if request.get("tools") else "other"
