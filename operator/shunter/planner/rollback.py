"""Pure: a bundle with some promised steps put back on their references.

It needs no sources and no solver, so it works while a workflow is suspended or has a bad edit. Other steps
keep their options. A promise outranks `maxCost` and `minQuality`, which give way as far as they must.
"""

from collections.abc import Collection, Mapping, Sequence

from shunter.planner.options import tidy
from shunter.planner.problem import Axis, quality_of
from shunter.planner.shape import shape
from shunter.planner.tasks import problem_for
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.plans import Option, Plan
from shunter.spec.formats.promises import promises_in
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.narrow import cut
from shunter.spec.kinds.workflow import Objective


def rolled_back(bundle: Bundle, steps: Collection[str]) -> Bundle:
    promises, workflow = promises_in(bundle), bundle.workflow
    references = {step: promises[step].promise.reference for step in steps}
    terms = bundle.rolled_back | {step: promises[step].terms for step in steps}
    bundle = _replanned(_with_menus(bundle, references), references)
    objective = _relaxed(workflow.objective, bundle.plans)
    return bundle.model_copy(
        update={"rolled_back": terms, "workflow": workflow.model_copy(update={"objective": objective})}
    )


def _with_menus(bundle: Bundle, references: Mapping[str, str]) -> Bundle:
    """Steps may have shared a menu, so each of these gets its own, and those left unused go."""
    menus: list[list[Option]] = []
    places: dict[tuple[int, str | None], int] = {}

    def place_of(step: str, old: int) -> int:
        if (key := (old, step if step in references else None)) not in places:
            places[key], menu = len(menus), bundle.menus[old]
            menus.append([option for option in menu if option.key == references[step]] if key[1] else menu)
        return places[key]

    step_menus = {
        language: {step: place_of(step, old) for step, old in sorted(own.items())}
        for language, own in sorted(bundle.step_menus.items())
    }
    return bundle.model_copy(update={"menus": menus, "step_menus": step_menus})


def _replanned(bundle: Bundle, references: Mapping[str, str]) -> Bundle:
    whole = build_graph(bundle.workflow, as_written=False)
    plans: dict[str, tuple[int, Plan]] = {}  # each distinct one, with its place
    goals = []
    for goal in bundle.goals:
        graph = cut(whole, goal.alternatives)
        problem = problem_for(graph, shape(graph, goal.outputs), bundle.menus_in(goal.language))
        picks = {task.name: {pick.key: pick for pick in task.picks} for task in problem.tasks if task.picks}
        places: dict[int | None, int | None] = {None: None}
        for old in sorted(set(goal.plans) - {None}, key=goal.plans.index):
            assert old is not None
            plan = bundle.plans[old]
            keys = {step: references.get(step, key) for step, key in sorted(plan.steps.items())}
            predicted = problem.predict({step: own[keys[step]] for step, own in picks.items()})
            figures = {
                "quality": None if plan.quality is None else tidy(quality_of(predicted[Axis.LOSS])),
                "latency_seconds": tidy(predicted[Axis.LATENCY]),
                "cost": tidy(predicted[Axis.COST]),
            }
            plan = plan.model_copy(update={"steps": keys} | figures)
            places[old] = plans.setdefault(plan.model_dump_json(), (len(plans), plan))[0]
        goals.append(goal.model_copy(update={"plans": [places[old] for old in goal.plans]}))
    return bundle.model_copy(update={"plans": [plan for _, plan in plans.values()], "goals": goals})


def _relaxed(objective: Objective, plans: Sequence[Plan]) -> Objective:
    """A router takes no plan and no detour that breaks these limits, so other steps could not fail over."""
    changes = {}
    if objective.max_cost is not None:
        changes["max_cost"] = max(objective.max_cost, *(plan.cost for plan in plans))
    if objective.min_quality:
        qualities = (plan.quality for plan in plans if plan.quality is not None)
        changes["min_quality"] = min([objective.min_quality, *qualities])
    return objective.model_copy(update=changes)
