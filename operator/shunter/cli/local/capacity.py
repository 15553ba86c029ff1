"""Sizes a fixed fleet for the user's own manifests and arrivals, and says what limits it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rich.console import Console

from shunter.cli.local.sizing import Cast, camel, notes_on, services, show_services
from shunter.load.fleets import group
from shunter.planner.fleet.choices import choices_of
from shunter.planner.fleet.problem import SAMPLE_SECONDS, Demand, FleetProblem, Supply
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say
from shunter.runtime.terminal import indented, number, table
from shunter.simulation import objectives
from shunter.simulation.chart import Dot, scatter
from shunter.simulation.search import Counts, Search, Trial
from shunter.simulation.setting import Arrival, Assumptions, Policies
from shunter.simulation.summary import Service
from shunter.simulation.world import World

MAX_RUNS, MAX_HOURS = 200_000, 25
UNLIMITED = 10_000  # replicas
_FIXED = Policies(sizing=lambda _: lambda load, replicas, now: replicas.desired)


def size(cast: Cast, played: Sequence[Arrival], assumed: Assumptions, notes: list[str]) -> dict[str, Any]:
    """The report. Its `limits` are those that bind, if no fleet fits."""
    if len(played) > MAX_RUNS or played[-1].at > MAX_HOURS * 3600:
        raise FatalError(
            f"that is {len(played):,} runs over {played[-1].at / 3600:.1f} hours, and a search takes at most "
            f"{MAX_RUNS:,} over {MAX_HOURS}; give the busiest period, which decides a fixed fleet"
        )
    problem = _problem(cast, cast.world([], assumed), played, assumed)
    asked = {
        place.name: one.bundle.workflow.objective
        for one, place in zip(cast.workflows, cast.places, strict=True)
    }
    say(f"Simulating {len(played):,} runs on a fleet with no limit", file=sys.stderr)
    ample = replace(assumed, replicas=dict.fromkeys(problem.supplies, UNLIMITED), full_batches=True)
    unqueued = services(cast, cast.world(played, ample, _FIXED).play())
    short = _short_names(list(problem.supplies))

    def named(counts: Counts) -> dict[str, int]:
        return {short[name]: count for name, count in counts.items()}

    def simulate(counts: Counts) -> Trial:
        say(f"Trying {_listed(named(counts))}", end=": ", file=sys.stderr)
        world = cast.world(played, replace(assumed, replicas=counts), _FIXED).play()
        own = services(cast, world)
        breaches = {n: found for n in own if (found := objectives.breaches(asked[n], own[n], unqueued[n]))}
        say(_first(breaches) if breaches else "every objective is met", file=sys.stderr)
        spent = sum(outcome.hosted_cost for outcome in world.outcomes) * 3600 / max(1.0, world.seconds)
        return Trial(counts, Service.of(world.outcomes), own, breaches, spent)

    def brief(one: Trial) -> dict[str, Any]:
        figures = {"gpus": search.gpus(one.replicas), "goodput": one.service.goodput, "met": not one.breaches}
        return {"replicas": named(one.replicas), **figures, "hostedCostPerHour": one.hosted_cost}

    search = Search(problem, simulate)
    best = search.cheapest()
    limits = [*_deadlines(unqueued), *_limits(search, best, problem)]
    step = None if limits else search.next_step(best)
    notes = [*dict.fromkeys(notes_on(cast, sized=True)), *notes]
    notes += [f"{name} has no arrivals, so nothing is sized for it" for name in asked if name not in unqueued]
    if search.is_cut_short:
        notes.append(f"the search stopped after {len(search.trials)} fleets, so a cheaper one may exist")
    titles = _short_names(list(asked))
    return {
        "simulated": True,
        "fits": not limits,
        **brief(best),
        "runs": len(played),
        "seconds": played[-1].at,
        "gpusPerReplica": named({name: supply.gpus for name, supply in search.supplies.items()}),
        "workflows": [
            {"name": titles[name], **camel(one), "breaches": best.breaches.get(name, [])}
            for name, one in best.workflows.items()
        ],
        "next": step and brief(step),
        "limits": [{"limit": limit, "message": message} for limit, message in limits],
        "tried": [brief(one) for one in search.trials if UNLIMITED not in one.replicas.values()],
        "notes": notes,
    }


def plot(report: Mapping[str, Any]) -> str:
    """The answer, and the best that was tried with each other number of GPUs."""
    best = {one["gpus"]: one for one in [*sorted(report["tried"], key=lambda one: one["goodput"]), report]}
    dots = [
        Dot(gpus, one["goodput"], one["met"], _listed(one["replicas"]), one is report)
        for gpus, one in best.items()
    ]
    return scatter("Simulated goodput against GPUs (filled: meets every objective)", "GPUs", dots)


def show(console: Console, report: Mapping[str, Any]) -> None:
    period = f"{report['runs']:,} runs over {number(report['seconds'] / 60)} min"
    gpus = "1 GPU meets" if report["gpus"] == 1 else f"{report['gpus']:,} GPUs meet"
    found = f"{gpus} every objective" if report["fits"] else "no fleet fits"
    console.print(f"Simulated: {found}, for {period}\n", style="bold", soft_wrap=True)
    if report["met"] and report["replicas"]:
        each = report["gpusPerReplica"]
        rows = [(name, str(count), str(count * each[name])) for name, count in report["replicas"].items()]
        indented(console, table(("backend", "replicas", "GPUs"), rows))
    show_services(console, report["workflows"])
    if report["hostedCostPerHour"]:
        console.print(f"Hosted backends cost {number(report['hostedCostPerHour'])} an hour.")
    if step := report["next"]:
        name = next(name for name, count in step["replicas"].items() if count != report["replicas"][name])
        gain = 100 * (step["goodput"] - report["goodput"])
        console.print(f"Next: one more of {name}, for {step['gpus']} GPUs in all, adds {gain:.2f} points.")
    for note in report["notes"]:
        console.print(f"Note: {note}", soft_wrap=True)
    console.print(f"Plot: {report['plot']}", soft_wrap=True)


def _problem(cast: Cast, world: World, played: Sequence[Arrival], assumed: Assumptions) -> FleetProblem:
    supplies = {}
    for owner, *_ in group(cast.backends).values():
        fleet, scaling = world.fleets[owner.name], owner.spec.scaling
        supplies[owner.name] = Supply(
            None if fleet.is_hosted else fleet.servers.concurrency,
            least=scaling.min_replicas if scaling else 0,
            most=scaling.max_replicas if scaling else UNLIMITED,
            gpus=fleet.gpus,
            stretch=1 + assumed.batch_slowdown,
            namespace=fleet.namespace,
        )
    width = max(SAMPLE_SECONDS * 5, played[-1].at / 1000)
    rates = {place.name: [0.0] * (int(played[-1].at / width) + 1) for place in cast.places}
    for at, workflow in played:
        rates[workflow][int(at / width)] += 1 / width
    demands = {
        place.name: Demand(
            choices_of(one.bundle),
            {own: world.fleets[name].name for own, name in place.backends.items() if name in world.fleets},
            rates[place.name],
        )
        for one, place in zip(cast.workflows, cast.places, strict=True)
    }
    return FleetProblem(supplies, demands, replace(assumed.limits, gpus_by_namespace=cast.gpu_shares))


def _deadlines(unqueued: Mapping[str, Service]) -> Iterator[tuple[str, str]]:
    for name, service in unqueued.items():
        if (share := objectives.missed(service)) > objectives.MOST_MISSED:
            yield "deadline", f"the deadline of {name} binds: {share:.0%} of runs miss it even with no queue"


def _limits(search: Search, best: Trial, problem: FleetProblem) -> Iterator[tuple[str, str]]:
    if best.breaches:
        used = {fleet for name in best.breaches for fleet in problem.demands[name].fleets.values()}
        full = {name: count for name, count in best.replicas.items() if name in used and count < UNLIMITED}
        yield "maxReplicas", f"maxReplicas binds ({_listed(full)}): {_first(best.breaches)}"
        return
    for space, over in search.excesses(best.replicas).items():
        gpus = search.gpus(best.replicas, space)
        limit = f"in namespace {space}, the ModelGrant's share of" if space else "--gpus"
        message = f"{limit} {gpus - over} binds: it would take {gpus} GPUs"
        if (least := search.gpus({n: s.least for n, s in search.supplies.items()}, space)) > gpus - over:
            message += f", and minReplicas alone take {least}"
        yield "grant" if space else "gpus", message


def _short_names(names: Sequence[str]) -> dict[str, str]:
    bare = [name.rpartition("/")[2] for name in names]
    return {name: own if bare.count(own) == 1 else name for name, own in zip(names, bare, strict=True)}


def _listed(counts: Counts) -> str:
    return ", ".join(f"{name}={count}" for name, count in counts.items()) or "no replicas"


def _first(breaches: Mapping[str, list[str]]) -> str:
    name, found = next(iter(breaches.items()))
    return f"for {name}, {found[0]}"
