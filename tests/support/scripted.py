"""The engine in process, with models and tools that follow a script."""

import asyncio
import json

from aiohttp import web

from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.models.completion import Completion
from shunter.spec.errors import Code, RunError
from tests.support.factories import loaded_workflow


class Models:
    """Each backend gives its answers in order, and then repeats the last. Every call takes 1,000 tokens."""

    def __init__(self, **answers):
        self.answers, self.calls, self.requests = answers, [], []

    async def complete(self, call):
        script = self.answers[call.endpoint.model]
        answer = script[min(self.calls.count(call.endpoint.model), len(script) - 1)]
        self.calls.append(call.endpoint.model)
        self.requests.append(call.request.body)
        await asyncio.sleep(0)
        if isinstance(answer, Exception):
            raise answer
        answer = answer(call.request.body) if callable(answer) else answer
        return answer if isinstance(answer, Completion) else Completion(answer, 900, 100)


class Tools:
    """Echoes each body. Rejects one that holds "bad", except at /lenient; /never does not answer."""

    def __init__(self):
        self.calls = []

    async def call(self, call):
        name, body = call.url.rpartition("/")[2], json.loads(call.body or "null")
        self.calls.append((name, body))
        await (asyncio.Event().wait() if name == "never" else asyncio.sleep(0))
        if "bad" in str(body) and name != "lenient":
            raise RunError(Code.TOOL_REJECTED, "no such value", had_no_effect=True)
        return body


async def execute(workflow, *others, models=None, tools=None, **request):
    return await Executor(
        loaded_workflow(workflow, *others), RunRequest(**request), Ports(models, tools)
    ).execute()


def echo(request):
    return request["messages"][-1]["content"]


def statuses(record):
    return {name: step.status for name, step in record.steps.items()}


def chat_reply(content="", **calls):
    """A model's reply, for the script of `rig.tool`. Each keyword is a tool to call, with its arguments."""
    uses = [
        {"id": f"id-{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for name, given in calls.items()
    ]
    message = {"role": "assistant", "content": content, "tool_calls": uses}
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
