"""An Overview for a terminal."""

from collections.abc import Sequence

from rich.console import Console

from shunter.runtime.printing import printable
from shunter.runtime.terminal import number, table
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.quotas import QuotaState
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
        show_promises(console, overview.promises, namespaces=namespaces)
        show_sides(console, overview.promises, namespaces=namespaces)
    if overview.quotas:
        _show(console, ("grant", "team", "tokens a minute", "spend"), list(map(_quota, overview.quotas)))
    for notice in overview.warnings:
        line = f"{notice.kind} {named(notice)}: {notice.reason}: {notice.message}"
        console.print(printable(line), style="yellow", soft_wrap=True)
    if not overview.warnings:
        console.print("Nothing needs attention.")


def show_promises(console: Console, promises: Sequence[PromiseState], *, namespaces: bool = False) -> None:
    rows = []
    for one in promises:
        share = f" ({number(100 * one.differing / one.audited, '%')})" if one.audited else ""
        limit = number(100 * one.max_disagreement, "%")
        state = "broken" if not one.holds else "holds" if one.audited else "not audited yet"
        name = _step(one, namespaces)
        rows.append((name, one.reference, one.audited, f"{one.differing}{share}", one.skipped, limit, state))
    _show(console, ("step", "reference", "audited", "differing", "skipped", "limit", "promise"), rows)


def show_sides(console: Console, promises: Sequence[PromiseState], *, namespaces: bool = False) -> None:
    rows = [
        (name, side, own.calls, number(own.cost_per_call), number(own.latency_seconds, "s"), own.errors)
        for one in promises
        for name in [_step(one, namespaces)]
        for side, own in (("canary", one.canary), ("control", one.control))
    ]
    _show(console, ("step", "side", "calls", "cost per call", "latency", "errors"), rows)


def _step(promise: PromiseState, namespaces: bool) -> str:
    return f"{promise.namespace}/" * namespaces + f"{promise.workflow}/{promise.step}"


def _quota(use: QuotaState) -> tuple[object, ...]:
    tokens = f"{use.tokens_last_minute}" + (f"/{use.tokens_per_minute}" if use.tokens_per_minute else "")
    spend = f"{use.spent:.6g}" + (f"/{use.spend_limit:g} this {use.per.lower()}" if use.per else "")
    return use.grant, use.namespace, tokens, spend


def _replicas(backend: BackendState) -> object:
    if backend.replicas is None:
        return backend.ready_replicas
    return f"{backend.ready_replicas}/{backend.replicas}"


def _show(console: Console, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    console.print(table(headings, cells) if cells else f"There is no {headings[0]}.")
    console.print()
