import asyncio
import io

import pytest
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from shunter.router.replies import STATUSES
from shunter.router.requests import MAX_BODY_BYTES
from shunter.spec.errors import Code
from tests.support.factories import a_workflow

RUNS = "/v1/workflows/support/runs"


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"{", "invalid_request", "not usable JSON"),
        (b"\xff\xfe{}", "invalid_request", "not usable JSON"),
        (b'{"inputs": {"message": NaN}}', "invalid_request", "not usable JSON"),
        (b'{"inputs": {"message": "\\ud800"}}', "invalid_request", "not usable JSON"),
        (b"[" * 100_000, "invalid_request", "not usable JSON"),
        (b"[]", "invalid_request", "must be an object"),
        (b'{"input": {}}', "invalid_request", 'did you mean "inputs"'),
        (b'{"message": "hi"}', "invalid_request", 'go inside "inputs"'),
        (b'{"inputs": []}', "invalid_request", '"inputs" must be'),
        (b'{"outputs": "reply"}', "invalid_request", '"outputs" must be'),
        (b'{"outputs": [1]}', "invalid_request", '"outputs" must be'),
        (b'{"language": "japanese!"}', "invalid_request", "language tag"),
        (b'{"outputs": ["replu"]}', "unknown_output", 'did you mean "reply"'),
        (b"", "missing_input", '"message"'),
        (b'{"inputs": {"mesage": 1}}', "missing_input", 'the request has "mesage"'),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bad_request_is_refused_with_its_cause(rig, body, code, cause):
    rig.apply(a_workflow())
    reply = await rig.request("POST", RUNS, data=body)
    assert (reply.status, reply.code, reply.body["error"]["type"]) == (400, code, "invalid_request_error")
    assert cause in reply.message
    assert "id" not in reply.body
    assert rig.model_calls == 0


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("POST", "/v1/workflows/suport/runs", 404, "workflow_not_found"),
        ("GET", RUNS, 405, "method_not_allowed"),
        ("GET", "/nope", 404, "route_not_found"),
    ],
)
async def test_every_failure_has_the_same_shape(rig, method, path, status, code):
    rig.apply(a_workflow())
    reply = await rig.request(method, path)
    assert (reply.status, reply.code, set(reply.body["error"])) == (status, code, {"message", "type", "code"})


def test_every_code_has_a_status():
    assert set(STATUSES) == set(Code)


async def test_an_oversized_request_is_refused_before_its_body_is_sent(rig):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(rig.url).port)
    writer.write(f"POST {RUNS} HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_an_oversized_request_of_unstated_length_is_refused(rig):
    async def chunks():
        for _ in range(17):
            yield b" " * 2**20

    assert (await rig.request("POST", RUNS, data=chunks())).code == "request_too_large"


async def test_a_large_request_with_a_byte_order_mark_is_served(rig):
    rig.apply(a_workflow({"name": "size", "value": "inputs.text | length"}))
    body = b'\xef\xbb\xbf{"inputs": {"text": "' + b"x" * 5_000_000 + b'"}}'
    assert (await rig.request("POST", RUNS, data=io.BytesIO(body))).body["outputs"] == {"size": 5_000_000}


async def test_a_page_of_another_site_cannot_start_a_run(rig):
    rig.apply(a_workflow())
    reply = await rig.request(
        "POST", RUNS, json={"inputs": {"message": "x"}}, headers={"Origin": "http://other.example"}
    )
    assert (reply.status, rig.model_calls) == (403, 0)


async def test_metrics_count_runs_steps_and_tokens(rig):
    rig.apply(a_workflow(outputs=["topic", "reply"]))
    reply = await rig.run({"message": "hello"}, outputs=["topic"])
    samples = [
        sample for family in text_string_to_metric_families(await rig.metrics()) for sample in family.samples
    ]

    def total(name, **labels):
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    assert total("shunter_runs_total", status="succeeded") == 1
    assert total("shunter_steps_total", step="reply", status="notDemanded") == 1
    assert (
        total("shunter_tokens_total", kind="input", backend="large")
        == reply.steps("inputTokens")["topic"]
        > 0
    )
    assert total("shunter_bundle_info", revision=reply.body["revision"]) == 1
