"""Every write that the controller makes. Nothing is written that is already so."""

import asyncio
import logging
from datetime import UTC, datetime

from shunter.controller.cache import Cache, Key
from shunter.controller.children import differs, event_for, may_overwrite, owned_config_map
from shunter.controller.status import Reconciled, condition, merge_patch, status_for
from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import CONFIG_MAPS, EVENTS
from shunter.spec.formats.delivery import BUNDLE_KEY, config_map_name
from shunter.spec.kinds.problems import Problem, SpecError
from shunter.spec.kinds.status import Reason

MAX_CONCURRENT_WRITES = 16

# What keeps a backend from being scaled as it should be.
_OBSTACLES = {
    *(Reason.METRICS_UNAVAILABLE, Reason.METRICS_AMBIGUOUS, Reason.METRICS_NOT_ALLOWED),
    *(Reason.TARGET_NOT_FOUND, Reason.TARGET_NOT_SCALABLE, Reason.SCALING_CONFLICT, Reason.SCALING_FAILED),
    *(Reason.GPU_BUDGET, Reason.GPU_COUNT_UNKNOWN, Reason.UNSCHEDULABLE),
}

log = logging.getLogger(__name__)


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Writer:
    def __init__(self, kube: Kube, cache: Cache) -> None:
        self._kube = kube
        self._cache = cache
        self._turn = asyncio.Semaphore(MAX_CONCURRENT_WRITES)

    async def status(self, key: Key, body: Object, outcome: Reconciled) -> None:
        """`body` is the object as it was when `outcome` was decided."""
        patch = merge_patch(body.get("status", {}), status_for(body, outcome, timestamp()))
        if not patch:
            return
        change = {"metadata": {"uid": body["metadata"]["uid"]}, "status": patch}  # not onto a namesake
        async with self._turn:
            self._cache.put(key.kind, await self._kube.merge_patch(*key, change, subresource="status"))
        before = condition(body, "Ready")
        news = (before.get("reason"), before.get("message")) != (outcome.reason, outcome.message)
        if news and outcome.reason is not Reason.ACCEPTED:
            await self.event(body, outcome.reason, outcome.message, warning=not outcome.ready)
        for finding in outcome.warnings:
            await self.event(body, finding.reason, finding.message, warning=True)
        for finding in outcome.findings if body["spec"].get("scaling") else ():
            if finding.reason in _OBSTACLES and condition(body, finding.type).get("reason") != finding.reason:
                await self.event(body, finding.reason, finding.message, warning=True)

    async def scale(self, key: Key, version: str, replicas: int) -> None:
        """Fails with 409 if the workload has changed since `version`, by losing its annotation for one."""
        metadata = {"namespace": key.namespace, "name": key.name, "resourceVersion": version}
        scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata}
        await self._kube.replace(*key, scale | {"spec": {"replicas": replicas}}, subresource="scale")

    async def event(self, body: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Best effort: the status has the same facts."""
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        fields = {"kind": body["kind"], "namespace": namespace, "object": name, "reason": reason}
        log.log(
            logging.WARNING if warning else logging.INFO, "%s/%s: %s", namespace, name, message, extra=fields
        )
        try:
            async with self._turn:
                await self._kube.create(
                    EVENTS, namespace, event_for(body, reason, message, timestamp(), warning=warning)
                )
        except KubeError as error:
            log.warning("cannot record an event: %s", error)

    async def stored_config_map(self, workflow: Object, name: str) -> Object | None:
        """Finds it even if it has lost our label, and so is not in the cache."""
        namespace = workflow["metadata"]["namespace"]
        if cached := self._cache.get(Key(CONFIG_MAPS, namespace, name)):
            return cached
        async with self._turn:
            return await self._kube.get(CONFIG_MAPS, namespace, name)

    async def withdraw(self, config_map: Object) -> None:
        key = Key.of(CONFIG_MAPS, config_map)
        async with self._turn:
            await self._kube.delete(*key)
        self._cache.delete(key, int(config_map["metadata"]["resourceVersion"]))

    async def config_map(self, workflow: Object, text: str) -> None:
        name = config_map_name(workflow["metadata"]["name"])
        await self.child(workflow, name, {"data": {BUNDLE_KEY: text}})

    async def child(self, workflow: Object, name: str, content: Object) -> None:
        """Writes a ConfigMap that the workflow owns."""
        namespace = workflow["metadata"]["namespace"]
        cached = self._cache.get(Key(CONFIG_MAPS, namespace, name))
        if cached and not differs(owned_config_map(workflow, name, content, cached), cached):
            return
        async with self._turn:
            # The watch does not show one that lacks our label.
            existing = await self._kube.get(CONFIG_MAPS, namespace, name)
            if existing and not may_overwrite(workflow, existing):
                message = (
                    f'ConfigMap "{name}" exists and is not Shunter\'s; delete it, or rename the workflow'
                )
                raise SpecError(Reason.CONFIG_MAP_CONFLICT, [Problem((), message)])
            if existing and existing.get("immutable"):
                await self._kube.delete(CONFIG_MAPS, namespace, name)
                existing = None
            desired = owned_config_map(workflow, name, content, existing)
            if existing is None:
                existing = await self._kube.create(CONFIG_MAPS, namespace, desired)
            elif differs(desired, existing):
                existing = await self._kube.replace(CONFIG_MAPS, namespace, name, desired)
        self._cache.put(CONFIG_MAPS, existing)
