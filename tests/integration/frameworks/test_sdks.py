"""Workflows and errors, as the real clients of the Responses and Messages APIs see them."""

import pytest

from shunter.simulation.mock.settings import Fault
from tests.support.factories import a_workflow, llm
from tests.support.sdks import Anthropic, OpenAi

ECHO = a_workflow(llm("reply", "You said: {{ inputs.message }}"))


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=[OpenAi, Anthropic])
async def sdk(request, rig):
    rig.apply(ECHO)
    async with request.param.at(rig.url) as sdk:
        yield sdk


async def test_a_workflow_answers_with_its_output_and_usage(sdk, stream):
    answer = await sdk.ask("workflow:support", "good day", stream)
    assert (answer.text, answer.input_tokens, answer.output_tokens) == ("You said: good day", 8, 5)


async def test_openais_stream_helper_can_assemble_a_workflows_answer(rig):
    rig.apply(ECHO)
    async with (
        OpenAi.at(rig.url) as sdk,
        sdk.client.responses.stream(model="workflow:support", input="hi") as events,
    ):
        assert (await events.get_final_response()).output_text == "You said: hi"


async def test_a_thread_is_refused_before_a_server_can_pass_over_it(rig):
    async with Anthropic.at(rig.url) as sdk:
        with pytest.raises(sdk.module.BadRequestError, match="send the whole conversation"):
            await sdk.ask("large", "hello", False, extra_body={"thread": {"type": "create"}})
    assert rig.model_calls == 0


async def test_an_unknown_model_raises_not_found(sdk, stream):
    with pytest.raises(sdk.module.NotFoundError, match="lorge"):
        await sdk.ask("lorge", "hello", stream)


async def test_a_backends_rate_limit_raises_as_one(rig, sdk, stream):
    rig.large.inject(Fault(kind="status", status=429))
    with pytest.raises(sdk.module.RateLimitError):
        await sdk.ask("large", "hello", stream)


async def test_a_prompt_that_is_too_long_raises_a_bad_request(sdk, stream):
    with pytest.raises(sdk.module.BadRequestError, match="context_length_exceeded"):
        await sdk.ask("large", "wagon " * 30_000, stream)


async def test_a_call_after_the_spend_limit_raises_with_402(sdk, stream):
    tags = {"extra_headers": {"Shunter-Run": "one", "Shunter-Spend-Limit": "1e-9"}}
    await sdk.ask("workflow:support/reply", "hello", stream, **tags)
    with pytest.raises(sdk.module.APIStatusError, match="spendLimit") as raised:
        await sdk.ask("workflow:support/reply", "hello", stream, **tags)
    assert raised.value.status_code == 402


@pytest.mark.parametrize("model", ["large", "workflow:support/reply", "workflow:support"])
async def test_an_answer_that_is_cut_off_raises(rig, sdk, stream, model):
    for backend in (rig.large, rig.small):
        backend.inject(Fault(kind="truncate", count=None))
    with pytest.raises(sdk.module.APIError) as raised:
        await sdk.ask(model, "one two three four five six", stream)
    assert "backend_failed" in str(raised.value.body)
