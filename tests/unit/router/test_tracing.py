"""Spans as an OTLP receiver gets them."""

from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from shunter.models.secrets import local_secrets
from shunter.router.app import Router
from shunter.router.tracing.switch import router_ports
from tests.support.factories import a_workflow, llm, manifest, tool

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PRIVATE = "my-private-words"


class Receiver:
    def __init__(self):
        self.spans, self.raw = [], b""

    async def export(self, request):
        self.raw += (body := await request.read())
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return web.Response()

    def tree(self):
        names = {span.span_id.hex(): span.name for span in self.spans} | {CALLER: "caller"}
        return sorted((names[span.parent_span_id.hex()], span.name) for span in self.spans)

    def attributes(self, name):
        span = next(span for span in self.spans if span.name == name)
        return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}


@pytest.fixture
async def receiver(rig, monkeypatch):
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/v1/traces", receiver.export)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", await rig.serve(app))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return receiver


@asynccontextmanager
async def traced(rig, sampled="01"):
    """A client of a router that traces. Its spans have been sent once the block ends."""
    async with router_ports(local_secrets({}), rig.catalog.traffic) as ports:
        url = await rig.serve(Router(rig.catalog, ports).app())
        async with aiohttp.ClientSession(
            url, headers={"traceparent": f"00-{TRACE}-{CALLER}-{sampled}"}
        ) as http:
            yield http


async def test_a_run_is_a_tree_under_the_callers_span_and_holds_no_content(rig, receiver):
    steps = [
        llm("topic", "{{ inputs.message }}", agent="sorter"),
        tool("order", rig.tool_url + "/{{ steps.topic.output }}"),
        llm("unasked"),
    ]
    rig.apply(a_workflow(*steps, outputs=["order", "unasked"]))
    async with traced(rig) as http:
        body = {"inputs": {"message": PRIVATE}, "outputs": ["order"]}
        run = await (await http.post("/v1/workflows/support/runs", json=body)).json()
    assert receiver.tree() == [
        ("caller", "invoke_workflow support"),
        ("invoke_agent sorter", "chat large"),
        ("invoke_workflow support", "execute_tool order"),
        ("invoke_workflow support", "invoke_agent sorter"),
    ]
    assert {span.trace_id.hex() for span in receiver.spans} == {TRACE}
    assert receiver.attributes("invoke_workflow support")["shunter.run.id"] == run["id"]
    assert receiver.attributes("chat large")["gen_ai.usage.output_tokens"] == run["steps"][0]["outputTokens"]
    tool_span = next(span for span in receiver.spans if span.name == "execute_tool order")
    assert rig.tool.calls[0].headers["traceparent"] == f"00-{TRACE}-{tool_span.span_id.hex()}-01"
    assert PRIVATE.encode() not in receiver.raw


async def test_a_verdict_is_an_evaluation_and_a_failure_gives_only_its_code(rig, receiver):
    checked = llm("a", using={"verifiers": ["check"], "check": {"expression": "true"}})
    rig.apply(a_workflow(checked, tool("b", rig.tool_url, after=["a"])))
    rig.tool.script.append(web.Response(status=403, text=PRIVATE))
    async with traced(rig) as http:
        assert (await http.post("/v1/workflows/support/runs")).status == 502
    assert receiver.attributes("invoke_agent a")["gen_ai.evaluation.name"] == "check"
    assert receiver.attributes("execute_tool b")["error.type"] == "tool_failed"
    assert PRIVATE.encode() not in receiver.raw


async def test_the_applications_own_calls_are_traced(rig, receiver):
    steps = [{"name": "triage", "llm": {"skill": "classify"}}]
    rig.apply(manifest("AgentWorkflow", "agent", {"backends": ["large"], "steps": steps}))
    async with traced(rig) as http:
        for model, stream in (("workflow:agent/triage", True), ("large", False)):
            body = {"model": model, "stream": stream, "messages": [{"role": "user", "content": "hi"}]}
            await (await http.post("/v1/chat/completions", json=body)).read()
    assert receiver.tree() == [
        ("caller", "chat large"),
        ("caller", "invoke_agent triage"),
        ("invoke_agent triage", "chat large"),
    ]
    assert receiver.raw.count(b"gen_ai.response.finish_reasons") == 2


async def test_a_caller_that_is_not_sampled_causes_no_span(rig, receiver):
    rig.apply(a_workflow(llm("a")))
    async with traced(rig, sampled="00") as http:
        assert (await http.post("/v1/workflows/support/runs")).status == 200
    assert receiver.spans == []
