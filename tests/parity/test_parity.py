"""The table "What a reply means" in docs/models.md: every row, on every path, whole and streamed."""

import time

import pytest

from tests.parity import paths
from tests.parity.paths import JUDGES, MOVABLE, PASSED, PINNED, RUNS, SPARE, Stage
from tests.parity.servers import USAGE, Inside200, Refuses, Says

BUSY = {
    "408": Refuses(408),
    "429": Refuses(429, headers={"Retry-After": "0"}),
    "529": Refuses(529),
    "an error in a 200": Inside200({"error": {"message": "the provider is busy", "code": 503}}),
    "not the API's": Inside200("<h1>Welcome</h1>"),
}
CUT = {"an unknown finish reason": Says(("y",), "insufficient_system_resource")}
MISCONFIGURED = {
    "401": Refuses(401, {"error": "Unauthorized"}),
    "402": Refuses(402),
    "403": Refuses(403),
    "404": Refuses(404, {"error": {"message": "The model `first` does not exist."}}),
}
TOO_LONG = {
    "by code": Refuses(400, {"error": {"message": "Shorten it.", "code": "context_length_exceeded"}}),
    "in words": Refuses(400, [{"error": {"message": "prompt is too long: 5000 tokens > 4096 maximum"}}]),
    "in a 200": Inside200({"error": {"message": "longer than the model's context length", "code": 400}}),
}
BAD_REQUEST = {
    "422": Refuses(422, {"error": {"message": "top_k must be positive"}}),
    "in a 200": Inside200({"error": {"message": "top_k must be positive", "code": 400}}),
}
NO_ANSWER = {
    "a reasoning field": Says((), fields={"reasoning": "It is yes."}),
    "an open tag": Says(("<think>It is yes.",)),
    "no call": Says((), "tool_calls", {"tool_calls": []}),
}
_CALL = {"index": 0, "id": "a", "type": "function", "function": {"name": "archive", "arguments": ""}}
CUT_CALL = Says((), "length", {"tool_calls": [_CALL]})
ANSWERS = {
    "parts": (Says(([{"type": "thinking", "thinking": "no"}], [{"type": "text", "text": "yes"}])), "Tagged"),
    "tagged": (Says(("<th", "ink>no</think>", "\n\n", "yes")), "Tagged"),
    "open": (Says(("no.</thi", "nk>", "yes")), "Open"),
    "another word for stop": (Says(finish="eos"), "None"),
}


def on(*groups):
    return pytest.mark.parametrize("path", [p for group in groups for p in group], ids=lambda p: p.__name__)


def given(*tables):
    rows = {name: row for table in tables for name, row in table.items()}
    return pytest.mark.parametrize("reply", rows.values(), ids=rows.keys())


@pytest.fixture(params=["whole", "streamed"])
def stage(request, rig, tmp_path):
    return Stage(rig, tmp_path, request.param == "streamed")


async def is_ejected_after_three(path, stage):
    for _ in range(3):
        await path(stage)
    return bool(await stage.metric("shunter_backend_ejected", backend="first"))


@on(MOVABLE)
@given(BUSY, CUT, MISCONFIGURED)
async def test_the_backends_fault_moves_a_call_at_once_and_is_blamed(path, reply, stage):
    await stage.set(reply)
    assert (await path(stage)).answer == SPARE
    assert len(stage.first.requests) == 1
    assert await is_ejected_after_three(path, stage)


@on(PASSED)
@given(BUSY, CUT, MISCONFIGURED)
async def test_the_backends_fault_in_a_passed_call_is_counted_and_blamed(path, reply, stage):
    await stage.set(reply)
    seen = await path(stage)
    assert seen.status == getattr(reply, "status", 200)
    assert len(stage.first.requests) == 1
    assert stage.spare.requests == []
    assert await stage.metric("shunter_calls_total", status="failed") == 1
    assert await is_ejected_after_three(path, stage)


@on(MOVABLE, PINNED)
@given(BUSY, CUT)
async def test_with_no_other_backend_a_fault_that_may_pass_is_tried_again(path, reply, stage):
    await stage.set(reply, Says(), alone=True)
    assert (await path(stage)).answer == "yes"


@on(MOVABLE, PINNED)
async def test_with_no_other_backend_a_call_waits_as_long_as_the_server_asks(path, stage):
    await stage.set(Refuses(429, headers={"retry-after-ms": "300"}), Says(), alone=True)
    began = time.monotonic()
    assert (await path(stage)).answer == "yes"
    assert time.monotonic() - began > 0.29


@on(PINNED)
@given(BUSY, CUT)
async def test_a_lasting_outage_stops_a_job_and_is_never_a_score(path, reply, stage):
    await stage.set(reply)
    assert (await path(stage)).stopped


@on(MOVABLE, PINNED)
@given(MISCONFIGURED)
async def test_a_refused_key_or_model_is_not_tried_again(path, reply, stage):
    await stage.set(reply, Says(), alone=True)
    assert str(reply.status) in f"{(seen := await path(stage)).error} {seen.status}"
    assert len(stage.first.requests) == 1


@on(MOVABLE, PASSED)
@given(MISCONFIGURED)
async def test_a_refused_key_or_model_shows_in_status_until_a_call_succeeds(path, reply, stage):
    async def reasons():
        warnings = (await stage.rig.request("GET", "/v1/status")).body["warnings"]
        return {warning["reason"] for warning in warnings if warning["name"] == "first"}

    await stage.set(reply, Says())
    await path(stage)
    assert "CallsRefused" in await reasons()
    await path(stage)
    assert "CallsRefused" not in await reasons()


@on(MOVABLE)
@given(TOO_LONG)
async def test_a_prompt_that_is_too_long_moves_to_a_longer_context_with_no_blame(path, reply, stage):
    await stage.set(reply)
    assert (await path(stage)).answer == SPARE
    assert not await is_ejected_after_three(path, stage)


@on(MOVABLE, PASSED, PINNED)
@given(TOO_LONG)
async def test_with_no_longer_context_it_has_the_code_that_clients_know(path, reply, stage):
    await stage.set(reply, alone=True)
    seen = await path(stage)
    assert ("no verdict" if path is paths.evaluation_judge else "context_length_exceeded") in seen.error
    assert not seen.stopped
    assert len(stage.first.requests) == 1


@on(MOVABLE, PASSED)
@given(BAD_REQUEST)
async def test_the_requests_own_fault_is_not_moved_retried_or_blamed(path, reply, stage):
    await stage.set(reply)
    assert "top_k must be positive" in (await path(stage)).error
    assert len(stage.first.requests) == 1
    assert stage.spare.requests == []
    assert not await is_ejected_after_three(path, stage)


@on(PINNED)
@given(BAD_REQUEST)
async def test_a_job_does_not_send_a_bad_request_again(path, reply, stage):
    await stage.set(reply)
    assert "top_k must be positive" in (await path(stage)).error
    # The judge of logs tries once without its schema, and then sends a greeting.
    assert len(stage.first.requests) == (3 if path is paths.attribution_judge else 1)


@on(PINNED)
@given(BAD_REQUEST)
async def test_a_job_stops_and_says_so_if_every_request_is_refused(path, reply, stage):
    await stage.set(reply)
    seen = await path(stage)
    assert seen.stopped
    assert "refused every request" in seen.error or "even a greeting is refused" in seen.error


@on([paths.profiler, paths.evaluation, paths.evaluation_judge])
@given(BAD_REQUEST)
async def test_a_resumed_job_sends_again_what_was_refused(path, reply, stage):
    await stage.set(reply, Says())
    await path(stage)
    assert (await path(stage)).answer == "yes"


@on(RUNS, PINNED)
@given(NO_ANSWER)
async def test_a_reply_with_no_answer_is_an_invalid_output(path, reply, stage):
    await stage.set(reply, alone=True)
    seen = await path(stage)
    assert ("no verdict" if path in JUDGES else "no answer") in seen.error
    assert not seen.stopped
    if path in RUNS:
        assert seen.error.startswith("invalid_output")


@on(RUNS, [paths.profiler, paths.evaluation])
@given(NO_ANSWER)
async def test_a_reply_with_no_answer_is_asked_for_again(path, reply, stage):
    await stage.set(reply, Says(), alone=True)
    assert (await path(stage)).answer == "yes"


@on(RUNS, [paths.profiler, paths.evaluation])
async def test_a_tool_call_cut_by_the_token_limit_runs_nothing_and_names_the_limit(path, stage):
    await stage.set(CUT_CALL, alone=True)
    assert "maxTokens" in (await path(stage)).error
    assert stage.rig.tool.calls == []


@on(paths.PLANNED, PASSED)
@given(NO_ANSWER, {"a cut call": CUT_CALL})
async def test_an_application_is_left_to_judge_an_answer_itself(path, reply, stage):
    await stage.set(reply)
    assert (await path(stage)).error is None
    assert await stage.metric("shunter_calls_total", status="succeeded") == 1


@on(RUNS, PINNED)
@given(ANSWERS)
async def test_the_answer_is_the_text_without_its_reasoning(path, reply, stage):
    says, reasoning = reply
    if path is paths.attribution_judge and reasoning == "Open":  # a bare URL has no ModelBackend to say so
        says = Says(("no.</thi", "nk>\n", "yes"))
    await stage.set(says, reasoning=reasoning)
    assert (await path(stage)).answer == "yes"


@on(MOVABLE, PASSED, [paths.profiler])
@pytest.mark.parametrize(
    ("usage", "millionths"),
    [
        (USAGE | {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 40}}, 150),
        (USAGE | {"prompt_tokens_details": {"cached_tokens": 80}}, 20 + 80 / 4 + 50),
    ],
    ids=["reasoning counted apart", "cached"],
)
async def test_every_token_is_charged_at_its_price(path, usage, millionths, stage):
    cost = {"inputPerMillionTokens": 1, "outputPerMillionTokens": 1, "cachedInputPerMillionTokens": 0.25}
    await stage.set(Says(usage=usage), cost=cost)
    assert (await path(stage)).cost == pytest.approx(millionths)


@on(MOVABLE, PASSED)
async def test_a_cut_answer_is_charged_too(path, stage):
    await stage.set(CUT["an unknown finish reason"], alone=True)
    assert (await path(stage)).cost == pytest.approx(150 * len(stage.first.requests))
