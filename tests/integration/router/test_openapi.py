"""The OpenAPI document, against the server that `shunter serve` runs. The same server is then fuzzed."""

import asyncio
import copy
import json
import re

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from shunter.cli.local.server import LocalServer
from shunter.router.openapi import document
from testbed import REPOSITORY
from tests.support.cli import save
from tests.support.durable import approval, durable
from tests.support.factories import a_workflow, llm, tool
from tests.support.properties import seeded

OPERATIONS = [(method, path) for path, methods in document()["paths"].items() for method in methods]


def closed(components):
    """So that a field which the document does not mention is a fault."""
    components = copy.deepcopy(components)
    for schema in components["schemas"].values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return components


COMPONENTS = closed(document()["components"])


class Served:
    def __init__(self, http):
        self.http, self.succeeded = http, set()

    async def call(self, method, route, body=None, *, query=None, headers=None, **names):
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        path = route.format(**names)
        async with self.http.request(method, path, data=data, params=query, headers=headers) as reply:
            responses = document()["paths"][route][method]["responses"]
            schema = responses.get(str(reply.status), responses["default"])["content"][reply.content_type][
                "schema"
            ]
            content = await (reply.json() if reply.content_type == "application/json" else reply.text())
        errors = Draft202012Validator(schema | {"components": COMPONENTS}).iter_errors(content)
        assert [(one.json_path, one.message) for error in errors for one in error.context or [error]] == []
        if reply.status == 200:
            self.succeeded.add((method, route))
        return reply.status, content


@pytest.fixture
async def served(rig, tmp_path):
    checked = llm(
        "topic", "{{ inputs.message }}", using={"verifiers": ["check"], "check": {"expression": "true"}}
    )
    steps = checked, tool("order", rig.tool_url), llm("reply", "{{ steps.topic.output }}")
    rig.urls["small"] = rig.tool_url
    carrying = {
        "inputs": [{"name": "message"}, {"name": "reply", "default": ""}],
        "conversation": {"values": ["reply"]},
    }
    workflows = a_workflow(*steps, outputs=["order", "reply"], **carrying), durable(approval(), name="asking")
    files = save(tmp_path / "all.yaml", *workflows, *rig.fleet())
    async with LocalServer([str(files)]).serving(0) as url, aiohttp.ClientSession(url) as http:
        yield Served(http)


def test_the_document_is_valid_and_is_the_one_in_the_manual():
    validate(document())
    assert json.loads((REPOSITORY / "docs" / "openapi.json").read_bytes()) == document(), (
        "run `make generate`"
    )


def test_it_has_every_route_of_the_router_and_no_other(rig):
    routes = {(route.method.lower(), route.resource.canonical) for route in rig.router.app().router.routes()}
    assert {route for route in routes if route[0] != "head"} == set(OPERATIONS)


async def test_every_route_answers_as_it_says(served):
    start, inputs = "/v1/workflows/{name}/runs", {"message": "hi"}
    for more in ({"dryRun": True}, {"stream": True}, {"outputs": ["nothing"]}, {"given": {"topic": "x"}}):
        await served.call("post", start, {"inputs": inputs} | more, name="support")
    _, run = await served.call("post", start, {"inputs": inputs, "language": "ja"}, name="support")
    names = {"id": run["id"], "model": "large", "name": "support", "step": "approve"}
    waiting = (await served.call("post", start, {}, name="asking"))[1]["id"]
    await served.call("get", "/v1/runs/{id}", id=waiting)
    await served.call(
        "post", "/v1/runs/{id}/approvals/{step}", {"approved": True}, id=waiting, step="approve"
    )
    for route in ("/v1/runs/{id}/events", "/v1/runs/{id}"):
        await served.call("get", route, id=waiting)
    await served.call("post", "/v1/runs/{id}/cancel", id=waiting)
    bodies = {
        "feedback": {"ok": False, "expected": {"reply": "other"}},
        "attribution": {"method": "rule", "step": "topic"},
        "replays": {"step": "topic"},
        "leases": {},
        "proposals": {"proposals": []},
    }
    for method, route in sorted(OPERATIONS, key=lambda operation: operation[0] == "delete"):
        if route != start:
            body = bodies.get(route.rpartition("/")[2], {"model": "small", "messages": []})
            own = {"id": run["revision"]} if route.startswith("/v1/bundles") else {}
            await served.call(method, route, body if method in ("post", "put") else None, **names | own)
    assert served.succeeded == set(OPERATIONS)
    assert (await served.call("get", "/v1/runs/{id}", **names))[0] == 404


_WORDS = st.sampled_from(
    [
        *sorted({name for schema in COMPONENTS["schemas"].values() for name in schema.get("properties", ())}),
        *("message", "topic", "reply", "user", "tool", "large", "workflow:support", "workflow:support/topic"),
    ]
)
_KEYS = (
    st.sampled_from(["inputs", "outputs", "given", "ok", "step", "content", "role", "type", "text"]) | _WORDS
)
_TEXT = st.text(max_size=8) | st.sampled_from(["\ud800", "\x00", "{{ 1/0 }}", "../..", "x" * 3000])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | _WORDS | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS | _TEXT, inner, max_size=3),
    max_leaves=6,
)
_CHAT = ("messages", "stream", "tools", "response_format", "shunter", "n", "stream_options")


def _bodies(operation):
    """Mostly the route's own fields with values of any shape, since those get furthest."""
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    if "$ref" in schema:
        fields = COMPONENTS["schemas"][schema["$ref"].rpartition("/")[2]]["properties"]
        near = st.dictionaries(st.sampled_from(sorted(fields)), _VALUES, max_size=2)
    else:
        model = st.sampled_from(["large", "workflow:support", "workflow:support/topic", "workflow:"])
        messages = st.lists(
            st.fixed_dictionaries({"role": st.just("user"), "content": _VALUES}) | _VALUES, max_size=2
        )
        near = st.fixed_dictionaries(
            {"model": model}, optional=dict.fromkeys(_CHAT, _VALUES) | {"messages": messages}
        )
    return st.one_of(near, near, near, _VALUES, st.binary(max_size=20))


async def test_no_request_is_answered_with_a_fault_of_the_routers_own(served):
    _, run = await served.call(
        "post", "/v1/workflows/{name}/runs", {"inputs": {"message": "hi"}}, name="support"
    )
    _, waiting = await served.call("post", "/v1/workflows/{name}/runs", {}, name="asking")
    loop, statuses = asyncio.get_running_loop(), set()
    own = [one for one in OPERATIONS if re.search("runs|leases|failures|chat", one[1]) and one[0] != "delete"]
    weighted = own + [("post", "/v1/chat/completions"), ("post", "/v1/workflows/{name}/runs")] * 3

    @seeded(400)
    @given(st.sampled_from(weighted), st.data())
    def fuzz(operation, data):
        method, route = operation
        described = document()["paths"][route][method]
        options = {"name": data.draw(st.sampled_from(["support", "asking"])), "step": "approve"}
        options["id"] = waiting["id"] if "approvals" in route else run["id"]
        for place, option in (("query", "query"), ("header", "headers")):
            names = [one["name"] for one in described["parameters"] if one["in"] == place]
            values = _WORDS | st.sampled_from(["support", "-1", "1e999", "nan", "true", "é", "", "a b"])
            options[option] = (
                data.draw(st.dictionaries(st.sampled_from(names), values, max_size=3)) if names else None
            )
        body = None if method == "get" else data.draw(_bodies(described))
        status, content = asyncio.run_coroutine_threadsafe(
            served.call(method, route, body, **options), loop
        ).result()
        statuses.add(status)
        assert "internal_error" not in json.dumps(content)

    await asyncio.to_thread(fuzz)
    assert statuses >= {200, 400}
