"""What sets the three APIs apart: keys, state that a server holds, routes that it lacks, and images."""

import pytest
from aiohttp import web

from tests.parity.servers import Refuses, Says, Server
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm

STEP = "workflow:support/a"
PICTURE = "data:image/png;base64,AAAA"
IMAGES = {
    "chat/completions": {"type": "image_url", "image_url": {"url": PICTURE}},
    "responses": {"type": "input_image", "image_url": PICTURE},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
}


def apply(rig, first, spare, **capabilities):
    """The plan prefers `first`."""
    backends = a_backend("first", url=first, capabilities=capabilities), a_backend("spare", url=spare)
    profiles = a_profile("first", a_row("write", 0.9)), a_profile("spare", a_row("write", 0.8))
    step = {"name": "a", "llm": {"skill": "write"}, "retry": {"backoff": "1ms"}}
    rig.apply(a_workflow(step, backends=["first", "spare"], outputs={"none": "1"}), *backends, *profiles)


async def scripted(rig, *script, streamed=False, **capabilities):
    first = Server(*script, streamed=streamed)
    spare = Server(Says(), streamed=streamed)
    apply(rig, *[await rig.serve(one.app()) + "/v1" for one in (first, spare)], **capabilities)
    return first


async def call(rig, path, model=STEP, content="hi", headers=None, **body):
    said = {"input" if path == "responses" else "messages": [{"role": "user", "content": content}]}
    async with rig.http.post(f"/v1/{path}", json={"model": model} | said | body, headers=headers) as reply:
        await reply.read()
    return reply


@pytest.mark.parametrize("path", IMAGES)
async def test_an_image_goes_only_to_a_backend_that_can_see(rig, path):
    first = await scripted(rig, Says(), vision=False)
    assert (await call(rig, path, content=[IMAGES[path]])).headers["Shunter-Backend"] == "spare"
    assert first.requests == []


@pytest.mark.parametrize("path", IMAGES)
@pytest.mark.parametrize(
    "refusal",
    [
        Refuses(400, {"error": {"message": "first is not a multimodal model"}}),
        Refuses(500, {"error": {"message": "image input is not supported - hint: provide the mmproj"}}),
    ],
    ids=["vLLM", "llama.cpp"],
)
async def test_an_image_that_a_backend_refuses_moves_and_blames_nobody(rig, path, refusal):
    await scripted(rig, refusal, refusal, refusal, Says())
    for _ in range(3):
        assert (await call(rig, path, content=[IMAGES[path]])).headers["Shunter-Backend"] == "spare"
    assert (await call(rig, path)).headers["Shunter-Backend"] == "first"


@pytest.mark.parametrize("path", IMAGES)
async def test_a_workflow_refuses_an_image_that_it_would_drop(rig, path):
    rig.apply(a_workflow(llm("a", "{{ inputs.message }}")))
    reply = await call(rig, path, "workflow:support", [IMAGES[path]])
    assert (reply.status, rig.model_calls) == (400, 0)
    assert "image" in (await reply.json())["error"]["message"]


@pytest.mark.parametrize("path", ["responses", "messages"])
async def test_a_call_passes_over_a_backend_that_is_declared_not_to_speak_its_api(rig, path):
    first = await scripted(rig, Says(), **{path: False})
    assert (await call(rig, path)).headers["Shunter-Backend"] == "spare"
    assert first.requests == []


@pytest.mark.parametrize("path", ["responses", "messages"])
async def test_a_backend_found_to_lack_an_api_is_not_asked_again_and_keeps_its_chat(rig, path):
    first = await scripted(rig, Refuses(404, {"detail": "Not Found"}), Says())
    assert [(await call(rig, path)).headers["Shunter-Backend"] for _ in range(3)] == ["spare"] * 3
    assert len(first.requests) == 1
    assert (await call(rig, "chat/completions")).headers["Shunter-Backend"] == "first"


@pytest.mark.parametrize("model", [STEP, "first"])
async def test_a_previous_response_is_continued_by_the_backend_that_holds_it(rig, model):
    apply(rig, rig.urls["large"], rig.tool_url)
    rig.tool.script = [web.json_response({"id": "resp_1", "output": []}) for _ in range(2)]
    await call(rig, "responses", "spare")
    reply = await call(rig, "responses", model, previous_response_id="resp_1")
    assert (reply.headers["Shunter-Backend"], rig.model_calls) == ("spare", 0)


async def test_a_router_that_did_not_see_the_previous_response_finds_its_holder_by_trying(rig):
    await scripted(rig, Refuses(404, {"error": {"message": "Response with id 'resp_1' not found."}}))
    for _ in range(3):
        assert (await call(rig, "responses", previous_response_id="resp_1")).headers[
            "Shunter-Backend"
        ] == "spare"
    assert 'shunter_backend_ejected{backend="first"} 1' not in await rig.metrics()


class Fails:
    def reply(self, streamed, api):
        response = '{"status": "failed", "output": [], "error": {"code": "server_error", "message": "lost"}}'
        event = f'event: response.failed\ndata: {{"type": "response.failed", "response": {response}}}\n\n'
        kind = "text/event-stream" if streamed else "application/json"
        return web.Response(text=event if streamed else response, content_type=kind)


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_failed_response_is_a_failure(rig, streamed):
    await scripted(rig, Fails(), streamed=streamed)
    assert (await call(rig, "responses", stream=streamed)).headers["Shunter-Backend"] == "spare"


@pytest.mark.parametrize("path", ["messages", "messages/count_tokens"])
async def test_anthropics_key_and_version_reach_the_backend_that_the_caller_named(rig, path):
    apply(rig, rig.tool_url, rig.urls["small"])
    headers = {"x-api-key": "a-made-up-key", "anthropic-version": "2023-06-01", "anthropic-beta": "b"}
    await call(rig, path, "first", headers=headers)
    assert (
        headers.items() <= {name.lower(): value for name, value in rig.tool.calls[0].headers.items()}.items()
    )


async def test_the_callers_key_does_not_follow_a_plan_to_another_backend(rig):
    apply(rig, rig.tool_url, rig.urls["small"])
    tags = {"x-api-key": "a-made-up-key", "Shunter-Workflow": "support", "Shunter-Step": "a"}
    await call(rig, "messages", "spare", headers=tags)
    assert "a-made-up-key" not in str(rig.tool.calls[0].headers)


async def test_the_routers_own_errors_have_the_shape_of_the_messages_api(rig):
    body = await (await call(rig, "messages", "gone")).json()
    assert (body["type"], body["error"]["type"]) == ("error", "not_found_error")


TAGS = {"Shunter-Workflow": "support", "Shunter-Step": "a"}


def apply_one_step(rig, *backends, using=None, **spec):
    step = {"name": "a", "llm": using or {}}
    names = [backend["metadata"]["name"] for backend in backends]
    rig.apply(a_workflow(step, outputs={"none": "1"}, **{"backends": names} | spec), *backends)


@pytest.mark.parametrize(
    "message",
    [
        "Item with id 'rs_1' not found.",
        "No such File object: file-abc",
        "Vector store vs_1 was not found",
    ],
)
async def test_an_item_that_one_call_names_and_a_server_lacks_moves_no_other_call(rig, message):
    await scripted(rig, Refuses(404, {"error": {"message": message}}), Says())
    assert [(await call(rig, "responses")).headers["Shunter-Backend"] for _ in range(2)] == ["spare", "first"]


async def test_a_backend_that_cannot_count_tokens_keeps_its_messages(rig):
    await scripted(rig, Says())
    assert (await call(rig, "messages/count_tokens")).status == 404
    assert (await call(rig, "messages")).headers["Shunter-Backend"] == "first"


async def test_a_steps_tokens_are_counted_by_a_backend_that_speaks_the_api(rig):
    apply(rig, rig.urls["large"], rig.tool_url, messages=False)
    assert (await call(rig, "messages/count_tokens")).headers["Shunter-Backend"] == "spare"


@pytest.mark.parametrize("mode", ["Shadow", "Bypass"])
async def test_an_unplanned_call_that_names_no_backend_goes_to_the_first_that_can_take_it(rig, mode):
    blind = a_backend("blind", url=rig.urls["large"], capabilities={"vision": False})
    apply_one_step(rig, blind, a_backend("seeing", url=rig.tool_url), rollout={"mode": mode})
    reply = await call(rig, "responses", content=[IMAGES["responses"]])
    assert reply.headers["Shunter-Backend"] == "seeing"


@pytest.mark.parametrize("headers", [{}, TAGS], ids=["passing", "in shadow"])
async def test_a_caller_may_continue_a_response_with_another_model_of_the_same_server(rig, headers):
    models = a_backend("mini", url=rig.tool_url), a_backend("maxi", url=rig.tool_url)
    apply_one_step(rig, *models, rollout={"mode": "Shadow"})
    rig.tool.script = [web.json_response({"id": "resp_1", "output": []}) for _ in range(2)]
    await call(rig, "responses", "mini", headers=headers)
    reply = await call(rig, "responses", "maxi", headers=headers, previous_response_id="resp_1")
    assert reply.headers["Shunter-Backend"] == "maxi"


@pytest.mark.parametrize("path", IMAGES)
async def test_a_call_that_no_planned_backend_can_take_goes_to_the_one_that_it_names(rig, path):
    apply_one_step(rig, a_backend("blind", url=rig.urls["large"], capabilities={"vision": False}))
    other = a_workflow(llm("b"), name="other", backends=["seeing"])
    rig.apply(other, a_backend("seeing", url=rig.tool_url))
    reply = await call(rig, path, "seeing", [IMAGES[path]], TAGS)
    assert reply.headers["Shunter-Backend"] == "seeing"
    assert reply.headers["Shunter-Warning"].startswith("not_plannable")


async def test_tool_loops_in_conversations_that_a_server_keeps_are_a_run_each(rig):
    await scripted(rig, Says())
    result = [{"type": "function_call_output", "call_id": "c", "output": "7"}]

    async def run_of(conversation, **body):
        reply = await call(rig, "responses", conversation=conversation, tools=[{"name": "f"}], **body)
        return reply.headers["Shunter-Run"]

    begun = [await run_of(one) for one in ("conv_1", "conv_2")]
    assert [await run_of(one, input=result) for one in ("conv_1", {"id": "conv_2"})] == begun


SCREENSHOT = {"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": PICTURE}}
RESULTS = [
    ("chat/completions", {"role": "tool", "content": [IMAGES["chat/completions"]]}),
    ("responses", {"type": "function_call_output", "output": [IMAGES["responses"]]}),
    ("responses", SCREENSHOT),
    ("messages", {"role": "user", "content": [{"type": "tool_result", "content": [IMAGES["messages"]]}]}),
]


@pytest.mark.parametrize(("path", "result"), RESULTS)
async def test_a_workflow_warns_of_an_image_in_a_tools_result(rig, path, result):
    rig.apply(a_workflow(llm("a", "{{ inputs.message }}")))
    said = {"input" if path == "responses" else "messages": [{"role": "user", "content": "hi"}, result]}
    reply = await call(rig, path, "workflow:support", **said)
    assert reply.headers["Shunter-Warning"].startswith("image_dropped")


async def test_a_workflow_refuses_an_image_whose_part_has_a_text_of_null(rig):
    rig.apply(a_workflow(llm("a", "{{ inputs.message }}")))
    part = IMAGES["chat/completions"] | {"text": None}
    assert (await call(rig, "chat/completions", "workflow:support", [part])).status == 400


async def test_a_screenshot_goes_only_to_a_backend_that_can_see(rig):
    await scripted(rig, Says(), vision=False)
    assert (await call(rig, "responses", input=[SCREENSHOT])).headers["Shunter-Backend"] == "spare"


@pytest.mark.parametrize(
    ("path", "asked", "verified"),
    [
        ("chat/completions", {"functions": [{"name": "f"}]}, False),
        ("chat/completions", {"audio": {"format": "wav"}}, False),
        ("messages", {"mcp_servers": [{"name": "m"}]}, False),
        ("messages", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, False),
        ("messages", {"thinking": {"type": "disabled"}}, True),
    ],
)
async def test_a_call_is_verified_only_if_text_is_all_that_it_asks_for(rig, path, asked, verified):
    server = Server(Says(), streamed=False)
    only = a_backend("only", url=await rig.serve(server.app()) + "/v1")
    apply_one_step(rig, only, using={"verifiers": ["vote"]})
    await call(rig, path, **asked)
    assert (len(server.requests) > 1) is verified


@pytest.mark.parametrize(
    "schema",
    [
        {"$dynamicRef": "#gone"},
        {"$ref": "#/title", "title": "text"},
        {"$ref": "#/default", "default": {"required": 5}},
        {"$schema": "http://json-schema.org/draft-03/schema#", "type": "odd"},
        {"$schema": "http://json-schema.org/draft-04/schema#", "$ref": 5},
    ],
)
async def test_a_schema_that_cannot_be_applied_is_named_as_the_cause(rig, schema):
    apply_one_step(
        rig, a_backend("only", url=await rig.serve(Server(Says(("{}",)), streamed=False).app()) + "/v1")
    )
    reply = await call(rig, "responses", text={"format": {"type": "json_schema", "schema": schema}})
    assert "cannot be applied" in (await reply.json())["error"]["message"]


async def test_a_schema_whose_pattern_does_not_compile_is_left_to_the_server(rig):
    await scripted(rig, Says())
    asked = {"type": "json_schema", "schema": {"pattern": "a{99999999999999999999}"}}
    assert (await call(rig, "responses", text={"format": asked})).status == 200
