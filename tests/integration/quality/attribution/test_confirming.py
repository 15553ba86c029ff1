import pytest
from aiohttp import web

from shunter.engine.loaded import LoadedWorkflow
from shunter.quality.attribution.budget import Postponed
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.judge import Judge
from shunter.simulation.mock.settings import Fault
from tests.support.blame import Scripted, finds, says
from tests.support.factories import a_workflow, llm, tool
from tests.support.teams import a_grant, a_teams_workflow, lease, owners, release_of

RIGHT = {"c": "c b a q"}
ONCE = {"retry": {"attempts": 1, "repairs": 0}}


@pytest.fixture
async def run(yard):
    yard.chain()
    yard.answers["small"]["b a q"] = "oops"
    return await yard.wrong(RIGHT)


@pytest.mark.parametrize("reply", [None, "I like trains", says(0, 1.0), says(2, 1.0), says(None)])
async def test_replay_finds_the_step_whatever_the_judge_says(yard, run, reply):
    yard.answers["large"]["c oops"] = RIGHT["c"]  # so a later repair saves the run too
    found = await yard.blame(run, reply and Judge(Scripted(reply)))
    assert (found.agent, found.step, found.confirmed, found.method) == ("solver", "b", True, "replay")
    assert [(cited.step, cited.quote) for cited in found.evidence] == [("b", "Output: oops")]


async def test_replay_needs_no_judge_that_answers(yard, run):
    judge = Judge(HttpChat(yard.session, yard.url, "absent"))
    assert (await yard.blame(run, judge, final=False)).confirmed


async def test_a_harmless_earlier_error_is_not_blamed(yard):
    yard.chain()
    yard.answers["small"] |= {"a q": "typo", "b typo": "oops", "b a q": "oops"}
    yard.answers["large"]["b typo"] = "b a q"
    found = await yard.blame(await yard.wrong(RIGHT))
    assert [(replay.step, replay.saved) for replay in found.replays] == [("a", False), ("b", True)]


async def test_a_later_step_that_comes_right_by_chance_does_not_convict_an_earlier_one(yard):
    yard.chain()
    yard.answers["small"] |= {"b a q": ["oops", "b a q"], "b reworded": "b a q"}
    yard.answers["large"]["a q"] = "reworded"
    found = await yard.blame(await yard.wrong(RIGHT))
    assert (found.step, found.confirmed) == ("b", True)
    assert "only run again" in found.replays[0].note


async def test_a_stronger_model_that_is_also_wrong_confirms_nothing(yard, run):
    yard.answers["large"]["b a q"] = "also wrong"
    found = await yard.blame(run)
    assert (found.step, found.confirmed) == ("b", False)
    yard.answers["large"]["b a q"] = "oops"
    assert (await yard.blame(run)).abstained


async def test_a_failed_check_is_an_outcome_to_test_against(yard):
    workflow = a_workflow(llm("a", "a"), llm("b", "{{ steps.a.output }}"), objective={"optimize": "Cost"})
    workflow["spec"]["outputs"][0]["check"] = 'output == "fine"'
    yard.apply(workflow)
    yard.answers["large"]["a"] = "fine"
    found = await yard.blame((await yard.run()).body["id"])
    assert (found.step, found.confirmed) == ("a", True)


async def test_a_wrong_branch_is_blamed_on_the_step_that_chose_it(yard):
    steps = (
        llm("a", "a"),
        llm("b", "found", when='steps.a.output == "look"'),
        llm("c", "{{ steps.b.output }}"),
    )
    yard.chain(*steps)
    yard.answers["large"]["a"] = "look"
    found = await yard.blame(await yard.wrong({"c": "Found."}))
    assert (found.step, found.confirmed) == ("a", True)


async def test_a_tool_that_gave_wrong_data_is_found(yard):
    yard.chain(tool("a", f"{yard.tool_url}/price"), llm("b", "{{ steps.a.output.path }}"))
    yard.tool.script.append(web.json_response({"path": "stale"}))
    found = await yard.blame(await yard.wrong({"b": "/price"}))
    assert (found.step, found.confirmed) == ("a", True)


async def test_a_stand_in_for_a_side_effect_cannot_pass_a_check(yard):
    send = tool("b", yard.tool_url, using={"method": "POST"}, when='steps.a.output != "a"')
    workflow = a_workflow(llm("a", "a"), send, objective={"optimize": "Cost"})
    workflow["spec"]["outputs"][0]["check"] = 'output is none and steps.a.output != "a"'
    yard.apply(workflow)
    yard.answers["large"]["a"] = "go"
    found = await yard.blame((await yard.run()).body["id"])
    assert (found.confirmed, found.replays[0].saved, yard.tool.calls) == (False, None, [])


@pytest.mark.parametrize("calls", range(6))
async def test_the_budget_is_kept_and_a_short_one_confirms_nothing(yard, run, calls):
    chat = Scripted(says(2))
    found = await yard.blame(run, Judge(chat), calls)
    assert found.calls == len(yard.asked) + len(chat.questions) <= calls
    assert not found.confirmed


async def test_with_nothing_to_test_against_the_judge_decides(yard):
    yard.chain()
    yard.answers["small"]["b a q"] = "oops"
    run = await yard.wrong(None)
    found = await yard.blame(run, Judge(Scripted(finds("oops"))))
    assert (found.step, found.method, found.confirmed, yard.asked) == ("b", "judge", False, [])
    assert '"expected"' in (await yard.blame(run)).reason


async def test_a_misspelt_output_in_the_feedback_is_named(yard):
    yard.chain(llm("a", "a"), llm("reply", "{{ steps.a.output }}"))
    found = await yard.blame(await yard.wrong({"repyl": "right"}))
    assert '"repyl", which is not an output of this run; did you mean "reply"?' in found.reason


@pytest.mark.parametrize(("expected", "words"), [("1234 right", "is redacted"), ("right", "no repair saves")])
async def test_redaction_does_not_pass_for_a_changed_answer(yard, expected, words):
    steps = llm("a", "a"), llm("b", "b {{ steps.a.output }}")
    yard.chain(*steps, outputs={"o": "(1000 + 234) ~ steps.b.output"}, capture={"redactPatterns": ["1234"]})
    found = await yard.blame(await yard.wrong({"o": expected}))
    assert (found.step, words in found.reason) == (None, True)


async def test_an_outage_postpones_all_but_the_last_try(yard):
    yard.chain(llm("a", "a", **ONCE), llm("b", "{{ steps.a.output }}", **ONCE))
    run = await yard.wrong({"b": "right"})
    yard.large.inject(Fault(kind="status", count=None))
    with pytest.raises(Postponed):
        await yard.blame(run, final=False)
    assert (await yard.blame(run)).abstained


async def test_a_replay_keeps_to_a_quota_which_is_no_evidence_against_its_repair(yard):
    fleet = owners(a_grant(limits={"tokensPerMinute": 100_000}), **yard.urls)
    workflow = a_teams_workflow(
        llm("a", "a"), llm("b", "{{ steps.a.output }}"), objective={"optimize": "Cost"}
    )
    yard.catalog.put(LoadedWorkflow(release_of(*fleet, workflow)))
    lease(yard)
    run = await yard.wrong({"b": "right"})
    lease(yard, tokens=0)
    with pytest.raises(Postponed):
        await yard.blame(run, final=False)


async def by_rule(yard, *steps, **spec):
    yard.apply(a_workflow(*steps, **spec))
    run = (await yard.run()).body["id"]
    yard.asked.clear()
    chat = Scripted(says(0))
    found = await yard.blame(run, Judge(chat))
    assert (found.method, found.calls, yard.asked, chat.questions) == ("rule", 0, [], [])
    return found


async def test_a_failed_tool_is_settled_by_rule(yard):
    yard.tool.script.append(web.Response(status=500, text="disk on fire"))
    found = await by_rule(yard, llm("a"), tool("b", yard.tool_url, after=["a"], **ONCE))
    assert (found.step, found.confidence) == ("b", 1)
    assert "disk on fire" in found.evidence[0].quote


async def test_an_answer_in_the_wrong_form_is_settled_by_rule(yard):
    found = await by_rule(
        yard, llm("a"), llm("b", "{{ steps.a.output }}", outputSchema={"type": "object"}, **ONCE)
    )
    assert (found.step, found.reason[:8]) == ("b", "contract")


async def test_a_rejected_call_is_blamed_on_the_step_that_wrote_it(yard):
    yard.tool.script.append(web.Response(status=422, text="no such order"))
    steps = (
        llm("a"),
        {"name": "v", "value": "steps.a.output"},
        tool("b", yard.tool_url + "/{{ steps.v.output }}", **ONCE),
    )
    assert (await by_rule(yard, *steps)).step == "a"


@pytest.mark.usefixtures("idle_clock")
async def test_a_deadline_is_blamed_on_the_step_that_used_it_up(yard):
    steps = tool("a", yard.tool_url), tool("b", f"{yard.tool_url}/hold", after=["a"])
    assert (await by_rule(yard, *steps, objective={"deadline": "500ms"})).step == "b"


async def test_a_missing_input_is_no_steps_fault(yard):
    found = await by_rule(yard, llm("a"), llm("b", "{{ inputs.absent }}", when="steps.a.output"))
    assert (found.abstained, found.reason) == (True, "the caller's request was at fault (missing_input)")


async def test_replay_tells_which_of_two_writers_made_the_rejected_call(yard):
    url = yard.tool_url + "/{{ steps.a.output }}/{{ steps.b.output }}"
    lookup = tool("c", url, using={"rejectedWhen": '"bad" in response.path'}, **ONCE)
    yard.chain(llm("a", "a"), llm("b", "b"), lookup)
    yard.answers["small"]["b"] = "bad"
    found = await yard.blame((await yard.run()).body["id"])
    assert (found.step, found.confirmed) == ("b", True)
