import json

import pytest
from aiohttp import web

from tests.support.factories import a_backend, a_workflow, llm, tool
from tests.support.scripted import chat_reply

WRITES = [{"method": "POST"}, {"method": "PUT", "idempotent": True}, {"method": "POST", "idempotent": True}]


def post(yard, name="send", body="{{ steps.a.output }}", how=WRITES[0], **step):
    return tool(name, f"{yard.tool_url}/{name}", using=how | {"body": {"v": body}}, **step)


async def test_a_repair_reuses_what_came_before_and_reruns_what_reads_it(yard):
    yard.chain()
    yard.answers["small"]["b a q"] = "oops"
    run = await yard.wrong({"c": "c b a q"})
    reply = (await yard.replay(run, step="b")).body
    assert yard.asked == [("large", "b a q"), ("small", "c b a q")]
    assert (reply["outputs"], reply["option"], reply["calls"]) == ({"c": "c b a q"}, "large", 2)
    assert (reply["reused"], reply["ran"], reply["changed"]) == (["a"], ["b", "c"], ["b", "c"])
    stored = await yard.server.run(reply["id"])
    assert (stored.replay_of, stored.steps[1].backend) == (run, "large")


async def test_a_repair_that_changes_nothing_costs_one_call(yard):
    yard.chain()
    reply = (await yard.replay(await yard.wrong(None), step="a")).body
    assert (reply["calls"], reply["changed"], reply["reused"]) == (1, [], ["b", "c"])


async def test_a_reader_of_another_field_is_not_run_again(yard):
    schema = {"type": "object", "properties": {"why": {"type": "string"}, "n": {"type": "integer"}}}
    yard.chain(llm("a", "a", outputSchema=schema), llm("b", "{{ steps.a.output.n }}"))
    yard.answers["small"]["a"], yard.answers["large"]["a"] = '{"why": "x", "n": 1}', '{"why": "y", "n": 1}'
    reply = (await yard.replay(await yard.wrong(None), step="a")).body
    assert (reply["changed"], reply["reused"]) == (["a"], ["b"])


async def test_a_plain_replay_runs_the_recorded_bundle_on_the_recorded_options(yard):
    yard.chain()
    run = await yard.wrong(None)
    yard.apply(a_workflow(llm("c", "edited")))
    assert (await yard.replay(run)).body["outputs"] == {"c": "c b a q"}
    assert [backend for backend, _ in yard.asked] == ["small"] * 3


async def test_a_replay_neither_reads_nor_fills_the_cache(yard):
    yard.chain(llm("a", "a", cache={"ttl": "1h"}))
    yard.answers["small"]["a"] = ["first", "second"]
    assert (await yard.replay(await yard.wrong(None))).body["outputs"] == {"a": "second"}
    assert (await yard.run({"q": ""})).body["outputs"] == {"a": "first"}


@pytest.mark.parametrize("how", WRITES)
async def test_a_side_effect_is_never_sent_again(yard, how):
    send = post(yard, how=how)
    yard.chain(llm("a", "a"), send, llm("c", "{{ steps.send.output.path }}"), outputs=["a", "c"])
    yard.answers["large"]["a"] = "better"
    run = await yard.wrong(None)
    same, changed = (await yard.replay(run)).body, (await yard.replay(run, step="a")).body
    assert (same["reused"], same["withheld"]) == (["send"], [])
    assert (changed["withheld"], changed["unsureOutputs"]) == (["send"], ["c"])
    assert changed["outputs"] == {"a": "better", "c": "/send"}
    assert (await yard.replay(run, step="send")).status == 200
    assert len(yard.tool.calls) == 1


async def test_a_side_effect_on_a_branch_that_the_repair_opens_is_not_sent(yard):
    send = post(yard, when='steps.a.output == "refund"')
    yard.chain(llm("a", "a"), send, outputs={"a": "steps.a.output", "id": "steps.send.output.id"})
    yard.answers["large"]["a"] = "refund"
    reply = (await yard.replay(await yard.wrong(None), step="a")).body
    assert (reply["outputs"], reply["withheld"]) == ({"a": "refund", "id": None}, ["send"])
    assert yard.tool.calls == []


async def test_a_model_cannot_reach_a_side_effect_through_its_tools(yard):
    tools = [{"name": "pay", "http": {"url": f"{yard.tool_url}/pay", "method": "POST"}}]
    backend = a_backend("large", url=f"{yard.tool_url}/v1", capabilities={"tools": True})
    yard.apply(a_workflow(llm("a", using={"tools": ["pay"]}), tools=tools, backends=["large"]), backend)
    yard.tool.script += [chat_reply(pay={}), web.json_response({}), chat_reply("paid"), chat_reply(pay={})]
    run = await yard.wrong(None)
    assert (await yard.replay(run)).body["outputs"] == {"a": "paid"}
    reply = (await yard.replay(run, step="a")).body
    assert (reply["errorCode"], reply["withheld"]) == ("replay_stopped", ["a"])
    assert [call.target for call in yard.tool.calls].count("/pay") == 1


async def test_a_model_cannot_delete_through_a_tool_that_is_idempotent(yard):
    tools = [{"name": "drop", "http": {"url": f"{yard.tool_url}/x", "method": "DELETE", "idempotent": True}}]
    backend = a_backend("large", url=f"{yard.tool_url}/v1", capabilities={"tools": True})
    yard.apply(a_workflow(llm("a", using={"tools": ["drop"]}), tools=tools, backends=["large"]), backend)
    yard.tool.script += [chat_reply("kept"), chat_reply(drop={})]
    reply = (await yard.replay(await yard.wrong(None), step="a")).body
    assert (reply["errorCode"], reply["withheld"]) == ("replay_stopped", ["a"])
    assert "/x" not in [call.target for call in yard.tool.calls]


async def test_a_lookup_is_made_again_only_with_new_arguments(yard):
    yard.chain(llm("a", "a"), llm("b", "b"), tool("c", yard.tool_url + "/{{ steps.a.output }}", after=["b"]))
    yard.answers["large"]["*"] = "other"
    run = await yard.wrong(None)
    await yard.replay(run, step="b")
    await yard.replay(run, step="a")
    assert [call.target for call in yard.tool.calls] == ["/a", "/other"]


async def test_a_post_that_is_read_only_is_sent_again_with_new_arguments(yard):
    yard.chain(llm("a", "a"), post(yard, how={"method": "POST", "readOnly": True}))
    yard.answers["large"]["a"] = "better"
    reply = (await yard.replay(await yard.wrong(None), step="a")).body
    assert reply["ran"] == ["a", "send"]
    assert len(yard.tool.calls) == 2


async def test_a_step_that_added_steps_is_reused_or_run_whole(yard):
    template = {"name": "ask", "llm": {"skill": "write", "prompt": "{{ arguments.text }}"}}
    plan = {"steps": [{"name": "one", "template": "ask", "arguments": {"text": "inner"}}], "result": "one"}
    grower = llm("a", "plan", grow={"templates": ["ask"]})
    yard.chain(grower, llm("b", "b {{ steps.a.output }}"), templates=[template])
    yard.answers["small"]["plan"] = yard.answers["large"]["plan"] = json.dumps(plan)
    yard.answers["large"]["inner"] = "better"
    run = await yard.wrong(None)
    assert (await yard.replay(run, step="b")).body["outputs"] == {"b": "b inner"}
    assert (await yard.replay(run, step="a")).body["outputs"] == {"b": "b better"}


@pytest.mark.parametrize(
    ("using", "option"), [({"backend": "small"}, "large"), ({"backends": ["small"]}, "small")]
)
async def test_a_repair_passes_a_pin_and_keeps_to_a_list_of_backends(yard, using, option):
    yard.chain(llm("a", using=using))
    assert (await yard.replay(await yard.wrong(None), step="a")).body["option"] == option


async def test_with_no_profiles_the_dearer_backend_is_the_stronger(yard):
    fleet = [a_backend(name, price, url=yard.urls[name]) for name, price in (("small", 1), ("large", 9))]
    yard.apply(a_workflow(llm("a"), backends=["small", "large"]), *fleet)
    assert (await yard.replay(await yard.wrong(None), step="a")).body["option"] == "large"


async def test_a_secret_goes_only_where_a_current_plan_sends_it(yard):
    yard.secrets["vendor", "key"] = "a key"
    headers = {"secretHeaders": [{"name": "X-Key", "secretKeyRef": {"name": "vendor", "key": "key"}}]}
    yard.chain(tool("a", yard.tool_url, using=headers))
    run = await yard.wrong(None)
    assert (await yard.replay(run)).body["status"] == "succeeded"
    for edited in (tool("a", yard.urls["small"], using=headers), tool("a", yard.tool_url)):
        yard.chain(edited)
        assert (await yard.replay(run)).body["errorCode"] == "replay_stopped"
    assert len(yard.tool.calls) == 2


async def test_a_backend_that_has_moved_is_followed(yard):
    yard.chain()
    run, old = await yard.wrong(None), yard.small
    moved = await yard.simulate("small")
    yard.chain()
    await yard.replay(run)
    assert (old.received, moved.received) == (3, 3)


async def test_max_calls_stops_a_replay(yard):
    yard.chain()
    reply = (await yard.replay(await yard.wrong(None), maxCalls=2)).body
    assert (reply["status"], reply["errorCode"], len(yard.asked)) == ("failed", "replay_stopped", 2)


@pytest.mark.parametrize(
    ("capture", "cause"), [({"content": False}, "not captured"), ({"redactInputs": ["q"]}, "cut or redacted")]
)
async def test_a_run_whose_inputs_are_not_known_is_refused(yard, capture, cause):
    yard.chain(capture=capture)
    reply = await yard.replay(await yard.wrong(None, "secret"))
    assert (reply.status, reply.code, yard.asked) == (409, "not_replayable", [])
    assert cause in reply.message


async def test_bad_requests_say_what_is_wrong(yard):
    yard.chain()
    run = await yard.wrong(None)
    for body, words in (
        ({"stpe": "a"}, "stpe"),
        ({"step": "z"}, "those are a, b, c"),
        ({"step": "a", "option": "huge"}, "it has large, small"),
        ({"option": "large"}, "needs a model step"),
        ({"again": ["z"]}, 'no step "z"'),
        ({"maxCalls": -1}, "maxCalls"),
    ):
        reply = await yard.replay(run, **body)
        assert reply.status == 400
        assert words in reply.message
    assert (await yard.replay("absent")).code == "run_not_found"
    assert yard.asked == []
