"""An agent that knows nothing of Shunter. `python agent.py 100` handles that many made-up tickets."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from openai import OpenAI

CLASSIFY = "Classify the ticket as billing, shipping or returns. Answer with that one word."
REFUND = "Calculate the refund for this order, less its discount. Answer with the amount alone."
COMPLAINTS = ["was charged twice", "has not arrived", "came broken"]

client = OpenAI()  # reads OPENAI_BASE_URL and OPENAI_API_KEY


def ask(instruction: str, text: str) -> str | None:
    messages = [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
    reply = client.chat.completions.create(model="large", messages=messages, temperature=0)
    return reply.choices[0].message.content


def handle(number: int) -> str:
    ticket = f"My order {number} {COMPLAINTS[number % 3]}."
    order = {"id": number, "price": 20 + number % 61, "discount": 1 + number % 9}
    return f"{ticket} Topic: {ask(CLASSIFY, ticket)}. Refund: {ask(REFUND, json.dumps(order))}."


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        for line in pool.map(handle, range(1000, 1000 + int(sys.argv[1]))):
            print(line)
