"""A simulation's load, tiers, replicas and goodput over time. A run counts at the time that it arrived."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle
from statistics import fmean

from shunter.simulation.chart import Panel, Series, draw
from shunter.simulation.runs import Fate, RunResult
from shunter.simulation.world import World
from shunter.spec.formats.plans import Level

SLICES = 180
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STATES = dict(
    zip(
        (*(level.name.lower() for level in Level), Fate.REFUSED.value),
        ("#cfe3f1", "#fee391", "#fdae4b", "#e8601c", "#a50f15", "#6a51a3", "#222222"),
        strict=True,
    )
)


def plot(world: World, title: str) -> str:
    length = int(world.seconds) + 1
    width = math.ceil(length / SLICES)
    spans = [range(start, min(start + width, length)) for start in range(0, length, width)]
    arrived: list[list[RunResult]] = [[] for _ in spans]
    for outcome in world.outcomes:
        arrived[min(int(outcome.at) // width, len(spans) - 1)].append(outcome)

    def of_runs(figure: Callable[[RunResult], float]) -> list[float | None]:
        return [fmean(map(figure, runs)) if runs else None for runs in arrived]

    def sliced(seconds: Sequence[int], merge: Callable[[Sequence[int]], float] = max) -> list[float]:
        return [merge(seconds[span.start : span.stop]) for span in spans]

    def share_in(state: str) -> list[float | None]:
        return of_runs(lambda outcome: _state(outcome) == state)

    load, replicas = [], []
    for fleet, colour in zip(dict.fromkeys(world.fleets.values()), cycle(_COLOURS)):
        moments = fleet.moments
        load += [
            Series(fleet.name, colour, sliced([m.running + m.waiting for m in moments], fmean)),
            Series(None, colour, sliced([m.slots for m in moments]), dashed=True),
        ]
        replicas += [
            Series(fleet.name, colour, sliced([m.ready for m in moments])),
            Series(None, colour, sliced([m.replicas for m in moments]), dashed=True),
        ]
    seen = {_state(outcome) for outcome in world.outcomes}
    tiers = [Series(state, colour, share_in(state)) for state, colour in _STATES.items() if state in seen]
    rates = [len(runs) / len(span) for runs, span in zip(arrived, spans, strict=True)]
    service = [
        Series("on time", "#999999", of_runs(lambda outcome: outcome.fate is Fate.ANSWERED)),
        Series("right and on time", "#333333", of_runs(lambda outcome: outcome.quality)),
    ]
    panels = [
        Panel("Arrivals a second", [Series(None, "#333333", rates)]),
        Panel("Load: calls running or waiting (dashed: slots)", load),
        Panel("Tier: share of runs by their most pressed backend", tiers, shares=True, stacked=True),
        Panel("Replicas ready (dashed: with those loading or draining)", replicas),
        Panel("Goodput", service, shares=True),
    ]
    return draw(title, width * len(spans), panels)


def _state(outcome: RunResult) -> str:
    if outcome.fate is Fate.REFUSED or outcome.tier is None:
        return Fate.REFUSED.value
    return max(Level[part.rpartition("=")[2].upper()] for part in outcome.tier.split(",")).name.lower()
