"""Decides every fleet's replica count together, since they share a budget, and writes those that changed.

A round surveys, decides, and writes, and the next begins only when it has ended. So no decision rests on a
survey from before our own last write.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from shunter.controller.cache import Cache, Key
from shunter.controller.status import Finding
from shunter.controller.survey import SURVEY_SECONDS, Survey, Surveyor
from shunter.controller.workloads import SCALABLE
from shunter.controller.writer import Writer
from shunter.load.budget import GpuRequest, Grant, Limit, share, within
from shunter.load.conflict_backoff import ConflictBackoff
from shunter.load.fleet_load import FleetLoad
from shunter.load.scaling import Planned, Policy, Recommendation, Replicas, Scaler, StartTimes
from shunter.runtime.kube.client import KubeError
from shunter.spec.kinds.backend import ModelBackend, Scaling
from shunter.spec.kinds.registry import BACKENDS
from shunter.spec.kinds.status import Reason

RETRY_SECONDS = 15.0  # after a write was refused
ADVICE_SECONDS = 30.0  # between events that only recommend

GpuLimit = Callable[[str], int | None]  # a namespace's share of the budget


@dataclass
class Target:
    """One fleet's workload, and our memory of it."""

    survey: Survey
    fleet_load: FleetLoad
    scaler: Scaler = field(default_factory=Scaler)
    starts: StartTimes = field(default_factory=StartTimes)
    planned: Planned | None = None
    backoff: ConflictBackoff = field(default_factory=ConflictBackoff)
    refusal: tuple[float, str] | None = None  # when our last write failed, and why
    advice: tuple[float, int | None] = (-math.inf, None)
    claim: GpuRequest | None = None
    grant: Grant | None = None

    @property
    def scaling(self) -> Scaling:
        assert self.survey.owner.spec.scaling
        return self.survey.owner.spec.scaling

    @property
    def wanted(self) -> Recommendation | None:
        return self.claim.wanted if self.claim else None

    @property
    def replicas(self) -> Replicas | None:
        workload = self.survey.workload
        return replace(workload.replicas, start_seconds=self.starts.seconds) if workload else None

    def gpus(self, limit_of: GpuLimit) -> int | None:
        """Of one replica; None if that cannot be read."""
        read = self.survey.workload.gpus if self.survey.workload else None
        gpus = read if self.scaling.gpus_per_replica is None else self.scaling.gpus_per_replica
        if read and limit_of(self.survey.owner.namespace) is not None:
            return max(gpus or 0, read)  # its own word cannot make them fewer
        return gpus

    @property
    def name(self) -> str:
        return f"{self.scaling.target_ref.kind} {self.scaling.target_ref.name}"


def standing(target: Target, now: float) -> Finding:
    """The `ScalingActive` condition. Only `Managing` allows a write."""
    survey, backoff, name = target.survey, target.backoff, target.name
    if survey.owner.spec.suspend:
        reason, message = Reason.SUSPENDED, f"it is suspended, so {name} is left as it is"
    elif survey.error:
        reason, message = Reason.SCALING_FAILED, f"cannot read {name}: {survey.error}"
    elif survey.obstacle:
        reason, message = Reason.TARGET_NOT_SCALABLE, f"{name} cannot be scaled: {survey.obstacle}"
    elif survey.workload is None:
        reason, message = Reason.TARGET_NOT_FOUND, f"there is no {name} in this namespace"
    elif target.scaling.mode == "Recommend":
        reason, message = Reason.RECOMMENDING, f"a count for {name} is reported, and not written"
    elif not survey.workload.opted_in:
        reason, message = Reason.TARGET_NOT_SCALABLE, f'annotate {name} with {SCALABLE}: "true"'
    elif survey.autoscaler:
        reason = Reason.SCALING_CONFLICT
        message = (
            f"HorizontalPodAutoscaler {survey.autoscaler} scales {name}; delete it, or use mode Recommend"
        )
    elif backoff.standing_back(now):
        reason = Reason.SCALING_CONFLICT
        message = (
            f'"{backoff.rival}" keeps resetting the replicas of {name}; remove them from its manifest. '
            f"Scaling resumes after {backoff.pause / 60:g} minutes, or when this spec is edited"
        )
    elif target.refusal and now - target.refusal[0] < RETRY_SECONDS:
        reason, message = Reason.SCALING_FAILED, f"cannot scale {name}: {target.refusal[1]}"
    else:
        reason, message = Reason.MANAGING, f"{name} is scaled on demand"
    return Finding("ScalingActive", reason in (Reason.MANAGING, Reason.RECOMMENDING), reason, message)


def limitation(target: Target) -> Finding | None:
    """The `ScalingLimited` condition, which is present only while true."""
    limit, workload = target.grant.limit if target.grant else None, target.survey.workload
    if limit is Limit.UNREADABLE_GPUS:
        reason = Reason.GPU_COUNT_UNKNOWN
        message = f"there is a GPU budget, and {target.name} has no */gpu limit; set gpusPerReplica"
    elif workload and workload.replicas.unschedulable:
        reason, message = Reason.UNSCHEDULABLE, f"some pods of {target.name} cannot be scheduled"
    elif limit is Limit.BUDGET:
        reason, message = Reason.GPU_BUDGET, "the GPU budget leaves fewer replicas than demand calls for"
    else:
        return None
    return Finding("ScalingLimited", True, reason, message)


def decide(
    targets: Sequence[Target], budget: int | None, now: float, limit_of: GpuLimit = lambda _: None
) -> None:
    """Sets each target's `claim` and `grant`."""
    for target in targets:
        target.claim = target.grant = None
        if workload := target.survey.workload:
            scaling = target.scaling
            if not target.survey.error:
                target.backoff.saw(workload.replicas.desired, workload.writer, now)
            target.starts.note(workload.starts)
            target.claim = GpuRequest(
                target.scaler.recommend(
                    Policy.of(scaling), target.fleet_load, workload.replicas, now, target.planned
                ),
                workload.replicas,
                scaling.min_replicas,
                target.gpus(limit_of),
                managed=standing(target, now).reason is Reason.MANAGING,
            )
    claimants = [(target, target.claim) for target in targets if target.claim]
    blind = budget is not None and any(target.survey.error for target in targets)
    grants = share(budget, _within_shares(claimants, limit_of))
    for (target, claim), grant in zip(claimants, grants, strict=True):
        target.grant = grant
        if grant.limit is None and grant.replicas < claim.wanted.replicas:
            target.grant = replace(grant, limit=Limit.UNREADABLE_GPUS if claim.gpus is None else Limit.BUDGET)
        if blind and claim.gpus and grant.replicas > claim.replicas.desired:  # free GPUs cannot be counted
            target.grant = replace(grant, replicas=claim.replicas.desired, limit=Limit.BUDGET)


def _within_shares(claimants: Sequence[tuple[Target, GpuRequest]], limit_of: GpuLimit) -> list[GpuRequest]:
    claims, places = [claim for _, claim in claimants], dict[str, list[int]]()
    for at, (target, _) in enumerate(claimants):
        places.setdefault(target.survey.owner.namespace, []).append(at)
    for namespace, own in places.items():
        if (limit := limit_of(namespace)) is not None:
            for at, claim in zip(own, within(limit, [claims[at] for at in own]), strict=True):
                claims[at] = claim
    return claims


class Autoscaler:
    def __init__(
        self, surveyor: Surveyor, cache: Cache, writer: Writer, budget: int | None, limit_of: GpuLimit
    ) -> None:
        self.budget = budget
        self._limit_of = limit_of
        self._surveyor = surveyor
        self._cache = cache
        self._writer = writer

    async def scale(self, targets: Sequence[Target], now: float) -> None:
        decide(targets, self.budget, now, self._limit_of)
        await asyncio.gather(*(self._apply(target, now) for target in targets))

    async def _apply(self, target: Target, now: float) -> None:
        claim, grant, survey = target.claim, target.grant, target.survey
        if claim is None or grant is None or grant.replicas == claim.replicas.desired:
            return
        owner, before = survey.owner, claim.replicas.desired
        change = f"{target.name} from {before} to {grant.replicas}: {grant.reason}"
        if claim.managed and await self._write(target, grant.replicas, now):
            await self._event(
                owner, "ScaledUp" if grant.replicas > before else "ScaledDown", f"scaled {change}"
            )
        elif target.scaling.mode == "Recommend" and not owner.spec.suspend:
            at, advised = target.advice
            if grant.replicas != advised and now - at >= ADVICE_SECONDS:
                target.advice = now, grant.replicas
                await self._event(owner, "Recommended", f"would scale {change}")

    async def _write(self, target: Target, replicas: int, now: float) -> bool:
        survey, reference = target.survey, target.scaling.target_ref
        assert survey.workload
        key = Key(survey.workload.kind, survey.owner.namespace, reference.name)
        try:
            async with asyncio.timeout(SURVEY_SECONDS):
                await self._surveyor.check_autoscalers(survey, reference)
                if survey.autoscaler:
                    return False
                await self._writer.scale(key, survey.workload.version, replicas)
        except (KubeError, TimeoutError) as error:
            if not (isinstance(error, KubeError) and error.status == 409):  # then the next round decides anew
                target.refusal = now, str(error) or "the API server gave no answer"
            return False
        target.backoff.wrote(replicas)
        return True

    async def _event(self, owner: ModelBackend, reason: str, message: str) -> None:
        if body := self._cache.get(Key(BACKENDS, owner.namespace, owner.name)):
            await self._writer.event(body, reason, message)
