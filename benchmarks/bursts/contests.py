"""One ladder's contests, each of which a worker process can play. They are deterministic, in any order."""

import hashlib
import math
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from benchmarks.bursts import elastic, fixed, relaxation, scenarios, tuning
from benchmarks.bursts.data import Ladder
from benchmarks.bursts.scenarios import ASSUMED, ELASTIC, Half, Scenario, warmed
from benchmarks.bursts.stage import Stage
from shunter.simulation.setting import Policies

T = TypeVar("T")


@dataclass(frozen=True)
class Contests:
    ladder: Ladder
    halves: Mapping[Scenario, tuple[Half, Half]]
    slowdown: float
    full: bool
    cache: Path | None

    def stage(self, loss: float | None = None) -> Stage:
        documents = scenarios.manifests(self.ladder, elastic=True, loss=loss)
        return Stage(documents, assumed=replace(ASSUMED, batch_slowdown=self.slowdown))

    def at_fixed_capacity(self, scenario: Scenario) -> fixed.Result:
        stage, (first, second) = self.stage(), self.halves[scenario]
        others = self._kept(
            "rivals", scenario, lambda: fixed.of_rivals(stage, scenario, first, second, full=self.full)
        )
        own = fixed.service(stage, scenario, second, Policies())
        return replace(others, services={"shunter": own, **others.services})

    def goodput_limit(self, scenario: Scenario) -> float:
        return self._kept(
            "limit", scenario, lambda: relaxation.most_goodput(self.stage(), self.halves[scenario][1])
        )

    def curves(self, scenario: Scenario) -> tuning.Curves:
        first, second = self.halves[scenario]
        return self._kept(
            "curves", scenario, lambda: tuning.curves(self.stage(), scenario, first, second, full=self.full)
        )

    def flexible(self, scenario: Scenario, loss: float) -> tuple[elastic.Flexible, float]:
        """Also, on bursts, the relaxation's GPU-hours for the same goodput."""
        stage, (first, second) = self.stage(loss), self.halves[scenario]
        own = elastic.flexible(stage, scenario, warmed(first, second))
        if scenario != ELASTIC[0]:
            return own, math.nan
        return own, relaxation.fewest_gpu_hours(stage, second, own.point.goodput)

    def inflexible(self, scenario: Scenario, rival: tuning.Curves, *, tuned: bool) -> elastic.Point:
        """With no `maxQualityLoss`, so that the scaler sizes for the preferred plans."""
        stage, (first, second) = self.stage(), self.halves[scenario]
        setting = elastic.best_setting(stage, scenario, first, rival.preferred_on_first) if tuned else {}
        return elastic.with_setting(stage, scenario, warmed(first, second), setting)

    def _kept(self, name: str, scenario: Scenario, compute: Callable[[], T]) -> T:
        """Keyed by the inputs, and not by the code."""
        if self.cache is None:
            return compute()
        assumed = ASSUMED.routers, ASSUMED.replica_start_seconds, ASSUMED.scrape_seconds, ASSUMED.variation
        documents = scenarios.manifests(self.ladder, elastic=True)
        inputs = (
            documents,
            scenario,
            self.halves[scenario],
            assumed,
            self.slowdown,
            self.full,
            self.stage().preferred,
        )
        path = self.cache / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}.pickle"
        if not path.exists():
            (draft := path.with_suffix(".draft")).write_bytes(pickle.dumps(compute()))
            draft.replace(path)
        found: T = pickle.loads(path.read_bytes())
        return found
