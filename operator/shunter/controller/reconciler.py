"""Decides what a change makes stale, reconciles each stale object, and writes its status on every exit."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import replace

from shunter.controller.backends import Backends
from shunter.controller.cache import Cache, Key, same_spec
from shunter.controller.failures import FailureBoard
from shunter.controller.grants import Grants
from shunter.controller.losses import LossBoard
from shunter.controller.monitoring.readers import Readers
from shunter.controller.profiles import Profiles
from shunter.controller.promises import PromiseBoard
from shunter.controller.queue import WorkQueue
from shunter.controller.quotas import QuotaBoard
from shunter.controller.solver import SolverPool
from shunter.controller.status import Reconciled
from shunter.controller.tiers import TierBoard
from shunter.controller.views import Views
from shunter.controller.wakes import Wakes
from shunter.controller.workflows import Workflows
from shunter.controller.writer import Writer
from shunter.planner.fleet.problem import Limits
from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import CONFIG_MAPS, NAMESPACES
from shunter.spec.formats.delivery import config_map_name
from shunter.spec.formats.history import history_name
from shunter.spec.kinds.hosts import AllowedHosts
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS
from shunter.spec.kinds.status import Reason

REVIEW_SECONDS = 1.0
_OUTLIVE_ERRORS = ("plan", "history", "tier", "drift", "promises", "usage")

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(
        self,
        kube: Kube,
        solver: SolverPool,
        readers: Readers,
        limits: Limits,
        hosts: AllowedHosts,
        fleet_owners: Collection[str] = (),
    ) -> None:
        self.cache = Cache(self._changed, hosts)
        self.queue: WorkQueue[Key] = WorkQueue(self._reconcile)
        self.writer = Writer(kube, self.cache)
        self.promises = PromiseBoard()
        self.views = Views(self.cache, fleet_owners)
        self.grants = Grants(self.cache, self.views)
        self.quotas = QuotaBoard(self.cache, self.views)
        self.workflows = Workflows(self.cache, self.views, self.writer, solver, self.promises)
        self.backends = Backends(
            kube,
            self.cache,
            self.views,
            self.writer,
            readers,
            limits,
            solver.answer,
            self.workflows.releases,
            self.queue.add,
        )
        self.profiles = Profiles(self.cache, self.views)
        self.tiers = TierBoard()
        self.failing = FailureBoard()
        self.losses = LossBoard()
        self.failures = 0
        self._wakes = Wakes(self.cache, self.views, self.workflows.release)
        self._owners: dict[Key, Key] = {}  # of ConfigMaps, by name, since owner references can be altered

    def resync(self) -> None:
        for kind in (WORKFLOWS, BACKENDS, PROFILES, GRANTS):
            for key in self.cache.keys_of(kind):
                self.queue.add(key)

    async def follow_reports(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            now = asyncio.get_running_loop().time()
            for key in (
                *self.tiers.review(now),
                *self.failing.review(now),
                *self.losses.review(dict(self.backends.loss_verdicts(now)), now),
                *self.promises.review(now),
                *self.profiles.review(),
                *self.quotas.review(),
            ):
                self.queue.add(key)

    def _changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        if key.kind == CONFIG_MAPS:
            if owner := self._owners.get(key):
                self.queue.add(owner)
            return
        if key.kind != NAMESPACES:
            self.queue.add(key)
        for stale in list(self._wakes.after(key, old, new)):
            self.queue.add(stale)
        if key.kind == BACKENDS and not same_spec(old, new):
            self.backends.edited()
        for name in (config_map_name(key.name), history_name(key.name)) if key.kind == WORKFLOWS else ():
            child = Key(CONFIG_MAPS, key.namespace, name)
            self._owners[child] = key
            if new is None:
                del self._owners[child]

    async def _reconcile(self, key: Key) -> None:
        body = self.cache.get(key)
        if body is None or body["metadata"].get("deletionTimestamp"):
            self.workflows.forget(key)
            self.backends.forget(key)
            self.profiles.forget(key)
            self.tiers.forget(key)
            self.failing.forget(key)
            self.losses.forget(key)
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
            outcome = self.losses.added_to(outcome, key, body)
        if key.kind == GRANTS:
            outcome = self.quotas.added_to(outcome, key, body)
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
        if key.kind == GRANTS:
            return self.grants.converge(key)
        return self.profiles.converge(key, body, asyncio.get_running_loop().time())
