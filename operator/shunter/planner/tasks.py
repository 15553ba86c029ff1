"""From a goal's shape and its steps' options to a Problem. Planner and router both go this way."""

from collections.abc import Mapping, Sequence

from shunter.planner.problem import Axis, Pick, Problem, Task, loss_of
from shunter.planner.shape import Place
from shunter.spec.formats.plans import Option
from shunter.spec.graph.graph import Graph
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.workflow import Objective

Menus = Mapping[str, Sequence[Option]]  # by model step


def problem_for(
    graph: Graph, places: Sequence[Place], menus: Menus, *, count_assumed: bool = True
) -> Problem:
    """Without `count_assumed`, figures that no Profile gives count as zero."""
    tasks = []
    for place in places:
        step = graph.nodes[place.name].step
        each = seconds(step.call.expected_latency) if step.call and step.call.expected_latency else 0.0
        picks = [pick_for(place, option, count_assumed) for option in (menus[place.name] if step.llm else ())]
        tasks.append(
            Task(
                place.name,
                place.follows,
                tuple(pick for pick in picks if not pick.standby),
                0.0 if step.llm else place.rounds * each + place.waiting,
                tuple(pick for pick in picks if pick.standby),
            )
        )
    objective = graph.spec.objective
    return Problem(tuple(tasks), Axis(objective.optimize), _limits(objective))


def pick_for(place: Place, option: Option, count_assumed: bool = True) -> Pick:
    error = 0.0 if option.accuracy is None else 1 - option.accuracy
    each = option.seconds if count_assumed or not option.seconds_are_assumed else 0.0
    return Pick(
        key=option.key,
        loss=loss_of(1 - place.chance * (1 - (1 - place.impact * error) ** place.answers)),
        cost=place.chance * place.times * option.cost if count_assumed or not option.cost_is_assumed else 0.0,
        latency=place.rounds * each + place.waiting,
        uses=tuple(
            u if place.rounds == 1 else u.model_copy(update={"rounds": u.rounds * place.rounds})
            for u in option.uses
        ),
        chance=place.chance * place.times,
        standby=option.standby,
        partners=tuple(option.partners),
        arms=tuple(option.arms),
    )


def _limits(objective: Objective) -> tuple[tuple[Axis, float], ...]:
    limits = {
        Axis.LATENCY: seconds(objective.deadline) if objective.deadline else None,
        Axis.COST: objective.max_cost,
        Axis.LOSS: loss_of(objective.min_quality) if objective.min_quality else None,
    }
    return tuple((axis, limit) for axis, limit in limits.items() if limit is not None)
