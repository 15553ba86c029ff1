"""Simulates the user's own manifests, and says what had to be assumed about them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic.alias_generators import to_camel
from rich.console import Console

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.workspace import Workspace
from shunter.load.fleets import Address, group
from shunter.load.scaling import DEFAULT_CONCURRENCY
from shunter.quality.optimizing.reach import is_hosted
from shunter.runtime.errors import FatalError
from shunter.runtime.terminal import indented, number, table
from shunter.simulation import arrivals
from shunter.simulation.runs import Script
from shunter.simulation.setting import Arrival, Assumptions, Place, Policies
from shunter.simulation.summary import Capacity, Service, capacities
from shunter.simulation.trace import Row, read_trace
from shunter.simulation.world import World
from shunter.spec.formats.trajectory import RunRow
from shunter.spec.kinds.access import covering, split_reference
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.step import Step

FASTEST_BURST = 100.0  # runs a second, for workflows that hardly use a model
SHOWN_TIERS = 5


@dataclass(frozen=True)
class Cast:
    """The workflows and the backends that they use. With many namespaces, names are `NAMESPACE/NAME`."""

    workflows: Sequence[LoadedWorkflow]
    places: Sequence[Place]
    backends: Sequence[ModelBackend]
    gpu_shares: Mapping[str, int]  # by namespace

    @classmethod
    def of(cls, workspace: Workspace) -> "Cast":
        workflows, manifests = workspace.workflows(), workspace.manifests
        loaded, grants = workspace.load(workflows), list(map(workspace.placed, manifests.grants))
        spaces = list(dict.fromkeys(map(workspace.namespace_of, workflows)))
        places, backends, shares = [], dict[str, ModelBackend](), dict[str, int]()

        def full(name: str, space: str) -> str:
            return "/".join(split_reference(name, space)) if spaces[1:] else name

        for workflow, one in zip(workflows, loaded, strict=True):
            space = workspace.namespace_of(workflow)
            names = {name: full(name, space) for name in one.bundle.backends}
            places.append(Place(full(workflow.name, space), space, names))
        for space in spaces:
            used = {name for place in places if place.namespace == space for name in place.backends}
            for name, backend in workspace.view(space).naming(used).backends.items():
                if name in used:
                    metadata = backend.metadata.model_copy(update={"name": full(name, space)})
                    backends.setdefault(metadata.name, backend.model_copy(update={"metadata": metadata}))
            for grant in covering(grants, space, manifests.labels.get(space, {})):
                if grant.spec.limits.gpus is not None:
                    shares.setdefault(space, grant.spec.limits.gpus)
        return cls(loaded, places, list(backends.values()), shares)

    def world(
        self, played: Sequence[Arrival], assumed: Assumptions, policies: Policies | None = None
    ) -> World:
        limits = replace(assumed.limits, gpus_by_namespace=self.gpu_shares)
        hosted = frozenset(backend.name for backend in self.backends if _counts_by_price(backend))
        assumed = replace(assumed, limits=limits, hosted=hosted)
        return World(self.workflows, self.backends, played, assumed, policies, self.places)


def traced(cast: Cast, trace: str, rate_scale: float, notes: list[str]) -> list[Arrival]:
    rows, names = read_trace(trace, notes.append), [place.name for place in cast.places]
    spaces = {place.namespace for place in cast.places}
    if len(spaces) == 1:
        rows = _of_namespace(rows, cast.places[0].namespace, notes)
    if names[1:] and rows[0].workflow is None:
        notes.append('the trace has no column "workflow", so its rows are shared evenly among the workflows')

    def named(row: Row) -> Row:
        if not (name := row.workflow):
            return row
        if spaces - {cast.places[0].namespace}:
            return (
                replace(row, workflow=f"{row.namespace}/{name}") if row.namespace and "/" not in name else row
            )
        return replace(row, workflow=name.removeprefix(f"{cast.places[0].namespace}/"))

    return _some(arrivals.scaled(arrivals.dealt(list(map(named, rows)), names, trace), rate_scale))


def _of_namespace(rows: list[Row], space: str, notes: list[str]) -> list[Row]:
    """Files that name no namespace may well be those of the trace's only one."""
    named = {row.namespace for row in rows if row.namespace}
    if named and space not in named:
        notes.append(f'no row is of namespace {space}, so the column "namespace" is ignored; see -n')
    elif others := sum(row.namespace not in (None, space) for row in rows):
        notes.append(f"{others:,} rows are of another namespace than {space}, and are left out")
        rows = [row for row in rows if row.namespace in (None, space)]
    return [replace(row, namespace=None) for row in rows] if named else rows


def recorded(
    cast: Cast, rows: Mapping[str, Sequence[RunRow]], rate_scale: float, notes: list[str]
) -> list[Arrival]:
    """`rows` are by namespace. Replays are not demand."""
    names = {
        (p.namespace, one.bundle.name): p.name for one, p in zip(cast.workflows, cast.places, strict=True)
    }
    runs = [(space, row) for space, own in rows.items() for row in own if not row.replay_of]
    if len({row.id for _, row in runs}) < len(runs):
        raise FatalError("--server gave the same runs for two namespaces; name the collector, or give -n")
    known = [(row.started_at, name) for space, row in runs if (name := names.get((space, row.workflow)))]
    if not known:
        raise FatalError("no run of these workflows was recorded in that period; see --since and --server")
    if others := len(runs) - len(known):
        notes.append(f"{others:,} recorded runs are of no workflow in the files, and are left out")
    notes.append("runs that were sampled out, dropped or expired are not counted; see --rate-scale")
    first = min(known)[0]
    return _some(arrivals.scaled([Arrival(at - first, name) for at, name in known], rate_scale))


def services(cast: Cast, world: World) -> dict[str, Service]:
    """Of the workflows that had arrivals."""
    return {
        place.name: Service.of(own)
        for place in cast.places
        if (own := [outcome for outcome in world.outcomes if outcome.workflow == place.name])
    }


def _some(played: list[Arrival]) -> list[Arrival]:
    if not played:
        raise FatalError("no arrival is left at this rate; raise --rate-scale")
    return played


def _counts_by_price(backend: ModelBackend) -> bool:
    spec, address = backend.spec, Address.of(backend)
    service = address.service
    if service and (service.certain or service.namespace == backend.namespace or address.scheme == "http"):
        return False  # `a.b` may be a Service or a provider, but no provider is called without TLS
    return not (spec.scaling or spec.concurrency_per_replica) and spec.cost.of(1, 1) > 0 and is_hosted(spec)


def simulate(
    workspace: Workspace, trace: str | None, rate_scale: float, assumed: Assumptions
) -> tuple[World, dict[str, Any]]:
    """The finished simulation and its report."""
    cast = Cast.of(workspace)
    assumed = replace(assumed, replicas=_by_owner(assumed.replicas, cast.backends))
    names = [place.name for place in cast.places]
    notes = list(dict.fromkeys(notes_on(cast)))
    empty = cast.world([], assumed)
    if (budget := assumed.limits.gpus) is not None:
        held = sum(fleet.gpus * fleet.servers.ready for fleet in set(empty.fleets.values()) if fleet.policy)
        if not any(fleet.policy for fleet in empty.fleets.values()):
            notes.append("--gpus has no effect, since the budget covers only backends with scaling")
        elif held > budget:
            notes.append(f"the first replicas take {held} GPUs, which is over --gpus")
    if trace is None:
        capacity = _capacity(cast, empty)
        played = _some(arrivals.burst(names, capacity * rate_scale))
    else:
        played = traced(cast, trace, rate_scale, notes)
    world = cast.world(played, assumed).play()
    return world, {
        "simulated": True,
        "trace": trace,
        "seconds": world.seconds,
        **camel(Service.of(world.outcomes)),
        "workflows": [{"name": name, **camel(own)} for name, own in services(cast, world).items()],
        "backends": [camel(capacity) for capacity in capacities(world)],
        "notes": notes,
    }


def heading(report: Mapping[str, Any]) -> str:
    source = {None: "a synthetic burst", "-": "standard input"}.get(report["trace"], report["trace"])
    return f"Simulated: {report['runs']:,} runs over {number(report['seconds'] / 60)} min, from {source}"


def show_services(console: Console, rows: Sequence[Mapping[str, Any]]) -> None:
    lines = [
        (
            row["name"],
            *(f"{row[key]:,}" for key in ("runs", "late", "refused")),
            f"{row['goodput']:.1%}",
            *("-" if row[key] is None else f"{row[key]:.3f}" for key in ("quality", "qualityGivenUp")),
            *(number(row[key], "s") for key in ("p50Seconds", "p95Seconds")),
        )
        for row in rows
    ]
    headings = ("workflow", "runs", "late", "refused", "goodput", "quality", "given up", "p50", "p95")
    indented(console, table(headings, lines))


def show(console: Console, report: Mapping[str, Any]) -> None:
    console.print(heading(report), style="bold", soft_wrap=True)
    console.print()
    everything = [{**report, "name": "(all)"}] if report["workflows"][1:] else []
    show_services(console, [*report["workflows"], *everything])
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
    lack = "--replicas: the workflows use no ModelBackend"
    return {owners[arrivals.meant(name, list(owners), lack, "they use")]: n for name, n in replicas.items()}


def _capacity(cast: Cast, world: World) -> float:
    """Runs a second at which the normal plans fill some fleet's first replicas."""
    busy = dict.fromkeys(world.fleets.values(), 0.0)
    for loaded, place in zip(cast.workflows, cast.places, strict=True):
        for pick in Script(loaded).plan_set.normal.values():
            for use in pick.uses:
                busy[world.fleets[place.backends[use.backend]]] += (
                    pick.chance * use.seconds / len(cast.places)
                )
    rates = (
        max(1, f.servers.ready) * f.servers.concurrency / seconds for f, seconds in busy.items() if seconds
    )
    return min(min(rates, default=math.inf), FASTEST_BURST)


def notes_on(cast: Cast, *, sized: bool = False) -> Iterator[str]:
    for owner, *_ in group(cast.backends).values():
        spec = owner.spec
        if _counts_by_price(owner):
            yield f"{owner.name} is taken to be hosted, with no limit or GPUs; else set concurrencyPerReplica"
            continue
        if spec.concurrency_per_replica is None:
            yield f"{owner.name} has no concurrencyPerReplica, so it is taken to be {DEFAULT_CONCURRENCY}"
        if spec.scaling is None or spec.scaling.gpus_per_replica is None:
            lack = (
                "no scaling, so its count is fixed, and"
                if spec.scaling is None and not sized
                else "no gpusPerReplica, so"
            )
            yield f"{owner.name} has {lack} a replica is counted as one GPU"
    for loaded, place in zip(cast.workflows, cast.places, strict=True):
        for step, menu in loaded.bundle.menus_in(None).items():
            options = [option for option in menu if not option.standby]
            if any(option.accuracy is None for option in options):
                yield f"{place.name}/{step} has no Profile, so it is counted as always right"
            if any(option.seconds_are_assumed for option in options):
                yield f"{place.name}/{step} has a guessed length, for lack of speed or outputTokens"
        for name, node in loaded.graph.nodes.items():
            yield from (f"{place.name}/{name} {omitted}" for omitted in _omissions(node.step))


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


def camel(figures: Service | Capacity) -> dict[str, Any]:
    return {to_camel(key): value for key, value in asdict(figures).items()}
