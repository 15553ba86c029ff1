"""Times the fleet's ILP on generated problems. It solves on one thread, so this is its CPU time."""

import math
import random
from dataclasses import dataclass, replace
from itertools import product
from time import process_time

from shunter.planner.fleet import ilp
from shunter.planner.fleet.choices import Choice, Choices
from shunter.planner.fleet.problem import Demand, FleetProblem, Limits, Supply
from shunter.spec.formats.plans import Level

WORKFLOWS, BACKENDS, SAMPLES, SEEDS = 500, 20, 300, 3
BUDGET_SHARE = 0.7  # of the GPUs that the same problem takes with no budget


@dataclass(frozen=True)
class Solve:
    seed: int
    budget: int | None
    seconds: float
    gpus: int | None  # None if it was cut short
    short: int | None  # workflows beyond their loss


def solves(workflows: int = WORKFLOWS) -> list[Solve]:
    found = []
    for seed in range(SEEDS):
        problem = generated(seed, workflows)
        found.append(free := _solve(seed, problem))
        if free.gpus:
            found.append(_solve(seed, replace(problem, limits=Limits(int(free.gpus * BUDGET_SHARE)))))
    return found


def generated(seed: int, workflows: int) -> FleetProblem:
    """A workflow has one to four steps, three models, and three to nine plans."""
    rng = random.Random(seed)
    supplies = {}
    for at in range(BACKENDS):
        replicas, gpus = rng.randint(0, 4), (1, 2, 4, 8)[at % 4]
        supplies[f"b{at}"] = Supply(32 if gpus == 1 else 16, replicas, replicas, 0, 200, gpus)
    shared = _bursts(rng)
    demands = {}
    for at in range(workflows):
        models = sorted(rng.sample(list(supplies), 3), key=lambda name: -supplies[name].gpus)
        plans = _plans(rng, {name: supplies[name].gpus for name in models})
        choices = Choices(plans, rng.choice((0.01, 0.02, 0.05)), 5, {m: rng.uniform(0.5, 4) for m in models})
        mean = rng.lognormvariate(-2.5, 1)
        rates = [mean * (own + common) / 2 for own, common in zip(_bursts(rng), shared, strict=True)]
        demands[f"w{at}"] = Demand(choices, {name: name for name in models}, rates)
    return FleetProblem(supplies, demands, start_cost=0.2)


def _plans(rng: random.Random, gpus: dict[str, int]) -> tuple[Choice, ...]:
    """Steps move down from the largest model one at a time, and then again from the second."""
    models, steps = list(gpus), rng.randint(1, 4)
    lengths = [rng.uniform(1, 6) for _ in range(steps)]
    errors = {
        (s, m): rng.uniform(0.5, 1.5) * 0.3 / steps / gpus[m] ** 0.4 for s, m in product(range(steps), models)
    }
    plans: list[Choice] = []
    for moves in range(2 * steps + 1):
        taken = [models[(moves + step) // steps] for step in range(steps)]
        seconds = dict.fromkeys(taken, 0.0)
        for model, length in zip(taken, lengths, strict=True):
            seconds[model] += length * gpus[model] ** 0.4
        quality = math.prod(1 - errors[pair] for pair in enumerate(taken))
        tier = {models[0]: Level.BUSY} if moves else {}
        plans.append(Choice(tier, min(quality, plans[0].quality) if plans else quality, seconds, {}))
    return tuple(plans)


def _bursts(rng: random.Random) -> list[float]:
    """Lulls of about twenty samples, and bursts of about five that are ten times as high."""
    rates, bursting = [], False
    for _ in range(SAMPLES):
        bursting ^= rng.random() < (0.2 if bursting else 0.05)
        rates.append((3.5 if bursting else 0.35) * rng.expovariate(1))
    return rates


def _solve(seed: int, problem: FleetProblem) -> Solve:
    began = process_time()
    sizing = ilp.size(problem)
    seconds = process_time() - began
    gpus = sum(problem.supplies[name].gpus * n for name, n in sizing.replicas.items()) if sizing else None
    return Solve(seed, problem.limits.gpus, seconds, gpus, len(sizing.short) if sizing else None)
