"""Pure: from what a reconcile found to the object's status. The same finding gives the same status."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from shunter.runtime.kube.client import Object
from shunter.spec.formats.bundle import Release
from shunter.spec.formats.delivery import config_map_name
from shunter.spec.kinds.status import Reason

_HEALTHY = {Reason.PLANNED, Reason.ACCEPTED, Reason.PINNED}
_NEEDS_AN_EDIT = {
    Reason.INVALID_SPEC,
    Reason.HOST_NOT_ALLOWED,
    Reason.INFEASIBLE,
    Reason.PLAN_TOO_LARGE,
    Reason.SUSPENDED,
    Reason.URL_RESERVED,
    Reason.REVISION_NOT_FOUND,
    Reason.NOT_FLEET_OWNER,
}
_MAX_MESSAGE = 4096
_MAX_LISTED_STEPS = 100


@dataclass(frozen=True)
class Finding:
    """A condition, without its times."""

    type: str
    holds: bool
    reason: Reason
    message: str


@dataclass(frozen=True)
class Reconciled:
    reason: Reason
    message: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # the kind's own part of the status
    findings: tuple[Finding, ...] = ()  # and its own conditions
    warnings: tuple[Finding, ...] = ()  # those that are news, and get an event

    @property
    def ready(self) -> bool:
        return self.reason in _HEALTHY or (self.reason is Reason.SUSPENDED and "plan" in self.fields)


def status_for(body: Object, outcome: Reconciled, now: str) -> Object:
    """`Stalled` and `Reconciling` are present only while true, as kstatus expects."""
    states = {"Ready": outcome.ready}
    if not outcome.ready:
        states["Stalled" if outcome.reason in _NEEDS_AN_EDIT else "Reconciling"] = True
    generation = body["metadata"]["generation"]
    findings = [Finding(kind, holds, outcome.reason, outcome.message) for kind, holds in states.items()]
    conditions = []
    for finding in (*findings, *outcome.findings):
        before, holds = condition(body, finding.type), finding.holds
        conditions.append(
            {
                "type": finding.type,
                "status": str(holds),
                "reason": finding.reason.value,
                "message": finding.message[:_MAX_MESSAGE],
                "observedGeneration": generation,
                "lastTransitionTime": before["lastTransitionTime"]
                if before.get("status") == str(holds)
                else now,
            }
        )
    return {"observedGeneration": generation, "conditions": conditions, **outcome.fields}


def condition(body: Object, kind: str) -> Object:
    found: list[Object] = [c for c in body.get("status", {}).get("conditions", []) if c["type"] == kind]
    return found[0] if found else {}


def plan_status(release: Release, generation: int, sources: str) -> Object:
    plan = release.bundle.main_plan
    steps = [step.name for step in release.bundle.workflow.steps if step.name in plan.steps]
    summary = {
        "revision": release.revision,
        "configMap": config_map_name(release.bundle.name),
        "generation": generation,
        "sourceDigest": sources,
        "quality": None if plan.quality is None else round(plan.quality, 4),
        "latencySeconds": round(plan.latency_seconds, 3),
        "cost": float(f"{plan.cost:.4g}"),
        "steps": [{"name": name, **plan.choice(name)} for name in steps[:_MAX_LISTED_STEPS]],
    }
    return {key: value for key, value in summary.items() if value is not None}


def merge_patch(old: Object, new: Object) -> Object:
    """The JSON merge patch from `old` to `new`; empty if they are equal."""
    patch: Object = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if old.get(key) != value:
            nested = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = merge_patch(old[key], value) if nested else value
    return patch
