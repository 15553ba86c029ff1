"""Brings one AgentWorkflow's ConfigMap in line with its sources. A bad edit displaces no plan."""

import time
from dataclasses import dataclass

from shunter.controller.cache import Cache, Key
from shunter.controller.promises import PromiseBoard
from shunter.controller.solver import SolverPool
from shunter.controller.status import Reconciled, plan_status
from shunter.controller.writer import Writer
from shunter.planner.sources import Sources
from shunter.runtime.kube.client import Object
from shunter.spec.formats.bundle import BundleError, Release, publish, read_release
from shunter.spec.formats.delivery import BUNDLE_KEY
from shunter.spec.formats.promises import promises_in
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.registry import BACKENDS, PROFILES, WORKFLOWS
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflow


@dataclass
class _State:
    uid: str
    release: Release | None = None  # the last good one
    summary: Object | None = None  # its entry in the status
    failure: tuple[str, SpecError] | None = None  # with the digest of the sources that caused it
    untrusted: Object | None = None  # a ConfigMap that routers would accept, and the status does not name


class Workflows:
    def __init__(self, cache: Cache, writer: Writer, solver: SolverPool, promises: PromiseBoard) -> None:
        self._promises = promises
        self._cache = cache
        self._writer = writer
        self._solver = solver
        self._states: dict[Key, _State] = {}
        self.solves = 0

    def release(self, key: Key) -> Release | None:
        state = self._states.get(key)
        return state.release if state else None

    def forget(self, key: Key) -> None:
        self._states.pop(key, None)

    async def converge(self, key: Key, body: Object) -> Reconciled:
        state = self._states.get(key)
        if state is None or state.uid != body["metadata"]["uid"]:
            state = self._states[key] = await self._recover(body)
            self._promises.restore(key, body)
        await self._roll_back(key, state)
        if body["spec"].get("suspend"):
            if state.release is None:
                return Reconciled(Reason.SUSPENDED, "it is suspended, and has no plan")
            if state.release.bundle.rolled_back:
                await self._writer.config_map(body, state.release.text)
            message = f"it is suspended, and revision {state.release.revision} is still served"
            return Reconciled(Reason.SUSPENDED, message, {"plan": state.summary})
        try:
            sources = self._gather(key)
            await self._publish(key, sources, body, state)
        except SpecError as error:
            if state.untrusted:  # there is nothing to replace it with, and new pods would mount it
                await self._writer.withdraw(state.untrusted)
                state.untrusted = None
            if state.release is None or error.reason is Reason.CONFIG_MAP_CONFLICT:
                return Reconciled(error.reason, str(error))
            await self._writer.config_map(body, state.release.text)
            message = f"{error} (revision {state.release.revision} is still served)"
            return Reconciled(error.reason, message, {"plan": state.summary})
        assert state.release is not None
        return Reconciled(Reason.PLANNED, _describe(state.release, sources), {"plan": state.summary})

    async def _roll_back(self, key: Key, state: _State) -> None:
        """Routers that poll get it at once, whatever then becomes of the latest edit."""
        if state.release and (summary := state.summary):
            release = await self._promises.enforced(key, state.release)
            if release is not state.release:
                state.release = release
                state.summary = plan_status(release, summary["generation"], summary["sourceDigest"])

    def _gather(self, key: Key) -> Sources:
        return Sources.gather(
            self._cache.parse(AgentWorkflow, key),
            self._cache.valid(ModelBackend, BACKENDS, key.namespace),
            self._cache.valid(Profile, PROFILES, key.namespace),
            self._cache.valid(AgentWorkflow, WORKFLOWS, key.namespace),
        )

    async def _publish(self, key: Key, sources: Sources, body: Object, state: _State) -> None:
        digest, release = sources.digest(), state.release
        if state.failure and state.failure[0] == digest:
            raise state.failure[1].with_traceback(None)
        if release is None or state.summary is None or state.summary.get("sourceDigest") != digest:
            self.solves += 1
            try:
                fresh = await self._solver.compile(sources)
            except SpecError as error:
                state.failure = digest, error
                raise
            fresh = await self._promises.enforced(key, fresh)
            release = release if release and release.revision == fresh.revision else fresh
        await self._writer.config_map(body, release.text)
        state.untrusted = None
        state.release, state.summary = release, plan_status(release, body["metadata"]["generation"], digest)

    async def _recover(self, body: Object) -> _State:
        """After a restart, the ConfigMap is the last good plan if it is the one that the status names."""
        state, summary = _State(body["metadata"]["uid"]), body.get("status", {}).get("plan")
        stored = await self._writer.stored_config_map(body) if summary else None
        if stored is None:
            return state
        try:
            release = read_release(stored.get("data", {}).get(BUNDLE_KEY, ""))
        except BundleError:  # routers refuse it too
            return state
        if release.revision != summary["revision"] or not self._is_allowed(release):
            return _State(state.uid, untrusted=stored)
        # The revision does not cover the date, and one in the future would outrank every later edit.
        if release.published_at > (now := time.time()):
            release = publish(release.bundle, now)
        return _State(state.uid, release, summary)

    def _is_allowed(self, release: Release) -> bool:
        """The list of hosts may have been tightened since it was compiled."""
        bundle = release.bundle
        urls = [*(to.url for to in bundle.backends.values()), *(c.url for _, c in bundle.workflow.calls())]
        return all(self._cache.hosts.allows(url, bundle.namespace) for url in urls)


def _describe(release: Release, sources: Sources) -> str:
    notes = [f"revision {release.revision} is published"]
    notes += [f'Profile "{stale.profile}" is stale, as a model has changed' for stale in sources.stale]
    bundle = release.bundle
    unpromised = bundle.main_plan.steps.keys() - promises_in(bundle).keys()
    menus = (menu for step, menu in bundle.menus_in(None).items() if step in unpromised)
    if any(option.accuracy is None and not option.standby for menu in menus for option in menu):
        notes.append(f"steps with no {'current ' if sources.stale else ''}Profile use their default backend")
    if any(plan.cut_short for plan in release.bundle.plans):
        notes.append("the solver ran out of time, so a plan may not be the best")
    return "; ".join(notes)
