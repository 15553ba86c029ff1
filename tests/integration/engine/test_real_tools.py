"""A tool loop on llama.cpp. The model is too small to choose a tool, so the first turn insists on one."""

from dataclasses import replace

from shunter.engine.run import Executor, RunRequest
from tests.support.factories import a_backend, a_workflow, llm, loaded_workflow

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Paris"]}},
    "required": ["city"],
    "additionalProperties": False,
}


class Insisting:
    def __init__(self, models):
        self.models, self.requests = models, []

    async def complete(self, call):
        choice = "none" if self.requests else "required"
        self.requests.append(call.request.body)
        call.request.body = call.request.body | {"tool_choice": choice}
        return await self.models.complete(call)


async def test_a_real_model_calls_a_tool_and_its_server_accepts_the_result(rig, real_models):
    server, models = real_models.large, Insisting(rig.ports.models)
    backend = a_backend(
        url=server.base_url, model=server.model, engine="llamacpp", timeouts={"firstToken": "4m"}
    )
    tools = [
        {"name": "weather", "parameters": WEATHER, "http": {"url": rig.tool_url + "/{{ arguments.city }}"}}
    ]
    step = llm("a", "Weather in Paris?", using={"tools": ["weather"], "maxTokens": 64, "temperature": 0})
    loaded = loaded_workflow(a_workflow(step, tools=tools, backends=["large"]), backend)
    record = await Executor(loaded, RunRequest(), replace(rig.ports, models=models)).execute()
    assert (record.error, rig.tool.calls[0].target) == (None, "/Paris")
    assert models.requests[1]["messages"][-1]["content"] == '{"path": "/Paris"}'
    assert record.outputs["a"].strip()
