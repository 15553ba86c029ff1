"""An Overview for a terminal."""

from collections.abc import Sequence

from rich.console import Console

from shunter.runtime.printing import printable
from shunter.runtime.terminal import number, table
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.status import BackendState, Notice, Overview, WorkflowState


def show_overview(console: Console, overview: Overview, *, namespaces: bool) -> None:
    def named(item: BackendState | WorkflowState | Notice) -> str:
        return f"{item.namespace}/{item.name}" if namespaces else item.name

    backends = [
        (named(b), b.model, b.source, b.running, b.waiting, b.demand, _replicas(b), b.recommended_replicas)
        for b in overview.backends
    ]
    headings = ("backend", "model", "load from", "running", "waiting", "demand", "ready", "recommended")
    _show(console, headings, backends)
    _show(
        console,
        ("workflow", "revision", "tier"),
        [(named(w), w.revision, w.tier) for w in overview.workflows],
    )
    if overview.promises:
        _show_promises(console, overview.promises, namespaces=namespaces)
    for notice in overview.warnings:
        line = f"{notice.kind} {named(notice)}: {notice.reason}: {notice.message}"
        console.print(printable(line), style="yellow", soft_wrap=True)
    if not overview.warnings:
        console.print("Nothing needs attention.")


def _show_promises(console: Console, promises: Sequence[PromiseState], *, namespaces: bool) -> None:
    verdicts, sides = [], []
    for one in promises:
        name = f"{one.namespace}/" * namespaces + f"{one.workflow}/{one.step}"
        share = f" ({number(100 * one.differing / one.audited, '%')})" if one.audited else ""
        limit = number(100 * one.max_disagreement, "%")
        state = "broken" if not one.holds else "holds" if one.audited else "not audited yet"
        verdicts.append(
            (name, one.reference, one.audited, f"{one.differing}{share}", one.skipped, limit, state)
        )
        sides += [
            (name, side, own.calls, number(own.cost_per_call), number(own.latency_seconds, "s"), own.errors)
            for side, own in (("canary", one.canary), ("control", one.control))
        ]
    _show(console, ("step", "reference", "audited", "differing", "skipped", "limit", "promise"), verdicts)
    _show(console, ("step", "side", "calls", "cost per call", "latency", "errors"), sides)


def _replicas(backend: BackendState) -> object:
    if backend.replicas is None:
        return backend.ready_replicas
    return f"{backend.ready_replicas}/{backend.replicas}"


def _show(console: Console, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    console.print(table(headings, cells) if cells else f"There is no {headings[0]}.")
    console.print()
