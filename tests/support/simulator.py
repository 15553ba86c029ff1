"""Speaking to a simulator."""

import asyncio
import json

from prometheus_client.parser import text_string_to_metric_families

CHAT = "/v1/chat/completions"


def a_chat(text="hi", **fields):
    return {"model": "simulated", "messages": [{"role": "user", "content": text}], **fields}


async def ask(client, text="hi", **fields):
    async with client.post(CHAT, json=a_chat(text, **fields)) as response:
        await response.read()
        return response


async def choice(client, text="hi", **fields):
    response = await ask(client, text, **fields)
    assert response.status == 200
    return (await response.json())["choices"][0]


def frames(stream):
    data = [event.removeprefix("data: ") for event in stream.split("\n\n") if event]
    return [item if item == "[DONE]" else json.loads(item) for item in data]


def streamed_text(chunks):
    choices = [choice for chunk in chunks if chunk != "[DONE]" for choice in chunk["choices"]]
    return "".join(choice["delta"].get("content") or "" for choice in choices)


async def readings(client):
    """Each sample's value by name, summed over its labels."""
    totals = {}
    for family in text_string_to_metric_families(await (await client.get("/metrics")).text()):
        for sample in family.samples:
            totals[sample.name] = totals.get(sample.name, 0) + sample.value
    return totals


async def until(holds):
    async with asyncio.timeout(60):
        while not holds():  # noqa: ASYNC110 (the counts are plain attributes)
            await asyncio.sleep(0.005)
