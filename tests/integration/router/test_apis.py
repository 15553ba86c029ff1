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
