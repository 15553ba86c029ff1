"""Runs that a real router recorded, and that between them have each thing that the page must explain."""

from types import SimpleNamespace

from aiohttp import web

from tests.support.durable import approval
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, llm, tool
from tests.support.rig import a_rig
from tests.support.waiting import eventually

HEBREW = "iPhone שלי הגיע שבור, ואני רוצה Apple חדש"
LINES = ["mug", "plate", "bowl"]


def _support(tools):
    chat = {"messages": [{"history": "inputs.history"}], "system": "Be brief."}
    workflow = a_workflow(
        llm("topic", "{{ inputs.message }}", "classify"),
        tool("order", tools, when="steps.topic.output == 'shipping'"),
        tool("stock", tools, retry={"attempts": 1}, onError={"value": "'unknown'"}),
        llm("lines", "Describe {{ item }}", "classify", forEach={"items": "inputs.lines"}),
        llm("reply", "{{ steps.topic.output }}", using=chat, after=["order", "stock", "lines"]),
        outputs=["reply", "topic"],
        capture={"maxBytes": 2048},
    )
    workflow["spec"]["outputs"][0]["check"] = "output != 'rude'"
    return workflow


def _refund():
    each = {"name": "sub", "workflow": {"name": "item", "inputs": {"x": "{{ item }}"}}}
    steps = each | {"forEach": {"items": "inputs.lines"}}, approval(after=["sub"])
    return a_workflow(*steps, name="refund", durable=True), a_workflow(
        llm("a", "{{ inputs.x }}"), name="item"
    )


async def _record(rig):
    async def run(name="support", message="my mug broke", **body):
        history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
        rig.tool.script[:] = [web.Response(status=500)]
        inputs = {"message": message, "history": history, "lines": LINES}
        return (await rig.run(inputs, name, **body)).body["id"]

    async def replay(original, **body):
        return (await rig.request("POST", f"/v1/runs/{original}/replays", json=body)).body["id"]

    await rig.simulate("acme/large-70b")
    fleet = a_fleet(large=rig.urls["acme/large-70b"], small=rig.urls["small"])
    fleet[0]["spec"]["model"] = "acme/large-70b"
    rig.apply(_support(rig.tool_url), *fleet)
    rig.apply(*_refund(), *fleet)
    held = (
        tool("slow", f"{rig.tool_url}/hold"),
        {"name": "parse", "value": "{{ steps.draft.output | fromjson }}"},
    )
    rig.apply(a_workflow(llm("draft"), *held, name="import", outputs=["slow", "parse"]), *fleet)
    gone = a_backend("gone", 20), a_profile("gone", a_row("write", 0.99))
    rig.apply(a_workflow(llm("draft"), name="letter", backends=["gone", "large"]), *fleet, *gone)

    ids = {
        "wrong": await run(),
        "hebrew": await run(message=HEBREW),
        "cut": await run(message='She said "no".\n' * 300),
        "rude": await run(message="rude"),
        "topic": await run(outputs=["topic"]),
        "given": await run(given={"topic": "refund"}),
        "failed": await run("import"),
        "failover": await run("letter"),
        "refund": await run("refund"),
    }
    ids["again"] = await replay(ids["wrong"], again=["reply"])
    ids["rude_again"] = await replay(ids["rude"], again=["reply"])
    rig.answers["my mug broke"] = "We will replace it."
    ids["mended"] = await replay(ids["wrong"], again=["reply"])
    answer = {"approved": True, "by": "maria"}
    await rig.request("POST", f"/v1/runs/{ids['refund']}/approvals/approve", json=answer)

    async def refund_has_ended():
        return "demanded" in (await rig.request("GET", f"/v1/runs/{ids['refund']}")).body

    await eventually(refund_has_ended)
    return ids


async def showcase(team):
    """Copies them to the team's collector, and returns their ids."""
    async with a_rig(collector=True) as rig:
        ids = await _record(rig)
        runs = [(await rig.request("GET", f"/v1/runs/{run}")).body for run in ids.values()]
        bundles = [{"bundle": loaded.release.text} for loaded in rig.catalog.workflows.values()]
    await team.api.send(*bundles, *runs)
    wrong, feedback = f"/v1/runs/{ids['wrong']}", {"ok": False, "expected": {"reply": "We will replace it."}}
    await team.api.ok("POST", f"{wrong}/feedback", json=feedback)
    found = {"method": "replay", "step": "reply", "agent": "reply", "confirmed": True, "confidence": 0.95}
    replays = [{"step": "reply", "option": "large", "saved": True}]
    reason = "Running it again gave the expected reply."
    await team.api.ok("PUT", f"{wrong}/attribution", json=found | {"reason": reason, "replays": replays})
    return SimpleNamespace(team=team, **ids)
