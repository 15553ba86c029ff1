"""The limit for any policy: a linear program that knows every arrival, solved with HiGHS.

Runs and replicas come in fractions, batches are always full, and a run's work may be done at any time and in
any order between its arrival and its deadline. Like every policy, it does not know a call's length before
making it, so it bounds expected goodput, and one draw of lengths may pass it by chance.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from statistics import NormalDist

import highspy
import numpy as np

from benchmarks.bursts.rivals import pick_on
from benchmarks.bursts.scenarios import MAX_REPLICAS, SERVERS, TENANTS, Half
from benchmarks.bursts.stage import Stage
from shunter.simulation.runs import chance_right

# Time is in bins, and each run's window is widened to whole bins. Finer ones are tighter, and slower.
FIXED_BIN_SECONDS, ELASTIC_BIN_SECONDS = 1.0, 5.0
_ANY = highspy.kHighsInf


def most_goodput(stage: Stage, half: Half) -> float:
    """On one replica of each model."""
    program = _Program(stage, half, FIXED_BIN_SECONDS, (1, 1))
    return -program.least({at: -quality for at, quality in program.earned.items()}) / len(half.arrivals)


def fewest_gpu_hours(stage: Stage, half: Half, goodput: float) -> float:
    """A replica is paid for while it loads, within the half. Not a number if `goodput` is out of reach."""
    program = _Program(stage, half, ELASTIC_BIN_SECONDS, (0, MAX_REPLICAS))
    program.row(program.earned, least=goodput * len(half.arrivals))
    end, costs = half.arrivals[-1].at, {}
    for name, replicas in program.replicas.items():
        for number, ready in enumerate(replicas):
            at, started = number * ELASTIC_BIN_SECONDS, program.variable()
            costs[ready] = SERVERS[name].gpus * ELASTIC_BIN_SECONDS * (at + ELASTIC_BIN_SECONDS <= end)
            if number:
                program.row({ready: 1.0, replicas[number - 1]: -1.0, started: -1.0}, most=0.0)
                loading = min(at, end) - max(0.0, at - stage.assumed.replica_start_seconds)
                costs[started] = SERVERS[name].gpus * max(0.0, loading - ELASTIC_BIN_SECONDS)
    return program.least(costs) / 3600


def _options(stage: Stage, tenant: str) -> Iterator[tuple[float, Mapping[str, float]]]:
    """Each plan's quality and seconds of work. A run counts only if its first call alone is not late."""
    route, sigma = stage.routes[tenant], math.sqrt(math.log1p(stage.assumed.variation**2))
    for backends in product(SERVERS, repeat=len(TENANTS[tenant].steps)):
        picks = [pick_on(route, *pair) for pair in zip(TENANTS[tenant].steps, backends, strict=True)]
        spare = math.log(TENANTS[tenant].deadline / picks[0].latency)
        in_time, of_work = (NormalDist(sign * sigma**2 / 2, sigma or 1e-9).cdf(spare) for sign in (-1, 1))
        seconds = defaultdict[str, float](float)
        for at, pick in enumerate(picks):
            seconds[pick.backend] += pick.latency * (in_time if at else of_work)
        yield in_time * math.prod(map(chance_right, picks)), seconds


class _Program:
    def __init__(self, stage: Stage, half: Half, width: float, replicas: tuple[int, int]) -> None:
        self._bounds: list[tuple[float, float]] = []
        self._rows: list[tuple[float, float, Mapping[int, float]]] = []
        windows = {name: math.ceil(tenant.deadline / width) for name, tenant in TENANTS.items()}
        bins = range(int(half.arrivals[-1].at / width) + max(windows.values()) + 1)
        self.replicas = {name: [self.variable(*replicas) for _ in bins] for name in SERVERS}
        self.earned: dict[int, float] = {}
        options = {tenant: list(_options(stage, tenant)) for tenant in TENANTS}
        work = defaultdict[tuple[str, int, int], dict[int, float]](dict)  # by model, window and bin
        for (tenant, number), runs in Counter((name, int(at / width)) for at, name in half.arrivals).items():
            columns = {self.variable(): option for option in options[tenant]}
            self.row(dict.fromkeys(columns, 1.0), most=runs)
            for column, (quality, seconds) in columns.items():
                self.earned[column] = quality
                for name, own in seconds.items():
                    work[name, windows[tenant], number][column] = own
        for name, server in SERVERS.items():
            each = width * server.slots / (1 + min(stage.assumed.batch_slowdown, server.slots - 1))
            queues = [self._queue([work[name, w, n] for n in bins], w) for w in sorted(set(windows.values()))]
            for ready, *done in zip(self.replicas[name], *queues, strict=True):
                self.row(dict.fromkeys(done, 1.0) | {ready: -each}, most=0.0)

    def variable(self, least: float = 0.0, most: float = _ANY) -> int:
        self._bounds.append((least, most))
        return len(self._bounds) - 1

    def row(self, terms: Mapping[int, float], least: float = -_ANY, most: float = _ANY) -> None:
        self._rows.append((least, most, terms))

    def least(self, costs: Mapping[int, float]) -> float:
        highs = highspy.Highs()
        for option, value in {"output_flag": False, "threads": 1, "solver": "ipm"}.items():
            highs.setOptionValue(option, value)
        highs.addVars(len(self._bounds), *np.array(self._bounds, dtype=float).T.copy())
        highs.changeColsCost(len(costs), np.array(list(costs)), np.array(list(costs.values()), dtype=float))
        for least, most, terms in self._rows:
            highs.addRow(least, most, len(terms), np.array(list(terms)), np.array(list(terms.values())))
        highs.run()
        solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return float(highs.getObjectiveValue()) if solved else math.nan

    def _queue(self, arriving: list[dict[int, float]], window: int) -> list[int]:
        """The work done in each bin. What is left over must have come within the window."""
        came, done, left = ([self.variable() for _ in arriving] for _ in range(3))
        for at, terms in enumerate(arriving):
            self.row(terms | {came[at]: -1.0}, 0.0, 0.0)
            before = {left[at - 1]: 1.0} if at else {}
            self.row(before | {came[at]: 1.0, done[at]: -1.0, left[at]: -1.0}, 0.0, 0.0)
            recent = [came[n] for n in range(max(0, at - window + 1), at + 1) if arriving[n]]
            self.row(dict.fromkeys(recent, -1.0) | {left[at]: 1.0}, most=0.0)
        return done
