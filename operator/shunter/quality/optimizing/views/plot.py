"""Where a step's options go in its plot of disagreement against cost, in the units of the picture."""

import math
from dataclasses import dataclass

from shunter.quality.optimizing.report import StepReport
from shunter.quality.optimizing.views.words import percent

LEFT, RIGHT, TOP, BOTTOM = 50, 342, 16, 196  # of the axes, in a picture of 360 by 244

_LEVELS = (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1)


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Point:
    number: int
    x: float
    y: float
    bound: float  # the height of its upper bound
    kind: str  # chosen, within or over
    description: str
    figures: list[str]  # cost, estimate and bound


@dataclass(frozen=True)
class Plot:
    points: list[Point]
    limit: float
    across: list[Tick]
    up: list[Tick]


def plot(step: StepReport, limit: float) -> Plot:
    """Height goes by the square root, so that a limit of 5% and an option at 80% can both be read."""
    options = sorted(step.options, key=lambda one: one.cost)
    widest = max([1, *(math.ceil(round(one.cost, 2)) for one in options)])
    highest = min(1, max([2 * limit, *(one.upper for one in options)]))
    top = next(level for level in _LEVELS if level >= highest)

    def x(cost: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * cost / widest, 1)

    def y(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * math.sqrt(share / top), 1)

    points = [
        Point(
            number,
            x(one.cost),
            y(one.estimate),
            y(one.upper),
            "chosen" if one.chosen else "within" if one.upper <= limit else "over",
            one.description,
            [percent(one.cost), percent(one.estimate), percent(one.upper)],
        )
        for number, one in enumerate(options, 1)
    ]
    across = [Tick(x(widest * part / 4), percent(widest * part / 4)) for part in range(5)]
    return Plot(points, y(limit), across, [Tick(y(one), percent(one)) for one in _LEVELS if one <= top])
