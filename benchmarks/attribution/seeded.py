"""Puts seeded faults through the real router, collector and attribution, over loopback."""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.attribution.faults import MAX_STEPS, MIN_STEPS, Case, Recorded, Shape, a_case, a_shape
from benchmarks.zeroeval import Sheet
from shunter.cli.local.recording import recording_here
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.tools.http import ToolClient
from shunter.models.http import new_session
from shunter.models.secrets import local_secrets
from shunter.planner.compile import compile_workflow
from shunter.planner.shape import shape
from shunter.planner.sources import Sources
from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.judge import Judge
from shunter.quality.attribution.prompts import Question
from shunter.quality.attribution.server import Server
from shunter.router.app import Router
from shunter.router.catalog import Catalog
from shunter.runtime.listener import listening
from shunter.spec.formats.trajectory import FEEDBACK_PATH, Attribution, path_of
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.workflow import AgentWorkflow

PLAIN, USELESS, PASSING = "no judge", "a judge that answers at random", "no judge, faults that do not recur"
SIDE_ONE_IN = 5  # the other two are measured on this share of the runs

Ladders = Mapping[str, Sequence[Sheet]]  # by task, weakest first


@dataclass
class Guesser:
    rng: random.Random

    async def ask(self, question: Question) -> str:
        return json.dumps({"step": self.rng.choice(question.allowed), "confidence": 1})


def _resource(kind: str, name: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    return {"apiVersion": "shunter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _loaded(workflow: Shape, ladder: Sequence[Sheet]) -> LoadedWorkflow:
    """Every step is pinned to the weakest model. With no Profile, a repair goes by price."""
    backends = []
    for rank, sheet in enumerate(ladder):
        name, cost = f"{sheet.task}-{rank}", {"inputPerMillionTokens": rank + 1}
        backend = {"url": "http://recorded.invalid/v1", "model": name, "cost": cost}
        backends.append(parse_resource(ModelBackend, _resource("ModelBackend", name, backend)))
    document = _resource("AgentWorkflow", workflow.name, workflow.spec([one.name for one in backends]))
    sources = Sources.gather(parse_resource(AgentWorkflow, document), backends, [], [])
    return LoadedWorkflow(compile_workflow(sources, 0).release)


async def measure(ladders: Ladders, workflows: int, runs_each: int, seed: int) -> dict[str, Any]:
    rng, catalog, tasks, cases = random.Random(seed), Catalog(), list(ladders), list[Case]()
    for at in range(workflows):
        task, size = tasks[at % len(tasks)], MIN_STEPS + at // len(tasks) % (MAX_STEPS - MIN_STEPS + 1)
        workflow = a_shape(f"w{at}", task, size, rng)
        catalog.put(_loaded(workflow, ladders[task]))
        cases += [a_case(workflow, ladders[task][0], rng) for _ in range(runs_each)]
    models = Recorded({f"{task}-{rank}": s for task in tasks for rank, s in enumerate(ladders[task])})
    found: dict[str, list[Attribution]] = {PLAIN: [], USELESS: [], PASSING: []}
    secrets = local_secrets({})
    async with new_session() as session, recording_here(catalog, secrets, None) as recorder:
        ports = Ports(models, ToolClient(session, session, secrets), catalog.traffic)
        async with listening(Router(catalog, ports, recorder=recorder).app(), "127.0.0.1", 0) as port:
            server = Server(session, f"127.0.0.1:{port}")
            for at, case in enumerate(cases):
                models.passing, models.erred = False, {case.inputs[case.fault]}
                url = f"{server.url}/v1/workflows/{case.shape.name}/runs"
                async with session.post(url, json={"inputs": case.inputs}, raise_for_status=True) as reply:
                    name = (await reply.json())["id"]
                feedback = {"ok": False, "expected": {"result": case.expected}}
                url = server.url + path_of(FEEDBACK_PATH, name)
                (await session.post(url, json=feedback, raise_for_status=True)).release()
                run = await server.run(name)
                for setting, results in found.items():
                    if setting != PLAIN and at % SIDE_ONE_IN:
                        continue
                    models.passing = setting == PASSING
                    judge = Judge(Guesser(rng)) if setting == USELESS else None
                    results.append(await Attributor(server.replay, judge).attribute(run, Budget()))

    def weightiest(case: Case) -> str:
        places = shape(catalog.workflows[case.shape.name].graph, ["result"])
        return max(places, key=lambda place: place.impact).name

    guesses = {"first": lambda case: "s0", "last": lambda case: case.shape.last, "highest_impact": weightiest}
    return {
        "runs": len(cases),
        "harmless_errors_per_run": fmean(case.harmless for case in cases),
        "settings": {
            setting: _scores(cases if setting == PLAIN else cases[::SIDE_ONE_IN], results)
            for setting, results in found.items()
        },
        "baselines": {name: fmean(guess(c) == c.fault for c in cases) for name, guess in guesses.items()},
    }


def _scores(cases: Sequence[Case], found: Sequence[Attribution]) -> dict[str, float | None]:
    right = [one.step == case.fault for case, one in zip(cases, found, strict=True)]
    confirmed = [hit for hit, one in zip(right, found, strict=True) if one.confirmed]
    return {
        "runs": len(cases),
        "step_accuracy": fmean(right),
        "confirmed_share": len(confirmed) / len(cases),
        "confirmed_precision": fmean(confirmed) if confirmed else None,
        "abstained_share": fmean(one.abstained for one in found),
        "calls_per_run": fmean(one.calls for one in found),
    }
