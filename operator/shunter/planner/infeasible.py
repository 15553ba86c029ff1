"""Says which limit cannot be met, and the nearest value that can. Every value offered has been solved for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from shunter.planner.case import LIMIT_FIELDS, Case
from shunter.planner.effort import Effort
from shunter.planner.problem import MEASURES, Axis, Problem, quality_of
from shunter.spec.kinds.problems import Problem as SpecProblem
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.status import Reason


def explain_infeasible(cases: Sequence[Case], effort: Effort) -> SpecError:
    """`cases` are the infeasible ones of one workflow."""
    problems = [case.evidenced_problem for case in cases]
    label, limits = cases[0].label, dict(problems[0].limits)
    alone = {axis: _nearest(problems, axis, limits, effort) for axis in limits}
    changes = {axis: value for axis, value in alone.items() if value is not None}
    joiner = ", or " if changes else " and "
    if not changes:  # no one change is enough
        changes = {
            axis: value for axis, value in nearest_limits(problems, effort).items() if value > limits[axis]
        }
    broken = " and ".join(f"{LIMIT_FIELDS[axis]} {_show(axis, limits[axis], exact=True)}" for axis in changes)
    advice = joiner.join(
        f"{'lower' if axis is Axis.LOSS else 'raise'} {LIMIT_FIELDS[axis]} to {_show(axis, value)}"
        for axis, value in changes.items()
    )
    barred = [
        f"{name} cannot use {backend}: {reason}"
        for name, field in cases[0].fields.items()
        for backend, reason in field.ruled_out.items()
    ]
    advice += f" ({barred[0]})" if barred else ""
    if Axis.LOSS in changes and (references := cases[0].references):
        advice += f"; minQuality is held against agreement with {' or '.join(references)}, for want of labels"
    path = ("spec", "objective", *(LIMIT_FIELDS[axis] for axis in list(changes)[:1]))
    return SpecError(Reason.INFEASIBLE, [SpecProblem(path, f"no plan for {label} meets {broken}; {advice}")])


def nearest_limits(problems: Sequence[Problem], effort: Effort) -> dict[Axis, float]:
    """Limits that all of them can meet. Each, quality first, is eased only if it cannot be kept."""
    limits, kept = dict(problems[0].limits), dict[Axis, float]()
    for axis in MEASURES:
        if axis in limits:
            kept[axis] = max(limits[axis], _nearest(problems, axis, kept, effort) or 0.0)
    return kept


def _nearest(
    problems: Sequence[Problem], axis: Axis, limits: Mapping[Axis, float], effort: Effort
) -> float | None:
    """The least that every case can reach on `axis` within the other limits."""
    others = tuple((other, limit) for other, limit in limits.items() if other is not axis)
    needed = 0.0
    for problem in problems:
        solution = effort.solve(replace(problem, optimize=axis, limits=others))
        if solution is None:
            return None
        needed = max(needed, problem.predict(solution.assignment)[axis])
    return needed


def _show(axis: Axis, value: float, *, exact: bool = False) -> str:
    """A limit as a user would write it, rounded towards the side on which it can be met."""
    number = f"{quality_of(value) if axis is Axis.LOSS else value:.11g}"
    context = Context(prec=11 if exact else 4, rounding=ROUND_FLOOR if axis is Axis.LOSS else ROUND_CEILING)
    return f"{context.create_decimal(number).normalize():f}" + ("s" if axis is Axis.LATENCY else "")
