"""The examples' models and tools, played from a script in virtual time, with a bill for what they are asked.

The answers are invented. A token is four characters. Prices and speeds are those of the examples' `large`.
"""

import asyncio
import json
import runpy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import McpCall, ToolCall, ToolDescription
from shunter.engine.workspace import Workspace
from shunter.models.call import CallRecord
from shunter.models.completion import Completion, ToolUse
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.profile import Profile

EXAMPLES = Path(__file__).parents[2] / "examples"
SUITE_SECONDS = {"unit": 60.0, "integration": 180.0}  # together, the example's expectedLatency
TOOL_SECONDS = 0.1


@dataclass(frozen=True)
class Case:
    """One way that a run can go. `says` is what the model answers, by the step that asks."""

    chance: float
    inputs: Mapping[str, Any]
    says: Mapping[str, Any]
    tests_pass: bool = True


def _support(topic: str, message: str) -> Case:
    reply = "Thank you for writing. I have looked into it and passed it on; you will hear from us by Friday."
    return Case(1 / 3, {"message": message, "order_id": "A1"}, {"topic": {"topic": topic}, "reply": reply})


def _release(chance: float, *, tests_pass: bool) -> Case:
    review = {
        "risk": "low",
        "notes": "Exports now include archived orders, and sessions no longer expire in the middle of a "
        "checkout. Search is about twice as fast on large catalogues.",
        "rollback": "Deploy the previous image. The new index on orders is harmless and can stay; no "
        "migration has to be undone.",
    }
    diagnosis = "The export test expects 3 rows and gets 4. Archived orders are now included, by design."
    changes = "- Include archived orders in exports\n- Renew the session at checkout\n- Index orders by date"
    says = {"review": review, "diagnosis": diagnosis}
    return Case(chance, {"commit": "abc", "changes": changes}, says, tests_pass)


def _research(chance: float, *, answered: bool) -> Case:
    says = {
        "queries": {"queries": ["brake track", "hump gravity"]},
        "answer": "By retarders: brakes built into the track, which slow wagons as they roll (Retarder).",
        "check": {"answered": answered},
    }
    return Case(chance, {"question": "How are wagons slowed in a hump yard?"}, says)


# Where an example declares the probability of a branch, that is its chance here.
CASES = {
    "support": [
        _support("shipping", "My parcel was due on Monday and has not come."),
        _support("billing", "I was charged twice for one order."),
        _support("other", "Do you have a shop in Leeds?"),
    ],
    "release": [_release(0.9, tests_pass=True), _release(0.1, tests_pass=False)],
    "research": [_research(0.9, answered=True), _research(0.1, answered=False)],
}


@cache
def large() -> tuple[ModelBackend, Profile]:
    fleet = Workspace.read([str(EXAMPLES / "support" / "fleet.yaml")]).manifests
    return fleet.backends[0], fleet.profiles[0]


def loaded_workflow(example: str, backend: ModelBackend, max_tokens: int | None = None) -> LoadedWorkflow:
    """On one backend, with no objective and no cache, so that whatever is saved is saved by demand."""
    (workflow,) = Workspace.read([str(EXAMPLES / example / "workflow.yaml")]).workflows()
    steps = [step.model_copy(update={"cache": None}) for step in workflow.spec.steps]
    for at, step in enumerate(steps):
        if step.llm and max_tokens:
            llm = step.llm.model_copy(update={"max_tokens": max_tokens})
            steps[at] = step.model_copy(update={"llm": llm})
    plain = {"backends": [backend.name], "objective": type(workflow.spec.objective)(), "steps": steps}
    workflow = workflow.model_copy(update={"spec": workflow.spec.model_copy(update=plain)})
    return LoadedWorkflow(compile_workflow(Sources.gather(workflow, [backend], [], []), 0.0).release)


@cache
def _library() -> dict[str, Any]:
    return runpy.run_path(str(EXAMPLES / "research" / "library.py"))


def _tokens(value: Any) -> int:
    return -(-len(value if isinstance(value, str) else json.dumps(value)) // 4)


@dataclass
class World:
    """A call that is cancelled is billed only as far as it got."""

    loaded: LoadedWorkflow
    case: Case
    steps: set[str] = field(default_factory=set)  # those that made a call
    input_tokens: float = 0.0
    output_tokens: float = 0.0
    tool_seconds: float = 0.0

    @property
    def cost(self) -> float:
        return large()[0].spec.cost.of(round(self.input_tokens), round(self.output_tokens))

    async def complete(self, call: CallRecord) -> Completion:
        messages, speed = call.request.body["messages"], large()[1].spec.speed
        assert speed is not None
        answer = self.case.says[step := self._asker(call.request.body)]
        if isinstance(answer, dict):
            wanted = call.request.body["response_format"]["json_schema"]["schema"]["properties"]
            answer = json.dumps({name: answer[name] for name in wanted})
        reply = Completion(answer)
        if "tools" in call.request.body and messages[-1]["role"] != "tool":
            reply = Completion("", tool_uses=[ToolUse("1", "read", '{"title": "Retarder"}')])
        self.steps.add(step)
        await asyncio.sleep(speed.first_token_seconds)
        self.input_tokens += _tokens([messages, call.request.body.get("tools", "")])
        call.first_token()
        for _ in range(_tokens(reply.text or reply.tool_uses[0].arguments)):
            await asyncio.sleep(1 / speed.tokens_per_second)
            self.output_tokens += 1
        return reply

    async def call(self, call: ToolCall) -> Any:
        if call.body is None:
            await self._work("order", TOOL_SECONDS)
            return {"status": "at the depot", "due": "Friday"}
        suites = json.loads(call.body)["suites"]
        await self._work("tests", sum(SUITE_SECONDS[suite] for suite in suites))
        log = "214 passed" if self.case.tests_pass else "test_export: expected 3 rows, got 4"
        return {suite: {"passed": self.case.tests_pass, "log": log} for suite in suites}

    async def use(self, call: McpCall) -> Any:
        await self._work({"search": "hits", "read": "answer", "save_note": "note"}[call.tool], TOOL_SECONDS)
        return 1 if call.tool == "save_note" else _library()[call.tool](**call.arguments)

    async def describe(self, call: McpCall) -> ToolDescription:
        argument = {"search": "query", "read": "title"}[call.tool]
        parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
        return ToolDescription(_library()[call.tool].__doc__, parameters)

    def _asker(self, request: Mapping[str, Any]) -> str:
        if form := request.get("response_format"):
            return str(form["json_schema"]["name"])
        steps, system = self.loaded.graph.spec.steps, request["messages"][0]["content"]
        return next(step.name for step in steps if step.llm and step.llm.system == system)

    async def _work(self, step: str, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        self.steps.add(step)
        began = clock()
        try:
            await asyncio.sleep(seconds)
        finally:
            self.tool_seconds += clock() - began
