"""A compiled workflow with its explanations, as the data that `shunter plan -o json` prints."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from shunter.planner.case import Case
from shunter.planner.compile import Compiled
from shunter.planner.explain import baselines, explain_steps, notes
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.plans import NORMAL, QUEUEING, Goal, Plan, Tier, tier_name


def report(compiled: Compiled) -> dict[str, Any]:
    bundle = compiled.release.bundle
    return {
        "name": bundle.name,
        "namespace": bundle.namespace,
        "revision": compiled.release.revision,
        "objective": bundle.workflow.objective.model_dump(exclude_none=True),
        "plans": [
            entry
            for case, goal in zip(compiled.cases, bundle.goals, strict=True)
            for entry in _entries(bundle, case, goal)
        ],
        "levelsBeginAtSeconds": {
            backend: {level.name.lower(): wait for level, wait in zip(QUEUEING, pace.waits, strict=True)}
            for backend, pace in bundle.paces.items()
        },
    }


def warnings_about(compiled: Compiled) -> list[str]:
    bundle = compiled.release.bundle
    pairs = zip(compiled.cases, bundle.goals, strict=True)
    found = (n for case, goal in pairs for n in notes(case, bundle.plans[goal.plans[0] or 0]))
    return [*dict.fromkeys(found), *(f"Its {note}." for note in priority_notes(bundle))]


def priority_notes(bundle: Bundle) -> list[str]:
    asked = bundle.workflow.priority
    return [
        f"priority of {asked} is held to {allowed} on {name} by its grant"
        for name, to in bundle.backends.items()
        if (allowed := to.priority_for(asked)) < asked
    ]


def _entries(bundle: Bundle, case: Case, goal: Goal) -> Iterator[dict[str, Any]]:
    """One for each distinct plan, under the mildest tier that has it. The normal one comes first."""
    tiers: defaultdict[int | None, list[str]] = defaultdict(list)
    for tier, index in sorted(
        zip(bundle.tiers, goal.plans, strict=True), key=lambda pair: _mildness(pair[0])
    ):
        tiers[index].append(tier_name(tier))
    refused = tiers.pop(None, [])
    for index, names in tiers.items():
        plan = bundle.plans[index or 0]
        entry = {
            "outputs": list(case.outputs),
            "tier": names[0],
            "language": case.language,
            "steps": {name: plan.choice(name) for name in case.fields},
            **_figures(plan),
            "measure": case.measure,
            "gap": plan.gap,
            "cutShort": plan.cut_short,
            "tiers": names,
        }
        yield entry | (_explanation(case, plan) | {"refusedTiers": refused} if names[0] == NORMAL else {})


def _mildness(tier: Tier) -> tuple[int, int]:
    return len(tier), sum(tier.values())


def _explanation(case: Case, plan: Plan) -> dict[str, Any]:
    return {
        "reasons": {name: reason.model_dump() for name, reason in explain_steps(case, plan).items()},
        "singleBackend": [
            {"backend": baseline.backend, **_figures(baseline.plan), "verdict": baseline.verdict}
            for baseline in baselines(case)
        ],
        "notes": notes(case, plan),
    }


def _figures(plan: Plan | None) -> dict[str, float | None]:
    return {
        "quality": plan.quality if plan else None,
        "latencySeconds": plan.latency_seconds if plan else None,
        "cost": plan.cost if plan else None,
    }
