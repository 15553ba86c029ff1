"""Asks the API server about the workloads and Services that backends name.

They are polled by name, since a watch would have the controller hold every pod in the cluster.
"""

import asyncio
import math
import time
from dataclasses import dataclass

from shunter.controller.targets import NotScalable, read_target
from shunter.controller.workloads import (
    Workload,
    autoscaler_of,
    narrowed,
    place_of,
    pod_selector,
    workload_of,
)
from shunter.load.fleets import Address, Place
from shunter.load.meter import Unknown
from shunter.runtime.kube.client import Kube, KubeError
from shunter.runtime.kube.kinds import (
    AUTOSCALERS,
    ENDPOINT_SLICES,
    PODS,
    SERVICES,
)
from shunter.spec.kinds.backend import ModelBackend, TargetRef
from shunter.spec.kinds.status import Reason

REFRESH_SECONDS = 5.0  # for Services, autoscalers, and the pods of a workload that has not changed
SURVEY_SECONDS = 5.0


@dataclass
class Survey:
    """What is known of one fleet. After an `error`, the rest is as it last was."""

    owner: ModelBackend
    place: Place | None = None
    workload: Workload | None = None
    autoscaler: str | None = None
    error: str | None = None
    obstacle: str | None = None  # why its workload can never be read as things stand
    refreshed_at: float = -math.inf

    def locate(self) -> Place:
        if self.workload and self.workload.replicas.desired == 0:
            raise Unknown("it has no replica, and demand from a router wakes it", Reason.SCALED_TO_ZERO)
        if self.place is None:
            raise Unknown(f"its Service cannot be looked up: {self.error}")
        return narrowed(self.place, self.owner.namespace, self.workload) if self.workload else self.place


class Surveyor:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._turn = asyncio.Semaphore(32)

    async def update(self, survey: Survey, now: float) -> None:
        due = now - survey.refreshed_at >= REFRESH_SECONDS
        scaling = survey.owner.spec.scaling
        try:
            async with asyncio.timeout(SURVEY_SECONDS), self._turn:
                before = survey.workload
                if scaling:
                    await self._workload(survey, scaling.target_ref, due=due)
                if due or survey.workload != before:
                    survey.place = await self._place(Address.of(survey.owner))
                if due and scaling:
                    await self.check_autoscalers(survey, scaling.target_ref)
        except (KubeError, TimeoutError) as error:
            survey.error = str(error) or f"the API server gave no answer within {SURVEY_SECONDS:g} s"
        else:
            survey.error = None
            survey.refreshed_at = now if due else survey.refreshed_at

    async def check_autoscalers(self, survey: Survey, target: TargetRef) -> None:
        listing = await self._kube.list(AUTOSCALERS, survey.owner.namespace)
        survey.autoscaler = autoscaler_of(target.kind, target.name, listing.items)

    async def _workload(self, survey: Survey, target: TargetRef, *, due: bool) -> None:
        namespace, known = survey.owner.namespace, survey.workload
        if survey.obstacle and not due:
            return
        try:
            found = await read_target(self._kube, namespace, target, known.kind if known else None)
        except NotScalable as problem:
            if known:  # its pods still hold their GPUs
                raise
            survey.obstacle = str(problem)  # not an error, which would stop every fleet from growing
            return
        survey.obstacle = None
        if found is None:
            survey.workload = None
        elif due or not (
            known and known.steady and known.version == found.body["metadata"]["resourceVersion"]
        ):
            selector = pod_selector(found)
            pods = None if selector is None else (await self._kube.list(PODS, namespace, selector)).items
            survey.workload = workload_of(found, pods, time.time())

    async def _place(self, address: Address) -> Place:
        named = address.service
        try:
            service = await self._kube.get(SERVICES, named.namespace, named.name) if named else None
        except KubeError as error:
            if error.status != 403:
                raise
            # Outside the one namespace that we serve. A Service with no endpoints is read through its name.
            return place_of(address, {"spec": {}} if named and named.certain else None, ())
        if named is None or service is None:
            return place_of(address, None, ())
        selector = f"kubernetes.io/service-name={named.name}"
        return place_of(
            address, service, (await self._kube.list(ENDPOINT_SLICES, named.namespace, selector)).items
        )
