"""`shunter optimize` at work: runs in, real calls, and manifests and a report out."""

import math
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from shunter.engine.http_ports import http_ports
from shunter.engine.workspace import Workspace
from shunter.models.call import ModelRequest
from shunter.models.secrets import local_secrets
from shunter.quality.jobs import GO_ON, forget, progress_shown, save, until_stopped
from shunter.quality.optimizing.announcing import announce
from shunter.quality.optimizing.courtesy import Purse, Yielding
from shunter.quality.optimizing.discovery import find_steps
from shunter.quality.optimizing.found import Findings
from shunter.quality.optimizing.optimizer import Optimizer, Proposed
from shunter.quality.optimizing.reach import ROUTERS_KEY, endpoints
from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.settings import Settings
from shunter.quality.optimizing.traffic import read_runs
from shunter.quality.profiling.calls import BackendFailed, Calls, Limits
from shunter.quality.profiling.journal import open_journal
from shunter.quality.profiling.profiler import Progress
from shunter.quality.router import Router
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import printable
from shunter.spec.formats.status import STATUS_PATH, Overview
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.problems import suggestion


async def optimize(workspace: Workspace, router: Router, settings: Settings) -> Report:
    """Saves the manifests in `settings.out`."""
    backends = _fleet(workspace, settings)
    fleet, namespace = {one.name: one.spec for one in backends}, workspace.served_namespace()
    _make_folder(settings.out)
    journal_path = settings.resume or Path(".shunter", "optimize", f"{namespace}.jsonl")
    secrets = workspace.secrets(namespace) | {(ROUTERS_KEY.name, ROUTERS_KEY.key): router.key or ""}
    yielding = Yielding(lambda: router.read(Overview, "GET", STATUS_PATH), settings.concurrency)
    purse = Purse({name: spec.cost for name, spec in fleet.items()}, lambda: calls.cost)

    @asynccontextmanager
    async def around(backend: str, request: ModelRequest) -> AsyncIterator[None]:
        await yielding.wait_for(backend)
        async with purse.paying_for(backend, request):
            yield

    with progress_shown() as progress:
        findings = await _find(workspace, backends, router, settings, progress)
        status = await yielding.status()
        ways = endpoints(fleet, status, router.url, has_key=bool(router.key))
        broken = {(one.workflow, one.step) for one in status.promises if not one.holds}
        async with http_ports(local_secrets(secrets)) as ports:
            with open_journal(journal_path) as journal:
                limits = Limits(concurrency=settings.concurrency, timed_calls=0)
                calls = Calls(ways, ports.models, ports.tools, journal, limits, around=around)
                job = Optimizer(workspace, backends, settings, broken).propose(
                    findings, calls, purse, progress
                )
                try:
                    proposed = await until_stopped(job)
                except BackendFailed as error:
                    raise FatalError(f"{printable(str(error))}\n{_advice(error)}") from None
                finally:
                    await calls.close(wait=False)
    for name, text in proposed.files.items():
        save(settings.out / name, text)
    if proposed.complete and settings.resume is None:  # the next job is to measure afresh
        forget(journal_path)
    return await announce(report_of(findings, proposed, calls, settings), router)


def report_of(findings: Findings, proposed: Proposed, calls: Calls, settings: Settings) -> Report:
    steps = proposed.steps
    now, then = sum(step.cost_now for step in steps), sum(step.cost_then for step in steps)
    audit = sum(step.audit_cost for step in steps)
    replies = (
        (calls.endpoints[name].cost, one) for name, own in calls.replies.items() for one in own.values()
    )
    measuring = sum(cost.of(one.input_tokens, one.output_tokens, one.cached_tokens) for cost, one in replies)
    periods = max(measuring, calls.cost) / (now - then - audit) if now - then - audit > 0 else None
    terms = settings.promise(next(iter(calls.endpoints)))
    cut_short = [] if proposed.complete else [f"--max-cost was reached; {GO_ON}."]
    return Report(
        steps=steps,
        saving=1 - then / now if now else 0.0,
        spent=calls.cost,
        cost_now=now,
        cost_then=then,
        audit_cost=audit,
        max_disagreement=terms.max_disagreement,
        confidence=terms.confidence,
        percent=settings.percent,
        runs=findings.runs,
        seconds=findings.seconds,
        calls=calls.made,
        resumed_calls=calls.reused,
        complete=proposed.complete,
        pays_back_after_runs=None if periods is None else math.ceil(periods * findings.runs),
        pays_back_after_seconds=None if periods is None else periods * findings.seconds,
        files=[str(settings.out / name) for name in proposed.files],
        notes=[*findings.notes, *proposed.notes, *cut_short],
    )


def _advice(error: BackendFailed) -> str:
    if re.search(r"answered 40[13]\b", str(error)):
        return f"an application's own key is not recorded, so the backend needs an apiKeySecretRef; {GO_ON}"
    return f"{GO_ON}; --backend chooses which to try"


def _fleet(workspace: Workspace, settings: Settings) -> list[ModelBackend]:
    given = workspace.manifests.backends
    backends = list(workspace.view(workspace.served_namespace()).backends.values()) if given else []
    if len(backends) < 2:
        raise FatalError("the files must hold two ModelBackends or more: the one in use, and a cheaper one")
    if not any(one.spec.cost.of(1, 1) for one in backends):
        raise FatalError("no ModelBackend has a `cost`, so none can be found cheaper; give each its prices")
    names = [one.name for one in backends]
    for flag, name in (*(("--backend", name) for name in settings.backends), ("--judge", settings.judge)):
        if name is not None and name not in names:
            hint = suggestion(name, names) or f"; they hold {', '.join(names)}"
            raise FatalError(f'{flag}: the files hold no ModelBackend "{name}"{hint}')
    return backends


def _make_folder(out: Path) -> None:
    """First, so that nothing is paid for that could not be saved."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FatalError(f"--out {out}: {error.strerror}") from None


async def _find(
    workspace: Workspace,
    backends: Sequence[ModelBackend],
    router: Router,
    settings: Settings,
    progress: Progress,
) -> Findings:
    notes: list[str] = []
    runs = await read_runs(
        router,
        since=settings.since,
        workflow=settings.workflow,
        limit=settings.runs,
        progress=progress,
        notes=notes,
    )
    own = workspace.among(workspace.manifests.workflows, namespace := workspace.served_namespace())
    beside = [*own, *workspace.among(workspace.manifests.backends, namespace)]
    written = beside[0].namespace if beside else namespace  # as the files have it, which may be none
    fleet = {one.name: one.spec for one in backends}
    findings = find_steps(runs, own, fleet, name=settings.name, namespace=written)
    findings.notes[:0] = notes
    if not findings.workflows:
        raise FatalError(
            "\n".join(map(printable, [f"no step was found in {len(runs)} runs", *findings.notes]))
        )
    return findings
