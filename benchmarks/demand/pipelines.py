"""nf-core pipelines, as WfCommons recorded them, played by the engine and by the eager scheduler."""

import asyncio
import json
import random
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.common import DataError, find_under
from benchmarks.demand.stage import Timed, draw_outputs, eager, timed
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports, ToolCall
from shunter.engine.run import Executor, RunRequest
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.workflow import AgentWorkflow

SOURCE = "https://github.com/wfcommons/WfInstances"
WORKERS = (1, 4, 16, None)  # None: as many as there are ready tasks


@dataclass(frozen=True)
class Pipeline:
    name: str
    parents: Mapping[str, Sequence[str]]
    seconds: Mapping[str, float]
    outputs: Mapping[str, Sequence[str]]  # the tasks that nothing reads, grouped by their process

    def goal(self, outputs: Iterable[str]) -> list[str]:
        return [task for output in outputs for task in self.outputs[output]]

    def needed(self, outputs: Iterable[str]) -> set[str]:
        """Worked out from the recording, with none of the engine's code."""
        found, frontier = set[str](), set(self.goal(outputs))
        while frontier:
            found |= frontier
            frontier = {parent for task in frontier for parent in self.parents[task]} - found
        return found

    @cached_property
    def loaded(self) -> LoadedWorkflow:
        """Each task is a tool that is sent its parents' results."""

        def results(tasks: Iterable[str]) -> list[str]:
            return [f"{{{{ steps.{task}.output }}}}" for task in tasks]

        call = {"method": "POST", "idempotent": True}
        steps = [
            {"name": task, "timeout": "99999h", "http": call | {"url": f"http://task/{task}", "body": reads}}
            for task, parents in self.parents.items()
            for reads in [results(parents)]
        ]
        outputs = [{"name": name, "value": results(tasks)} for name, tasks in self.outputs.items()]
        manifest = {"apiVersion": API_VERSION, "kind": "AgentWorkflow", "metadata": {"name": "pipeline"}}
        workflow = parse_resource(AgentWorkflow, manifest | {"spec": {"steps": steps, "outputs": outputs}})
        return LoadedWorkflow(compile_workflow(Sources.gather(workflow, [], [], []), 0.0).release)


def read(root: Path) -> list[Pipeline]:
    folder = find_under(root, "nextflow") or root
    if not (files := sorted(folder.glob("*.json"))):
        raise DataError(f"{root} has no nextflow/*.json; clone {SOURCE} and give it as --data")
    return [_pipeline(file) for file in files]


def _pipeline(file: Path) -> Pipeline:
    try:
        workflow = json.loads(file.read_bytes())["workflow"]
        tasks = workflow["specification"]["tasks"]
        names = {task["id"]: f"t{at}" for at, task in enumerate(tasks)}
        parents = {names[t["id"]]: [names[p] for p in dict.fromkeys(t["parents"])] for t in tasks}
        recorded = {task["id"]: float(task["runtimeInSeconds"]) for task in workflow["execution"]["tasks"]}
        seconds = {name: recorded[task] for task, name in names.items()}
        read_by_some, processes = {p for some in parents.values() for p in some}, dict[str, list[str]]()
        for task in tasks:
            if names[task["id"]] not in read_by_some:
                processes.setdefault(task["name"], []).append(names[task["id"]])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DataError(f"{file} is not a workflow in WfFormat 1.5: {error!r}") from None
    outputs = {f"o{at}": last for at, last in enumerate(processes.values())}
    return Pipeline(file.stem.removesuffix("-dirt02-001"), parents, seconds, outputs)


class Workers:
    """They take tasks in the order offered. A task that is cancelled counts only as far as it got."""

    def __init__(self, pipeline: Pipeline, count: int | None) -> None:
        self.busy, self.started = 0.0, list[str]()
        self._seconds = pipeline.seconds
        self._free = asyncio.Semaphore(count) if count else nullcontext()

    async def work(self, task: str, reads: list[int]) -> int:
        """The result depends on everything upstream, so equal outputs mean equal work."""
        clock = asyncio.get_running_loop().time
        async with self._free:
            self.started.append(task)
            began = clock()
            try:
                await asyncio.sleep(self._seconds[task])
            finally:
                self.busy += clock() - began
        return zlib.crc32(f"{task} {reads}".encode())

    async def call(self, call: ToolCall) -> int:
        return await self.work(call.url.rpartition("/")[2], json.loads(call.body or b"[]"))

    async def use(self, *_: Any) -> NoReturn:
        raise NotImplementedError("a pipeline has no model and no MCP tool")

    describe = complete = use


@dataclass(frozen=True)
class Play:
    timed: Timed
    workers: Workers

    @property
    def cpu(self) -> float:
        return self.workers.busy + self.timed.cpu

    @property
    def wall(self) -> float:
        """As if nothing else could go on while the scheduler computes."""
        return self.timed.seconds + self.timed.cpu


@dataclass(frozen=True)
class Trial:
    workers: int | None
    ours: Play
    eager: Play
    undemanded: int


def trial(pipeline: Pipeline, outputs: Sequence[str], count: int | None) -> Trial:
    loaded, our_workers, their_workers = pipeline.loaded, Workers(pipeline, count), Workers(pipeline, count)

    async def on_demand() -> dict[str, Any]:
        record = await Executor(
            loaded, RunRequest(outputs=outputs), Ports(our_workers, our_workers)
        ).execute()
        if record.error:
            raise record.error
        return record.outputs

    async def eagerly() -> dict[str, Any]:
        results: dict[str, int] = {}

        async def perform(task: str) -> None:
            results[task] = await their_workers.work(task, [results[p] for p in pipeline.parents[task]])

        await eager(pipeline.parents, pipeline.goal(outputs), perform)
        return {name: [results[task] for task in pipeline.outputs[name]] for name in outputs}

    ours, theirs = Play(timed(on_demand), our_workers), Play(timed(eagerly), their_workers)
    if ours.timed.outputs != theirs.timed.outputs:
        raise AssertionError(f"{pipeline.name}: the two schedulers disagree on {outputs}")
    undemanded = len(our_workers.started) - len(pipeline.needed(outputs).intersection(our_workers.started))
    return Trial(count, ours, theirs, undemanded)


def trials(pipeline: Pipeline, requests: int, seed: int) -> list[Trial]:
    """Every number of workers meets the same requests."""
    rng = random.Random(f"{seed} {pipeline.name}")
    asked = [draw_outputs(list(pipeline.outputs), rng) for _ in range(requests)]
    return [trial(pipeline, outputs, count) for count in WORKERS for outputs in asked]
