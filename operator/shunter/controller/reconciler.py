"""Decides what a change makes stale, reconciles each stale object, and writes its status on every exit."""

import asyncio
import logging
from dataclasses import replace

from shunter.controller.backends import Backends
from shunter.controller.cache import Cache, Key, same_spec
from shunter.controller.failures import FailureBoard
from shunter.controller.monitoring.readers import Readers
from shunter.controller.profiles import Profiles
from shunter.controller.promises import PromiseBoard
from shunter.controller.queue import WorkQueue
from shunter.controller.solver import SolverPool
from shunter.controller.status import Reconciled
from shunter.controller.tiers import TierBoard
from shunter.controller.workflows import Workflows
from shunter.controller.writer import Writer
from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import CONFIG_MAPS
from shunter.spec.formats.delivery import config_map_name
from shunter.spec.kinds.hosts import AllowedHosts
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.registry import BACKENDS, PROFILES, WORKFLOWS
from shunter.spec.kinds.status import Reason

REVIEW_SECONDS = 1.0
_OUTLIVE_ERRORS = ("plan", "tier", "drift", "promises")

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(
        self, kube: Kube, solver: SolverPool, readers: Readers, gpu_budget: int | None, hosts: AllowedHosts
    ) -> None:
        self.cache = Cache(self._changed, hosts)
        self.queue: WorkQueue[Key] = WorkQueue(self._reconcile)
        self.writer = Writer(kube, self.cache)
        self.promises = PromiseBoard()
        self.workflows = Workflows(self.cache, self.writer, solver, self.promises)
        self.backends = Backends(kube, self.cache, self.writer, readers, gpu_budget, self.queue.add)
        self.profiles = Profiles(self.cache)
        self.tiers = TierBoard()
        self.failing = FailureBoard()
        self.failures = 0
        self._callers: set[Key] = set()
        self._owners: dict[Key, Key] = {}  # of ConfigMaps, by name, since owner references can be altered

    def resync(self) -> None:
        for kind in (WORKFLOWS, BACKENDS, PROFILES):
            for key in self.cache.keys_of(kind):
                self.queue.add(key)

    async def follow_reports(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            now = asyncio.get_running_loop().time()
            for key in (
                *self.tiers.review(now),
                *self.failing.review(now),
                *self.promises.review(now),
                *self.profiles.review(),
            ):
                self.queue.add(key)

    def _changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        if key.kind == CONFIG_MAPS:
            if owner := self._owners.get(key):
                self.queue.add(owner)
            return
        self.queue.add(key)
        if key.kind == BACKENDS and not same_spec(old, new):
            self.backends.edited()
        if not same_spec(old, new):
            self._wake_callers(key, new)
        if key.kind == WORKFLOWS:
            child = Key(CONFIG_MAPS, key.namespace, config_map_name(key.name))
            self._owners[child] = key
            if new is None:
                del self._owners[child]
        elif not same_spec(old, new):
            backends = {_backend_of(key, body) for body in (old, new) if body}
            for profile in self.cache.bodies(PROFILES, key.namespace) if key.kind == BACKENDS else ():
                if key.name in _backends_named(profile):
                    self.queue.add(Key.of(PROFILES, profile))
                    backends.add(profile["spec"]["backend"])
            for workflow in self.cache.bodies(WORKFLOWS, key.namespace):
                if not backends.isdisjoint(workflow["spec"].get("backends", ())):
                    self.queue.add(Key.of(WORKFLOWS, workflow))

    def _wake_callers(self, key: Key, new: Object | None) -> None:
        """One that calls others may depend on anything in its namespace. Its digest spares the solver."""
        self._callers.discard(key)
        if key.kind == WORKFLOWS and new and any("workflow" in step for step in new["spec"]["steps"]):
            self._callers.add(key)
        for caller in self._callers:
            if caller.namespace == key.namespace:
                self.queue.add(caller)

    async def _reconcile(self, key: Key) -> None:
        body = self.cache.get(key)
        if body is None or body["metadata"].get("deletionTimestamp"):
            self.workflows.forget(key)
            self.backends.forget(key)
            self.profiles.forget(key)
            self.tiers.forget(key)
            self.failing.forget(key)
            self.promises.forget(key)
            return
        try:
            outcome = await self._converge(key, body)
        except SpecError as error:  # an edit or an arrival wakes us
            outcome = Reconciled(error.reason, str(error))
        except Exception as error:
            self.failures += 1
            if not isinstance(error, KubeError):
                log.exception("cannot reconcile %s", key)
            elif error.status in (0, 409, 429) or error.status >= 500:
                raise  # a race or an outage says nothing about the object
            kept = {name: value for name, value in body.get("status", {}).items() if name in _OUTLIVE_ERRORS}
            await self.writer.status(key, body, Reconciled(Reason.RECONCILE_FAILED, str(error), kept))
            raise
        if key.kind == WORKFLOWS:
            outcome = self.promises.added_to(outcome, key, body, self.workflows.release(key))
            outcome = self.failing.added_to(outcome, key, body, asyncio.get_running_loop().time())
        await self.writer.status(key, body, outcome)

    async def _converge(self, key: Key, body: Object) -> Reconciled:
        if key.kind == WORKFLOWS:
            outcome = await self.workflows.converge(key, body)
            if "plan" not in outcome.fields:
                return outcome
            tier = self.tiers.published(key, body.get("status", {}).get("tier"))
            return replace(outcome, fields={**outcome.fields, "tier": tier})
        if key.kind == BACKENDS:
            return await self.backends.converge(key, body)
        return self.profiles.converge(key, body, asyncio.get_running_loop().time())


def _backends_named(profile: Object) -> set[str]:
    partners = (one for row in profile["spec"].get("skills", ()) for one in row.get("partners", ()))
    return {profile["spec"]["backend"], *(partner["backend"] for partner in partners)}


def _backend_of(key: Key, body: Object) -> str:
    return key.name if key.kind == BACKENDS else str(body["spec"]["backend"])
