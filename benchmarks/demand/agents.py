"""The three examples under each scheduler. All run a step with the engine's code, so that prompts agree.

The rivals test a step's `when` before its call, as a conditional edge would. What they lack is knowledge of
which steps, and which fields, the request needs.
"""

import operator
import random
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langsmith import tracing_context

from benchmarks.demand.stage import Timed, draw_outputs, eager, timed
from benchmarks.demand.world import CASES, Case, World, large, loaded_workflow
from shunter.engine.context import RunContext, new_state
from shunter.engine.language import UNSTATED
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.record import StepRecord
from shunter.engine.run import Executor, RunRequest
from shunter.engine.step_executor import StepExecutor
from shunter.spec.graph.templates import Scope, evaluate


class Stepper:
    """Carries out whichever step it is told to, whole."""

    def __init__(self, world: World) -> None:
        self.graph, self.scope = world.loaded.graph, Scope(world.case.inputs)
        loaded = world.loaded
        request_graph = loaded.request_graphs.get(loaded.outputs, None)
        state = new_state(loaded, request_graph, {}, UNSTATED)
        self._steps = StepExecutor(RunContext(loaded, request_graph, Ports(world, world), state))

    async def perform(self, name: str) -> None:
        node, output = self.graph.nodes[name], None
        if node.when is None or node.when.value(self.scope):
            output = await self._steps.perform(node, self.scope, StepRecord(name))
        else:
            self.scope.skipped.add(name)
        self.scope.steps[name] = {"output": output}

    def outputs(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: evaluate(self.graph.outputs[name].value, self.scope) for name in names}


async def on_demand(world: World, outputs: Sequence[str]) -> dict[str, Any]:
    record = await Executor(
        world.loaded, RunRequest(world.case.inputs, outputs), Ports(world, world)
    ).execute()
    if record.error:
        raise record.error
    return record.outputs


async def eagerly(world: World, outputs: Sequence[str]) -> dict[str, Any]:
    stepper = Stepper(world)
    graph = stepper.graph
    parents = {name: node.parents for name, node in graph.nodes.items()}
    await eager(parents, graph.roots(outputs), stepper.perform)
    return stepper.outputs(outputs)


class _State(TypedDict):
    done: Annotated[list[str], operator.add]


def _state_graph(stepper: Stepper) -> Any:
    def action(name: str) -> Callable[..., Awaitable[_State]]:
        async def node(state: _State) -> _State:
            await stepper.perform(name)
            return {"done": [name]}

        return node

    builder = StateGraph(_State)
    for name, node in stepper.graph.nodes.items():
        builder.add_node(name, action(name))
        builder.add_edge(list(node.parents) or START, name)
    return builder.compile()


async def by_langgraph(world: World, outputs: Sequence[str]) -> dict[str, Any]:
    stepper = Stepper(world)
    await _state_graph(stepper).ainvoke({"done": []})
    return stepper.outputs(outputs)


async def by_langgraph_until_met(world: World, outputs: Sequence[str]) -> dict[str, Any]:
    stepper = Stepper(world)
    unmet = set(stepper.graph.roots(outputs))
    async with aclosing(_state_graph(stepper).astream({"done": []}, stream_mode="updates")) as updates:
        async for update in updates:
            if not (unmet := unmet - update.keys()):
                break
    return stepper.outputs(outputs)


Scheduler = Callable[[World, Sequence[str]], Coroutine[Any, Any, dict[str, Any]]]
SCHEDULERS: dict[str, Scheduler] = {
    "shunter": on_demand,
    "eager": eagerly,
    "langgraph": by_langgraph,
    "langgraph_until_met": by_langgraph_until_met,
}


@dataclass(frozen=True)
class Play:
    timed: Timed
    world: World
    undemanded: int  # steps that made a call and were not needed


def needed(loaded: LoadedWorkflow, case: Case, outputs: Sequence[str]) -> set[str]:
    """By plain recursion over a run of every step, with none of the engine's code for demand."""
    graph, skipped = loaded.graph, set[str]()

    async def everything() -> dict[str, Any]:
        stepper = Stepper(World(loaded, case))
        for name in graph.nodes:
            await stepper.perform(name)
        skipped.update(stepper.scope.skipped)
        return {}

    def behind(names: Sequence[str]) -> set[str]:
        found = set(names)
        for name in names:
            node = graph.nodes[name]
            found |= behind(node.gate.steps + (() if name in skipped else node.needs.steps))
        return found

    timed(everything)
    return behind(graph.roots(outputs))


def trial(loaded: LoadedWorkflow, case: Case, outputs: Sequence[str]) -> dict[str, Play]:
    def play(scheduler: Scheduler) -> Play:
        world = World(loaded, case)
        return Play(timed(lambda: scheduler(world, outputs)), world, len(world.steps - wanted))

    wanted = needed(loaded, case, outputs)
    with tracing_context(enabled=False):
        plays = {name: play(scheduler) for name, scheduler in SCHEDULERS.items()}
    if any(other.timed.outputs != plays["shunter"].timed.outputs for other in plays.values()):
        raise AssertionError(f"{loaded.bundle.name}: the schedulers disagree on {outputs}")
    return plays


def trials(example: str, requests: int, seed: int) -> list[dict[str, Play]]:
    loaded, cases, rng = (
        loaded_workflow(example, large()[0]),
        CASES[example],
        random.Random(f"{seed} {example}"),
    )
    drawn = rng.choices(cases, [case.chance for case in cases], k=requests)
    return [trial(loaded, case, draw_outputs(loaded.outputs, rng)) for case in drawn]


def whole(example: str) -> list[dict[str, Play]]:
    """Each case, with every output demanded."""
    loaded = loaded_workflow(example, large()[0])
    return [trial(loaded, case, loaded.outputs) for case in CASES[example]]
