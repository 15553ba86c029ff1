"""What must hold on all three APIs, between a real client and a real server. Subclasses give `backend`."""

import json

import pytest

from testbed.models import CONTEXT_TOKENS
from tests.support.factories import a_workflow, llm
from tests.support.rig import a_rig
from tests.support.sdks import Anthropic, OpenAi, OpenAiChat

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Paris"]}},
    "required": ["city"],
    "additionalProperties": False,
}
STEP = "workflow:support/a"
GREEDY = {"extra_body": {"temperature": 0}}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
class ThreeApis:
    @pytest.fixture
    async def rig(self, backend):
        async with a_rig(collector=True) as rig:
            rig.apply(a_workflow(llm("a"), backends=[backend["metadata"]["name"]]), backend)
            yield rig

    @pytest.fixture(params=[OpenAiChat, OpenAi, Anthropic], ids=["chat", "responses", "messages"])
    async def sdk(self, request, rig):
        async with request.param.at(rig.url) as sdk:
            yield sdk

    async def recorded(self, rig):
        [run] = (await rig.request("GET", "/v1/runs")).body["runs"]
        [step] = (await rig.request("GET", f"/v1/runs/{run['id']}")).body["steps"]
        return step

    async def test_a_cut_answer_is_recorded_as_its_client_saw_it(self, rig, sdk, stream):
        answer = await sdk.ask(STEP, "Tell a long story.", stream, limit=4, **GREEDY)
        step = await self.recorded(rig)
        assert (step["status"], step["content"]["output"]) == ("succeeded", answer.text.strip())
        assert step["inputTokens"] >= answer.input_tokens > 0  # Messages leaves out those that were cached
        assert step["outputTokens"] == answer.output_tokens == 4
        assert step.get("truncated")

    async def test_a_tool_call_is_recorded(self, rig, sdk, stream):
        answer = await sdk.ask(STEP, "Weather in Paris?", stream, **sdk.calling("weather", CITY), **GREEDY)
        assert answer.arguments[0] == {"city": "Paris"}
        assert (await self.recorded(rig))["content"]["output"]["toolCalls"][0]["name"] == "weather"

    async def test_an_answer_that_breaks_its_schema_never_passes(self, sdk, stream):
        answer = await sdk.ask(STEP, "Capital of France?", stream, **sdk.answering_with(CITY), **GREEDY)
        assert json.loads(answer.text) == {"city": "Paris"}

    async def test_a_prompt_that_cannot_fit_is_an_overflow(self, sdk, stream):
        with pytest.raises(sdk.module.BadRequestError) as raised:
            await sdk.ask(STEP, "wagon " * 2 * CONTEXT_TOKENS, stream)
        assert "context_length_exceeded" in str(raised.value.body)
