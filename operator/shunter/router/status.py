"""Pure: the fleet as this router sees it now."""

import math
import time
from collections.abc import Iterator

from shunter.load.backend_state import Outage
from shunter.load.verdicts import describe
from shunter.router.catalog import Catalog
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.floors import refuses_runs, unverified_floor
from shunter.spec.formats.load import Summary
from shunter.spec.formats.plans import tier_name
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.quotas import QuotaState
from shunter.spec.formats.status import BackendState, Notice, Overview, WorkflowState
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.status import UNTROUBLED, Reason
from shunter.spec.kinds.workflow import AgentWorkflow


def overview(catalog: Catalog, now: float) -> Overview:
    tiers, summaries = catalog.tiers(now), catalog.traffic.summaries(now)
    workflows = sorted(catalog.workflows.items())
    return Overview(
        backends=[_backend(name, to, summaries.get(name)) for name, to in sorted(catalog.endpoints.items())],
        workflows=[
            WorkflowState(name=name, revision=loaded.release.revision, tier=tier_name(tiers.get(name, {})))
            for name, loaded in workflows
        ],
        promises=[
            PromiseState.of(status, name)
            for name, statuses in sorted(catalog.promises.statuses.items())
            for status in statuses.values()
        ],
        quotas=_quotas(catalog),
        warnings=[*_warnings(catalog, now), *catalog.notices],
    )


def _quotas(catalog: Catalog) -> list[QuotaState]:
    grants = {
        key: to.granted for to in catalog.endpoints.values() if to.granted and (key := to.granted.quota())
    }
    return [
        QuotaState.of(None, f"{key.owner}/{key.grant}", grants[key].limits, used)
        for key in sorted(grants)
        if (used := catalog.traffic.leases.of(key).team)
    ]


def _backend(name: str, to: Endpoint, summary: Summary | None) -> BackendState:
    if summary is None:
        return BackendState(name=name, model=to.model, cost=to.cost)
    return BackendState(
        name=name,
        model=to.model,
        cost=to.cost,
        source=summary.source,
        running=None if summary.running is None else round(summary.running),
        waiting=None if summary.waiting is None else round(summary.waiting),
        demand=math.ceil(summary.demand - 0.05),
        ready_replicas=summary.ready_replicas,
    )


def _warnings(catalog: Catalog, now: float) -> Iterator[Notice]:
    summaries = catalog.traffic.summaries(now)
    for name, state in sorted(catalog.traffic.states.items()):
        if catalog.traffic.is_withdrawn(name):
            message = f"it {Outage.WITHDRAWN.value}"
            yield Notice(kind=ModelBackend.kind, name=name, reason=Reason.BACKEND_WITHDRAWN, message=message)
            continue
        summary, troubles = summaries.get(name), {}
        if summary is None:
            troubles["NoSnapshot"] = "no controller reports its load, so only this router's own calls count"
        elif summary.reason and summary.reason not in UNTROUBLED:
            troubles[summary.reason] = summary.message
        if summary and summary.ready_replicas == 0 and summary.reason != Reason.SCALED_TO_ZERO:
            troubles.setdefault(Reason.NO_READY_REPLICA, "no replica of its workload is ready")
        if state.refusal:
            troubles["CallsRefused"] = state.refusal
        if state.breaker.ejected:
            troubles["Ejected"] = "its calls failed, so it is avoided until one succeeds"
        for reason, message in troubles.items():
            yield Notice(kind=ModelBackend.kind, name=name, reason=reason, message=message)
    for name, statuses in sorted(catalog.promises.statuses.items()):
        for message in (describe(status) for status in statuses.values() if status.broken):
            yield Notice(
                kind=AgentWorkflow.kind, name=name, reason=Reason.DISAGREEMENT_OVER_LIMIT, message=message
            )
    for name, loaded in sorted(catalog.workflows.items()):
        if doubt := unverified_floor(loaded.bundle):
            message = f"runs are refused: {doubt}" if refuses_runs(loaded.bundle) else doubt
            yield Notice(
                kind=AgentWorkflow.kind, name=name, reason=Reason.QUALITY_UNVERIFIED, message=message
            )
    for name, code in sorted(catalog.outcomes.failing(time.monotonic()).items()):
        message = f"most of its latest runs or calls failed: {code}"
        yield Notice(kind=AgentWorkflow.kind, name=name, reason=Reason.RUNS_FAILING, message=message)
    for name, message in sorted(catalog.refused.items()):
        yield Notice(kind=AgentWorkflow.kind, name=name, reason="BundleRefused", message=message)
    for name in sorted({*catalog.awaited, *catalog.existing} - {*catalog.workflows, *catalog.refused}):
        yield Notice(kind=AgentWorkflow.kind, name=name, reason="NoPlan", message="it has no plan to serve")
