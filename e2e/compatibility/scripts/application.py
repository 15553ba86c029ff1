"""An application written for the first release. It prints what it sees of the router at a URL."""

import asyncio
import json
import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph

from shunter.client import AsyncClient, Client, ShunterError
from shunter.langgraph import Tags, Uses, on_demand

url, seen = sys.argv[1], {}

with Client(url) as client:
    run = client.run("support", {"message": "hello"}, outputs=["reply"], given={"topic": "billing"})
    step = run.steps["reply"]
    seen["run"] = [run.status, list(run.outputs), run.tier, run.cost > 0, step.status, step.backend]
    client.feedback(run.id, ok=False, expected={"reply": "42"})
    for workflow in ("support", "absent"):
        try:
            client.run(workflow, {"message": "hello"}, outputs=["order"])
        except ShunterError as error:
            seen[workflow] = [error.code, error.status, error.run and error.run.status]


async def ask():
    async with AsyncClient(url) as client:
        return await client.run("support", {"message": "hello"}, outputs=["topic"])


seen["async"] = list(asyncio.run(ask()).outputs)


class State(TypedDict, total=False):
    tagged: dict[str, str]
    unwanted: bool


tags = Tags("support")
graph = StateGraph(State)
graph.add_node("topic", lambda _: {"tagged": tags.headers()}).add_edge(START, "topic")
graph.add_node("other", lambda _: {"unwanted": True}).add_edge(START, "other")
uses = {"topic": Uses(writes=["tagged"]), "other": Uses(writes=["unwanted"])}
state = on_demand(tags.watch(graph.compile()), ["tagged"], uses).invoke({})
seen["graph"] = {"keys": list(state), "headers": dict.fromkeys(state["tagged"])}

print(json.dumps(seen))
