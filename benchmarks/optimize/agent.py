"""A small support agent on the OpenAI SDK, and its made-up tickets. It knows nothing of Shunter."""

import random
from collections.abc import Iterator
from typing import Any

from openai import OpenAI

_NAMES = ("Ann", "Bo", "Chen", "Dara", "Eli", "Femi", "Gus", "Hana")
_THINGS = ("lamp", "kettle", "jacket", "desk", "camera", "rug", "bicycle")
_TICKETS = (
    "Order {order} has not come yet, and I need the {thing} by Friday.",
    "Hello, I was charged twice for order {order}. Please refund one payment.",
    "The {thing} in order {order} arrived broken.",
    "Can I change the address for order {order}? I have moved.",
    "I love the {thing}! Thank you for sending order {order} so fast.",
)
_TOPICS = ["delivery", "payment", "damage", "praise"]


def tickets(seed: int = 0) -> Iterator[tuple[str, str]]:
    """A customer, and what they wrote."""
    rng = random.Random(seed)
    while True:
        text = rng.choice(_TICKETS).format(order=rng.randrange(1000, 9999), thing=rng.choice(_THINGS))
        yield rng.choice(_NAMES), text


class Agent:
    def __init__(self, base_url: str, model: str, steps: int = 3) -> None:
        self._client, self._model, self._steps = OpenAI(base_url=base_url, api_key="none"), model, steps

    def handle(self, customer: str, ticket: str) -> None:
        order = {"type": "integer", "minimum": 0, "maximum": 99999}
        asked: list[tuple[str, dict[str, Any]]] = [
            ("Find the order number in the ticket.", _form("order_number", "order", order)),
            (
                f"Say what the ticket is about: {', '.join(_TOPICS)}.",
                _form("topic", "topic", {"enum": _TOPICS}),
            ),
            ("Answer the ticket in one kind sentence.", {}),
        ]
        for task, form in asked[: self._steps]:
            self._client.chat.completions.create(
                model=self._model,
                messages=[
                    {"role": "system", "content": f"The customer is {customer}. {task}"},
                    {"role": "user", "content": ticket},
                ],
                temperature=0,
                max_tokens=24,
                **form,
            )


def _form(name: str, field: str, schema: dict[str, Any]) -> dict[str, Any]:
    whole = {
        "type": "object",
        "properties": {field: schema},
        "required": [field],
        "additionalProperties": False,
    }
    return {"response_format": {"type": "json_schema", "json_schema": {"name": name, "schema": whole}}}
