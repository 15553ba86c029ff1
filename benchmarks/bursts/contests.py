"""Plays all the contests, a process to a core. Each is deterministic, so their order does not matter."""

import gc
import multiprocessing
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.bursts import elastic, fixed
from benchmarks.bursts.scenarios import ELASTIC, FIXED, Half, Scenario
from benchmarks.bursts.stage import Stage

Documents = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Results:
    unscaled: Mapping[str, fixed.Result]  # by scenario
    scaled: Mapping[tuple[str, str], elastic.Result]  # by scenario, and what the autoscaler runs


def play(documents: Documents, halves: Mapping[Scenario, tuple[Half, Half]], *, full: bool) -> Results:
    bursts, steady = ELASTIC
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), initializer=_prepare) as pool:
        contests = {s: pool.submit(_contest, documents, s, *halves[s], full) for s in reversed(FIXED)}
        curves = [
            pool.submit(_curve, documents, scenario, *halves[scenario], model, full)
            for scenario, model in ((steady, None), (bursts, None), (bursts, "medium"))
        ]
        stage = Stage(documents)

        def own(scenario: Scenario, half: int, setting: Mapping[str, Any]) -> elastic.Point:
            return elastic.Point.of(stage.world(scenario, halves[scenario][half], scaling=setting).play())

        tried = {s: [own(s, 0, setting) for setting in elastic.SETTINGS] for s in ELASTIC}
        on_steady, on_bursts, on_medium = (curve.result() for curve in curves)

    def compare(scenario: Scenario, rival: elastic.Curve, *, tuned: bool = True) -> elastic.Result:
        setting = elastic.best_setting(tried[scenario], rival) if tuned else {}
        result = elastic.Result.at_equal_goodput(own(scenario, 1, setting), rival.second)
        return replace(result, setting=" ".join(map(str, setting.values())) or "defaults")

    return Results(
        {scenario.name: contests[scenario].result() for scenario in FIXED},
        {
            (bursts.name, "the preferred plan"): compare(bursts, on_bursts),
            (f"{bursts.name}, untuned", "the preferred plan"): compare(bursts, on_bursts, tuned=False),
            (bursts.name, "that, or all medium"): compare(bursts, on_bursts + on_medium),
            (steady.name, "the preferred plan"): compare(steady, on_steady),
        },
    )


def _prepare() -> None:
    gc.set_threshold(100_000)  # with the default, much of the time goes on collecting


def _contest(documents: Documents, scenario: Scenario, first: Half, second: Half, full: bool) -> fixed.Result:
    return fixed.contest(Stage(documents), scenario, first, second, full=full)


def _curve(
    documents: Documents, scenario: Scenario, first: Half, second: Half, model: str | None, full: bool
) -> elastic.Curve:
    """`model` takes every step, in place of the preferred plan."""
    stage = Stage(documents)
    plan = dict.fromkeys(stage.preferred, model) if model else stage.preferred
    return elastic.curve(stage, scenario, first, second, plan, full=full)
