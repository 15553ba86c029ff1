"""One help desk, which each module here builds in its own framework.

A triage agent finds the order and hands off to a refunds agent, which pays and gives a `Resolution`.
No module names a server or Shunter: the base URL comes from the environment.
"""

from pydantic import BaseModel

QUESTION = "Order 7 came broken."


class Resolution(BaseModel):
    order: int
    refunded: bool


def triage_prompt(customer):
    return f"Today is {customer.day}. You sort the tickets of {customer.name}. Find the order first."


def refunds_prompt(customer):
    return f"You handle refunds for {customer.name}. Be brief."


def find_order(order: int) -> str:
    """Say what an order holds."""
    return f"order {order} is a lamp"


def refund(order: int) -> str:
    """Pay an order back."""
    return f"order {order} is paid back"
