"""Simulates the user's own manifests, and says what had to be assumed about them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from pydantic.alias_generators import to_camel
from rich.console import Console

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.workspace import Workspace
from shunter.load.fleets import group
from shunter.load.scaling import DEFAULT_CONCURRENCY
from shunter.runtime.errors import FatalError
from shunter.runtime.terminal import indented, number, table
from shunter.simulation import arrivals
from shunter.simulation.runs import Script
from shunter.simulation.setting import Assumptions
from shunter.simulation.summary import Capacity, Service, capacities
from shunter.simulation.trace import read_trace
from shunter.simulation.world import World
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.problems import suggestion
from shunter.spec.kinds.step import Step

FASTEST_BURST = 100.0  # runs a second, for workflows that hardly use a model
SHOWN_TIERS = 5


def simulate(
    workspace: Workspace, trace: str | None, rate_scale: float, assumed: Assumptions
) -> tuple[World, dict[str, Any]]:
    """The finished simulation and its report."""
    workflows = workspace.workflows()
    used = {name for workflow in workflows for name in workflow.spec.backends}
    visible = workspace.view(workspace.sole_namespace(workflows)).naming(used).backends.values()
    backends = [backend for backend in visible if backend.name in used]
    loaded = workspace.load(workflows)
    assumed = replace(assumed, replicas=_by_owner(assumed.replicas, backends))
    names = [workflow.name for workflow in workflows]
    notes = list(dict.fromkeys(_notes(loaded, backends)))
    if trace is None:
        capacity = _capacity(loaded, World(loaded, backends, [], assumed))
        played = arrivals.burst(names, capacity * rate_scale)
    else:
        rows = read_trace(trace, notes.append)
        played = arrivals.scaled(arrivals.dealt(rows, names, trace), rate_scale)
        if names[1:] and rows[0].workflow is None:
            notes.append(
                'the trace has no column "workflow", so its rows are shared evenly among the workflows'
            )
    if not played:
        raise FatalError("no arrival is left at this rate; raise --rate-scale")
    world = World(loaded, backends, played, assumed).play()
    return world, {
        "simulated": True,
        "trace": trace,
        "seconds": world.seconds,
        **_camel(Service.of(world.outcomes)),
        "workflows": [
            {"name": name, **_camel(Service.of(own))}
            for name in names
            if (own := [outcome for outcome in world.outcomes if outcome.workflow == name])
        ],
        "backends": [_camel(capacity) for capacity in capacities(world)],
        "notes": notes,
    }


def heading(report: Mapping[str, Any]) -> str:
    source = {None: "a synthetic burst", "-": "standard input"}.get(report["trace"], report["trace"])
    return f"Simulated: {report['runs']:,} runs over {number(report['seconds'] / 60)} min, from {source}"


def show(console: Console, report: Mapping[str, Any]) -> None:
    console.print(heading(report), style="bold", soft_wrap=True)
    console.print()
    everything = [{**report, "name": "(all)"}] if report["workflows"][1:] else []
    services = [
        (
            row["name"],
            *(f"{row[key]:,}" for key in ("runs", "late", "refused")),
            f"{row['goodput']:.1%}",
            *("-" if row[key] is None else f"{row[key]:.3f}" for key in ("quality", "qualityGivenUp")),
            *(number(row[key], "s") for key in ("p50Seconds", "p95Seconds")),
        )
        for row in [*report["workflows"], *everything]
    ]
    headings = ("workflow", "runs", "late", "refused", "goodput", "quality", "given up", "p50", "p95")
    indented(console, table(headings, services))
    fleets = [
        (
            row["name"],
            *(number(row[key]) for key in ("meanReplicas", "peakReplicas", "gpuHours")),
            f"{row['utilization']:.0%}",
            f"{row['peakWaiting']:,}",
        )
        for row in report["backends"]
    ]
    indented(
        console, table(("backend", "mean replicas", "peak", "GPU-hours", "slots used", "peak queue"), fleets)
    )
    tiers = list(report["tiers"].items())
    if others := tiers[SHOWN_TIERS:]:
        tiers[SHOWN_TIERS:] = [("(others)", sum(count for _, count in others))]
    indented(
        console, table(("tier", "runs"), [(name, f"{count / report['runs']:.1%}") for name, count in tiers])
    )
    for note in report["notes"]:
        console.print(f"Note: {note}", soft_wrap=True)
    console.print(f"Plot: {report['plot']}", soft_wrap=True)


def _by_owner(replicas: Mapping[str, int], backends: Sequence[ModelBackend]) -> dict[str, int]:
    owners = {member.name: members[0].name for members in group(backends).values() for member in members}
    for name in replicas.keys() - owners.keys():
        hint = suggestion(name, owners) or f"; they use {', '.join(owners) or 'none'}"
        raise FatalError(f'--replicas: the workflows use no ModelBackend "{name}"{hint}')
    return {owners[name]: count for name, count in replicas.items()}


def _capacity(workflows: Sequence[LoadedWorkflow], world: World) -> float:
    """Runs a second at which the normal plans fill some fleet's first replicas."""
    busy = dict.fromkeys(world.fleets.values(), 0.0)
    for loaded in workflows:
        for pick in Script(loaded).plan_set.normal.values():
            for use in pick.uses:
                busy[world.fleets[use.backend]] += pick.chance * use.seconds / len(workflows)
    rates = (
        max(1, f.servers.ready) * f.servers.concurrency / seconds for f, seconds in busy.items() if seconds
    )
    return min(min(rates, default=math.inf), FASTEST_BURST)


def _notes(workflows: Sequence[LoadedWorkflow], backends: Sequence[ModelBackend]) -> Iterator[str]:
    for owner, *_ in group(backends).values():
        spec = owner.spec
        if spec.concurrency_per_replica is None:
            yield f"{owner.name} has no concurrencyPerReplica, so it is taken to be {DEFAULT_CONCURRENCY}"
        if spec.scaling is None or spec.scaling.gpus_per_replica is None:
            lack = (
                "no scaling, so its count is fixed, and" if spec.scaling is None else "no gpusPerReplica, so"
            )
            yield f"{owner.name} has {lack} a replica is counted as one GPU"
    for loaded in workflows:
        for step, menu in loaded.bundle.menus_in(None).items():
            options = [option for option in menu if not option.standby]
            if any(option.accuracy is None for option in options):
                yield f"{loaded.bundle.name}/{step} has no Profile, so it is counted as always right"
            if any(option.seconds_are_assumed for option in options):
                yield f"{loaded.bundle.name}/{step} has a guessed length, for lack of speed or outputTokens"
        for name, node in loaded.graph.nodes.items():
            yield from (f"{loaded.bundle.name}/{name} {omitted}" for omitted in _omissions(node.step))


def _omissions(step: Step) -> Iterator[str]:
    if step.grow:
        yield "grows, and the steps that it adds are left out"
    if step.llm and step.llm.tools:
        yield "has tools, and is counted as one call of its Profile's length with no time in them"
    if step.for_each and step.for_each.expected_items == 1:
        yield "is counted as one item; set expectedItems"
    if step.repeat and step.repeat.expected_iterations == 1:
        yield "is counted as one iteration; set expectedIterations"
    if step.cache:
        yield "has a cache, which is taken never to hit"


def _camel(figures: Service | Capacity) -> dict[str, Any]:
    return {to_camel(key): value for key, value in asdict(figures).items()}
