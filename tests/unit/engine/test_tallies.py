"""Which answers a router counts towards drift."""

import math

import pytest

from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.models.completion import Completion
from tests.support.factories import a_fleet, a_profile, a_row, a_workflow, llm, loaded_workflow, tool
from tests.support.scripted import Models, Tools

FIELDS = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}}


async def tallies(workflow, *answers, more=(), **request):
    ports = Ports(Models(large=answers or ["fine"]), Tools())
    record = await Executor(
        loaded_workflow(workflow, *a_fleet(), *more), RunRequest(**request), ports
    ).execute()
    assert record.status == "succeeded"
    return ports.traffic.tallies.collect()


async def test_each_item_of_a_loop_is_one_answer_in_the_language_of_its_plan():
    japanese = a_profile("large", a_row("write", 0.9, language="ja"), name="japanese")
    workflow = a_workflow(llm("each", forEach={"items": "[1, 2, 3]"}))
    [tally] = await tallies(workflow, more=[japanese], language="ja-JP")
    assert (tally.backend, tally.skill, tally.language) == ("large", "write", "ja")
    assert (tally.output_tokens, tally.seconds_per_token[0]) == ((3, 300, 30_000), 0)


async def test_verified_and_cut_answers_do_not_count():
    assert await tallies(a_workflow(llm("a", using={"verifiers": ["vote"]}))) == []
    assert await tallies(a_workflow(llm("a")), Completion("fi", 900, 100, truncated=True)) == []


@pytest.mark.parametrize(("outputs", "counted"), [(["a"], 0), (["a", "b"], 1)])
async def test_an_answer_cut_down_to_some_fields_does_not_count(outputs, counted):
    fields = {name: f"steps.both.output.{name}" for name in "ab"}
    workflow = a_workflow(llm("both", outputSchema=FIELDS), outputs=fields)
    assert len(await tallies(workflow, '{"a": "x", "b": "y"}', outputs=outputs)) == counted


async def test_a_repair_with_its_longer_prompt_does_not_count():
    order = tool("order", "http://t/strict", using={"method": "POST", "body": "{{ steps.a.output }}"})
    [tally] = await tallies(a_workflow(llm("a"), order), "bad", "good")
    assert tally.input_tokens[0] == 1


async def test_a_streamed_answer_is_timed_unless_its_backend_has_a_queue(rig):
    rig.apply(a_workflow(llm("a", "word " * 20), backends=["large"]))
    await rig.run()
    rig.catalog.traffic.states["large"].flows["support"].levels.level(1.0, [0.1], now=math.inf)
    await rig.run()
    [tally] = rig.catalog.traffic.tallies.collect()
    assert (tally.output_tokens[0], tally.seconds_per_token[0]) == (2, 1)
