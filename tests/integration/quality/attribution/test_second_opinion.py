"""An application's run: each call is put to the strongest backend."""

import pytest
from aiohttp import web

from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.budget import Postponed
from shunter.quality.attribution.job import Job, Limits
from shunter.quality.attribution.judge import Judge
from tests.support.agents import PATHS, a_request, ask, declare, looks_up, tool_loop, traced
from tests.support.blame import Scripted, says
from tests.support.cli import shunter
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm

TAGS = {"Shunter-Workflow": "support", "Shunter-Step": "reply"}


async def wrong(yard, run):
    await yard.request("POST", f"/v1/runs/{run}/feedback", json={"ok": False})
    yard.asked.clear()
    return run


async def a_wrong_lookup(yard, api="chat"):
    declare(yard, large=10)
    yard.answers["small"] |= looks_up("8")
    yard.answers["large"] |= looks_up("7")
    return await wrong(yard, await tool_loop(yard, api))


async def two_calls(yard):
    declare(yard, large=10)
    for said in ("first", "second"):
        run = await ask(yard, "chat", a_request("chat", said), traced(1))
    return await wrong(yard, run)


@pytest.mark.parametrize("api", PATHS)
async def test_the_first_call_whose_answers_part_is_named_unconfirmed(yard, api):
    found = await yard.blame(await a_wrong_lookup(yard, api))
    assert (found.step, found.method, found.confirmed) == ("call_1", "comparison", False)
    assert "unconfirmed" in found.reason
    assert [(one.step, one.parting) for one in found.comparisons] == [("call_1", "tools"), ("call_3", "none")]
    assert yard.asked == [("large", "Where is order 7?"), ("large", "In Oslo.")]
    assert ("input" in yard.large.requests[0]) == (api == "responses")
    assert yard.large.requests[0]["tools"] == a_request(api)["tools"]


async def test_its_own_calls_are_not_recorded(yard):
    await yard.blame(run := await a_wrong_lookup(yard))
    assert [row["id"] for row in (await yard.request("GET", "/v1/runs")).body["runs"]] == [run]


async def test_the_command_prints_both_answers_and_stores_them(yard):
    run = await a_wrong_lookup(yard)
    printed = (await shunter("blame", run, "--server", yard.url)).out
    assert "step call_1, agent call_1 (unconfirmed, by comparison" in printed
    assert "call_1 on large: other tool calls" in printed
    assert "8" in (await yard.server.run(run)).attribution.comparisons[0].recorded


async def test_the_strongest_may_be_named_and_must_exist(yard):
    run = await a_wrong_lookup(yard)
    await shunter("blame", run, "--server", yard.url, "--strongest", "small")
    assert {backend for backend, _ in yard.asked} == {"small"}
    assert (
        'no backend "huge"' in (await shunter("blame", run, "--server", yard.url, "--strongest", "huge")).err
    )


async def test_the_job_attributes_such_runs(yard):
    run = await a_wrong_lookup(yard)
    assert (await Job(yard.server, Attributor.at(yard.server), Limits()).work()).attributions[
        run
    ].step == "call_1"


async def test_no_step_is_named_if_every_answer_is_the_same(yard):
    found = await yard.blame(await two_calls(yard))
    assert found.abstained
    assert "the same answer to each call" in found.reason


async def test_another_answer_counts_for_more_than_earlier_other_words(yard):
    yard.answers["small"]["first"] = "Here is the matter, put in a few plain words."
    yard.answers["large"] |= {
        "first": "Let me put that in many more words than it was put in.",
        "second": "42",
    }
    assert (await yard.blame(await two_calls(yard))).step == "call_2"


@pytest.mark.parametrize(("answers", "named"), [({"*": "42"}, "call_2"), ({"first": "42"}, "call_1")])
async def test_the_judges_suspect_stands_unless_the_strongest_answers_as_it_did(yard, answers, named):
    yard.answers["large"] |= answers
    assert (await yard.blame(await two_calls(yard), Judge(Scripted(says(1))))).step == named


async def test_no_more_calls_are_made_than_the_budget_has(yard):
    found = await yard.blame(await two_calls(yard), calls=1)
    assert len(yard.asked) == 1
    assert found.comparisons[1].note == "the call budget ran out"


@pytest.mark.parametrize("status", [400, 404])
async def test_a_backend_that_refuses_the_call_is_passed_over(yard, status):
    run = await a_wrong_lookup(yard, "messages")
    yard.urls["huge"] = yard.tool_url
    declare(yard, huge=100, large=10)
    yard.tool.script += [web.Response(status=status, text="Not here") for _ in range(2)]
    assert [one.backend for one in (await yard.blame(run)).comparisons] == ["large", "large"]


async def test_an_outage_leaves_the_run_for_later(yard):
    run = await two_calls(yard)
    yard.urls["large"] = yard.tool_url
    declare(yard, large=10)
    yard.tool.script += [web.Response(status=503, headers={"retry-after-ms": "1"}) for _ in range(3)]
    with pytest.raises(Postponed, match="large did not answer"):
        await yard.blame(run, final=False)


@pytest.mark.parametrize(("allowed", "asked"), [({}, "large"), ({"backends": ["small"]}, "small")])
async def test_a_tagged_call_goes_to_the_most_accurate_backend_that_its_step_allows(yard, allowed, asked):
    yard.apply(
        a_workflow(llm("reply", using=allowed), rollout={"mode": "Shadow"}),
        a_backend("large", 1, url=yard.urls["large"]),
        a_backend("small", 10, url=yard.urls["small"]),
        a_profile("large", a_row("write", 0.95)),
        a_profile("small", a_row("write", 0.7)),
    )
    await yard.blame(await wrong(yard, await ask(yard, "responses", a_request("responses"), TAGS)))
    assert [backend for backend, _ in yard.asked] == [asked]


async def test_a_call_that_a_step_matches_is_not_sent_back_to_the_steps_plan(yard):
    step = {"name": "reply", "llm": {"skill": "write", "match": {"tools": ["lookup"]}}}
    yard.chain(step, outputs=[])
    await yard.blame(await wrong(yard, await ask(yard, "chat", a_request("chat"))))
    assert [backend for backend, _ in yard.asked] == ["large"]
