"""Has the engine run one step that cannot be measured alone, so that the steps after it still can be."""

from dataclasses import dataclass, replace
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import McpCall, Ports, ToolCall, ToolDescription
from shunter.engine.run import Executor, RunRequest
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.quality.profiling.calls import Calls, Journalled, Withheld
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.workflow import Objective, Output


@dataclass(frozen=True)
class _Guarded:
    """The engine's tools, by way of `Calls`."""

    calls: Calls
    step: Step

    async def call(self, call: ToolCall) -> Any:
        return await self.calls.look_up(call, self.step)

    async def use(self, call: McpCall) -> Any:
        raise Withheld

    async def describe(self, call: McpCall) -> ToolDescription:
        raise Withheld


class Delegate:
    def __init__(self, sources: Sources, graph: Graph, calls: Calls) -> None:
        self._sources, self._graph, self._calls = sources, graph, calls
        self._workflows: dict[str, LoadedWorkflow] = {}

    async def __call__(self, node: Node, scope: Scope) -> Any:
        name, guarded = node.step.name, _Guarded(self._calls, node.step)
        if name not in self._workflows:
            self._workflows[name] = self._loaded_for(name)
        loaded = self._workflows[name]
        given = {
            step: entry["output"]
            for step, entry in scope.steps.items()
            if step in loaded.graph.nodes and step not in scope.skipped
        }
        record = await Executor(
            loaded, RunRequest(scope.inputs, given=given), Ports(Journalled(self._calls, node.step), guarded)
        ).execute()
        if record.error:
            raise record.error
        return record.outputs["result"]

    def _loaded_for(self, name: str) -> LoadedWorkflow:
        """The workflow cut down to that step and those behind it, with no Profile and no limits."""
        wanted, workflow = self._graph.above([name]), self._sources.workflow
        steps = [step for step in workflow.spec.steps if step.name in wanted]
        templates = workflow.spec.templates if any(step.grow for step in steps) else []
        offered = {tool for step in (*steps, *templates) if step.llm for tool in step.llm.tools}
        changes = {
            "steps": steps,
            "templates": templates,
            "tools": [tool for tool in workflow.spec.tools if tool.name in offered],
            "outputs": [Output(name="result", value=f"steps.{name}.output")],
            "objective": Objective(),
        }
        cut = workflow.model_copy(update={"spec": workflow.spec.model_copy(update=changes)})
        try:
            return LoadedWorkflow(
                compile_workflow(replace(self._sources, workflow=cut, profiles=()), 0).release
            )
        except SpecError as error:
            raise RunError(Code.WORKFLOW_NOT_READY, f"it cannot be run alone: {error}") from None
