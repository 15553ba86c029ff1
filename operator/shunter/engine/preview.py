"""A dry run: what a request would run, as far as can be told without any call."""

import time
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.progress import Progress
from shunter.engine.record import Status
from shunter.engine.run import RunRequest
from shunter.planner.problem import Axis, quality_of
from shunter.planner.shape import shape
from shunter.planner.tasks import problem_for
from shunter.spec.graph.demand import Phase
from shunter.spec.graph.narrow import cut, opened


def preview(loaded: LoadedWorkflow, request: RunRequest) -> dict[str, Any]:
    """Inputs may be left out: a step that depends on one then might run. Raises RunError if it is bad."""
    request = request.checked_for(loaded)
    outputs, given = list(request.outputs), request.given
    language = loaded.language_of(request.language, request.inputs)
    request_graph = loaded.request_graphs.get(outputs, language.tag, given)
    progress = Progress(request_graph, request.inputs, given, lambda _: None)
    demand, progress.scope.started_at = progress.demand, time.time()
    while node := demand.pop():
        gated = demand.phase[node.step.name] is Phase.GATED
        reads = node.gate if gated else node.needs
        # A loop's body is forecast as it is written, with no copies.
        if (gated or not node.has_body) and all(name in progress.scope.inputs for name in reads.inputs):
            with progress.blaming(node.step.name):
                progress.resolve(node)

    sure = [name for name, phase in demand.phase.items() if phase is Phase.OPEN]
    graph = opened(cut(request_graph.graph, {}, progress.scope.steps), sure)
    possible, menus = graph.behind(outputs), loaded.bundle.menus_in(request_graph.plan_set.language)
    problem = problem_for(graph, shape(graph, outputs), menus)
    keys = {name: pick.key for name, pick in request_graph.plan_set.normal.items()}
    plan = {task.name: pick for task in problem.tasks for pick in task.picks if pick.key == keys[task.name]}
    predicted = problem.predict(plan)
    profiled = all(
        o.accuracy is not None for name, pick in plan.items() for o in menus[name] if o.key == pick.key
    )

    steps = []
    for name, record in progress.records.items():
        if record.supplied or record.status is Status.SKIPPED:
            forecast = "given" if record.supplied else "skipped"
        elif demand.phase.get(name, Phase.GATED) is not Phase.GATED:
            forecast = "willRun"
        else:
            forecast = "mightRun" if name in possible else "notDemanded"
        entry: dict[str, Any] = {"name": name, "forecast": forecast}
        if pick := plan.get(name):
            entry |= {"backend": pick.backend, "verifier": pick.verifier, "expectedCost": pick.cost}
        if name in possible and (fields := graph.nodes[name].fields):
            entry["fields"] = fields
        steps.append(entry)
    return {
        "dryRun": True,
        "revision": loaded.release.revision,
        "planLanguage": request_graph.plan_set.language,
        **language.to_json(request_graph.plan_set.language),
        "expectedCost": predicted[Axis.COST],
        "latencySeconds": predicted[Axis.LATENCY],
        "quality": quality_of(predicted[Axis.LOSS]) if profiled else None,
        "missingInputs": progress.missing_inputs(),
        "steps": steps,
    }
