"""Joins the sums of runs with what routers and `shunter optimize` have reported."""

from collections import defaultdict
from collections.abc import Sequence

from shunter.collector.store.database import Database
from shunter.collector.store.reports import Reports
from shunter.collector.store.run_sums import Span, read_sums
from shunter.spec.formats.costs import ALL_NAMESPACES
from shunter.spec.formats.overview import DatedProposal, Digest, Group, Proposal, Rollout, Saving, Standing
from shunter.spec.formats.promises import CallFigures
from shunter.spec.formats.quotas import QuotaState
from shunter.spec.formats.trajectory import Period

MIN_CONTROL_CALLS = 20  # with fewer, the plan's figure is the better guess
LEAST_COST = 1e-15  # a reference that costs less is free, and nothing is saved on it


async def digest(database: Database, namespace: str, period: Period, now: float) -> Digest:
    """Raises ValueError if the period cannot be shown."""
    span, reports = Span.of(period, now), Reports(database)
    traffic = await read_sums(database, namespace, period.workflow, span)
    tiers, quotas = defaultdict[str, set[str]](set), dict[tuple[str, str], QuotaState]()
    revisions = defaultdict[str, set[str]](set)
    rollouts = defaultdict[tuple[str, str, str], list[Rollout]](list)
    for row in await reports.current(namespace, "router", now):
        standing = Standing.model_validate_json(row.document)
        for workflow, tier in standing.tiers.items():
            if period.workflow in (None, workflow):
                tiers[row.namespace if namespace == ALL_NAMESPACES else workflow].add(tier)
        for workflow, revision in () if namespace == ALL_NAMESPACES else standing.revisions.items():
            revisions[workflow].add(revision)
        for quota in standing.quotas:  # each router knows its whole team's use, so the latest is right
            quotas[row.namespace, quota.grant] = quota.model_copy(update={"namespace": row.namespace})
        for rollout in standing.rollouts:
            if period.workflow in (None, rollout.workflow):
                rollouts[row.namespace, rollout.workflow, rollout.step].append(rollout)
    idle = sorted(tiers.keys() - {group.name for group in traffic.groups})
    groups = [*traffic.groups, *(Group(name=name) for name in idle)]
    proposals = [
        DatedProposal(
            **dict(Proposal.model_validate_json(row.document)),
            namespace=row.namespace,
            made_at=row.received_at,
        )
        for row in reversed(await reports.current(namespace, "proposal", now))
        if period.workflow in (None, row.name)
    ]
    return Digest(
        since=span.since,
        until=span.until,
        point_seconds=span.width,
        total=traffic.total,
        points=traffic.points,
        groups=[
            one.model_copy(
                update={"tiers": sorted(tiers[one.name]), "revisions": sorted(revisions[one.name])}
            )
            for one in groups
        ],
        quotas=[quotas[key] for key in sorted(quotas)],
        savings=[saving_of(key[0], rollouts[key]) for key in sorted(rollouts)],
        proposals=proposals,
    )


def saving_of(namespace: str, seen: Sequence[Rollout]) -> Saving:
    """`seen` is one step's, at each router. The last has the terms."""
    latest = seen[-1]
    calls, cost = _summed([one.canary for one in seen])
    control_calls, control_cost = _summed([one.control for one in seen])
    basis, each = "plan", latest.reference_cost
    if control_calls >= MIN_CONTROL_CALLS:
        basis, each = "control", control_cost / control_calls
    figures = dict(latest) | {
        "namespace": namespace,
        "holds": all(one.holds for one in seen),
        "audited": sum(one.audited for one in seen),
        "differing": sum(one.differing for one in seen),
        "calls": calls,
    }
    if calls and each and each >= LEAST_COST:
        figures |= {"basis": basis, "saved": each * calls - cost, "share": 1 - cost / (each * calls)}
    return Saving.model_validate(figures)


def _summed(sides: Sequence[CallFigures]) -> tuple[int, float]:
    return sum(one.calls for one in sides), sum(one.calls * (one.cost_per_call or 0) for one in sides)
