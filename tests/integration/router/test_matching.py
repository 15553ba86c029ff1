"""Calls that carry no tag, and tags that cannot be honoured."""

import pytest

from tests.support.factories import manifest

TRIAGE = "You sort tickets for {{ company }}. Today is {{ date }}. Reply with one word."
SAID = "You sort tickets for Müller & Söhne.\n  Today is 29 May 2031. Reply with one word.\n\nContext: ..."
HI = [{"role": "user", "content": "hi"}]
REQUESTS = {
    "chat/completions": {"messages": [{"role": "developer", "content": SAID}, *HI]},
    "responses": {"instructions": SAID, "input": "hi"},
    "messages": {"system": [{"type": "text", "text": SAID}], "messages": HI, "max_tokens": 50},
}
CHAT = REQUESTS["chat/completions"]


def agent(name="agent", **spec):
    step = {"name": "triage", "llm": {"skill": "classify", "match": {"system": TRIAGE}}}
    body = {"backends": ["large", "small"], "objective": {"optimize": "Cost"}, "steps": [step]}
    return manifest("AgentWorkflow", name, body | spec)


async def call(rig, body=CHAT, path="chat/completions", **headers):
    named = {f"Shunter-{name.title()}": value for name, value in headers.items()}
    return await rig.request("POST", f"/v1/{path}", json={"model": "large"} | body, headers=named)


@pytest.mark.parametrize("path", REQUESTS)
async def test_a_call_that_matches_a_step_follows_its_plan(rig, path):
    rig.apply(agent())
    reply = await call(rig, REQUESTS[path], path)
    record = await rig.request("GET", f"/v1/runs/{reply.headers['Shunter-Run']}")
    assert record.steps("backend") == {"triage": "small"}


async def test_a_call_that_matches_no_step_passes_through(rig):
    rig.apply(agent())
    reply = await call(rig, {"messages": [{"role": "user", "content": SAID}]})
    assert reply.headers["Shunter-Backend"] == "large"
    assert "Shunter-Warning" not in reply.headers


async def test_a_call_that_two_workflows_claim_passes_through_and_is_counted(rig):
    rig.apply(agent())
    rig.apply(agent("other"))
    reply = await call(rig)
    assert reply.headers["Shunter-Backend"] == "large"
    assert "agent/triage, other/triage" in reply.headers["Shunter-Warning"]
    assert 'shunter_call_warnings_total{reason="ambiguous_match"} 1.0' in await rig.metrics()


async def test_naming_the_workflow_settles_which_claims_it(rig):
    rig.apply(agent())
    rig.apply(agent("other"))
    assert (await call(rig, workflow="other")).headers["Shunter-Backend"] == "small"


async def test_matched_calls_that_share_a_trace_are_one_run(rig):
    rig.apply(agent())
    for span in ("1", "2"):
        parent = {"traceparent": f"00-{'ab' * 16}-{span * 16}-01"}
        await rig.request("POST", "/v1/chat/completions", json={"model": "large"} | CHAT, headers=parent)
    assert (await rig.request("GET", f"/v1/runs/{'ab' * 16}")).steps("attempts") == {"triage": 2}


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({"workflow": "gone", "step": "triage"}, "unknown_workflow"),
        ({"step": "triage"}, "unknown_workflow"),
        ({"workflow": "agent", "step": "gone"}, "unknown_step"),
        ({"workflow": "agent"}, "no_step"),
        ({"workflow": "agent", "step": "triage", "language": "not a tag"}, "bad_language"),
        ({"spend-limit": "1"}, "no_workflow"),
    ],
)
async def test_a_tag_that_cannot_be_honoured_is_answered_with_a_warning(rig, headers, reason):
    rig.apply(agent())
    reply = await call(rig, {"messages": HI}, **headers)
    assert reply.status == 200
    assert reply.headers["Shunter-Warning"].startswith(reason)
    assert f'shunter_call_warnings_total{{reason="{reason}"}} 1.0' in await rig.metrics()


async def test_a_call_that_matches_a_step_may_name_a_model_that_is_no_backend(rig):
    rig.apply(agent())
    assert (await call(rig, CHAT | {"model": "the-frameworks-default"})).headers["Shunter-Backend"] == "small"


async def test_a_workflows_own_field_in_a_steps_call_gets_a_warning(rig):
    rig.apply(agent())
    reply = await call(rig, CHAT | {"shunter": {"spendLimit": 0}})
    assert reply.headers["Shunter-Warning"].startswith("field_ignored")
