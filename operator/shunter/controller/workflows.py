"""Brings one AgentWorkflow's ConfigMap in line with its sources.

A bad edit displaces no plan. A withdrawn backend is no edit: whatever plan is kept loses it.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, field, replace

from shunter.controller.cache import Cache, Key
from shunter.controller.history import History
from shunter.controller.promises import PromiseBoard
from shunter.controller.solver import SolverPool
from shunter.controller.status import Finding, Reconciled, condition, plan_status
from shunter.controller.views import Views
from shunter.controller.writer import Writer, timestamp
from shunter.planner.report import priority_notes
from shunter.planner.sources import Sources
from shunter.planner.withdrawal import held_to
from shunter.runtime.kube.client import KubeError, Object
from shunter.spec.formats.bundle import BundleError, Release, publish, read_release
from shunter.spec.formats.delivery import BUNDLE_KEY, config_map_name
from shunter.spec.formats.floors import unverified_floor
from shunter.spec.formats.history import history_name
from shunter.spec.formats.promises import promises_in
from shunter.spec.kinds.problems import Problem, SpecError
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflow

log = logging.getLogger(__name__)


@dataclass
class _State:
    uid: str
    release: Release | None = None  # the last good one
    summary: Object | None = None  # its entry in the status
    failure: tuple[str, SpecError] | None = None  # with the digest of the sources that caused it
    untrusted: Object | None = None  # a ConfigMap that routers would accept, and the status does not name
    history: History = field(default_factory=History)
    amended: bool = False  # since it was compiled, so that even a suspended one's ConfigMap is written

    def serve(self, release: Release, generation: int, sources: str, body: Object) -> None:
        """Routers that poll get it at once."""
        old = self.release
        if old and self.summary and old.revision != release.revision and not old.bundle.withdrawn:
            self.history.add(old, self.summary["generation"], timestamp(), body["spec"].get("pinnedRevision"))
        self.release = old if old and old.revision == release.revision else release
        self.summary = plan_status(self.release, generation, sources)


class Workflows:
    def __init__(
        self, cache: Cache, views: Views, writer: Writer, solver: SolverPool, promises: PromiseBoard
    ) -> None:
        self._promises = promises
        self._cache = cache
        self._views = views
        self._writer = writer
        self._solver = solver
        self._states: dict[Key, _State] = {}
        self.solves = 0

    def release(self, key: Key) -> Release | None:
        state = self._states.get(key)
        return state.release if state else None

    def releases(self) -> list[Release]:
        return [state.release for state in self._states.values() if state.release]

    def forget(self, key: Key) -> None:
        self._states.pop(key, None)

    async def converge(self, key: Key, body: Object) -> Reconciled:
        state = self._states.get(key)
        if state is None or state.uid != body["metadata"]["uid"]:
            state = self._states[key] = await self._recover(body)
            state.history = await self._recover_history(body)
            self._promises.restore(key, body)
        outcome = await self._converge(key, body, state)
        if state.release is None or "plan" not in outcome.fields:
            return outcome
        if state.history.entries and await self._save_history(body, state.history):
            outcome = replace(outcome, fields={**outcome.fields, "history": state.history.entries})
        return _with_shortfalls(outcome, state.release, body)

    async def _converge(self, key: Key, body: Object, state: _State) -> Reconciled:
        view, spec = self._views.of(key.namespace), body["spec"]
        lost = state.release is not None and not all(map(view.may_use, state.release.bundle.backends))
        await self._amend(key, body, state, hold=lost)  # now, since a solve may take long
        try:
            if pinned := spec.get("pinnedRevision"):
                return await self._pin(key, body, state, pinned)
            if spec.get("suspend"):
                return await self._suspend(key, body, state)
            if lost and state.release:
                await self._writer.config_map(body, state.release.text)
            sources = self._gather(key)
            await self._publish(key, sources, body, state)
        except SpecError as error:
            if state.untrusted:  # there is nothing to replace it with, and new pods would mount it
                await self._writer.withdraw(state.untrusted)
                state.untrusted = None
            await self._amend(key, body, state)
            if state.release is None or error.reason is Reason.CONFIG_MAP_CONFLICT:
                return Reconciled(error.reason, str(error))
            await self._writer.config_map(body, state.release.text)
            message = f"{error} (revision {state.release.revision} is still served)"
            return Reconciled(error.reason, message, {"plan": state.summary})
        assert state.release is not None
        return Reconciled(Reason.PLANNED, _describe(state.release, sources), {"plan": state.summary})

    async def _suspend(self, key: Key, body: Object, state: _State) -> Reconciled:
        await self._amend(key, body, state)
        if state.release is None:
            return Reconciled(Reason.SUSPENDED, "it is suspended, and has no plan")
        if state.amended or state.release.bundle.rolled_back or state.release.bundle.withdrawn:
            await self._writer.config_map(body, state.release.text)
        message = f"it is suspended, and revision {state.release.revision} is still served"
        return Reconciled(Reason.SUSPENDED, message, {"plan": state.summary})

    async def _pin(self, key: Key, body: Object, state: _State, revision: str) -> Reconciled:
        """Its choices are kept. Its backends are as they are now, or a new key or URL would break it."""
        if state.release and state.summary and state.release.revision == revision:
            found: tuple[Release, int] | None = state.release, state.summary["generation"]
        else:
            found = await asyncio.to_thread(state.history.find, revision)
        if found is None or not self._is_allowed(found[0]):
            kept = ", ".join(entry["revision"] for entry in state.history.entries) or "none"
            cause = "calls a host that is no longer allowed" if found else f"is not kept; these are: {kept}"
            problem = Problem(("spec", "pinnedRevision"), f"revision {revision} {cause}")
            raise SpecError(Reason.REVISION_NOT_FOUND, [problem])
        bundle = held_to(found[0].bundle, self._views.of(key.namespace), time.time(), follow_own=True)
        release = await self._promises.enforced(key, await asyncio.to_thread(publish, bundle, time.time()))
        state.serve(release, found[1], "", body)  # no sources have that digest, so unpinning solves again
        assert state.release is not None
        state.amended, state.untrusted = True, None
        await self._writer.config_map(body, state.release.text)
        since = "" if release.revision == revision else f", as {release.revision} with today's backends"
        return Reconciled(Reason.PINNED, f"revision {revision} is pinned{since}", {"plan": state.summary})

    async def _amend(self, key: Key, body: Object, state: _State, *, hold: bool = True) -> None:
        """What needs no solver: rolls back broken promises and, with `hold`, withdraws backends."""
        if state.release and (summary := state.summary):
            release = await self._promises.enforced(key, state.release)
            view = self._views.of(key.namespace)
            bundle = held_to(release.bundle, view, time.time()) if hold else release.bundle
            if bundle is not release.bundle:
                release = await asyncio.to_thread(publish, bundle, time.time())
            if release is not state.release:
                # Sources may return to what they were, and what was done for the time between must then go.
                sources = (
                    summary["sourceDigest"]
                    if release.bundle.backends == state.release.bundle.backends
                    else ""
                )
                state.serve(release, summary["generation"], sources, body)
                state.amended = True

    def _gather(self, key: Key) -> Sources:
        return Sources.within(
            self._views.of(key.namespace),
            self._cache.parse(AgentWorkflow, key),
            self._cache.valid(AgentWorkflow, WORKFLOWS, key.namespace),
            time.time(),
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
        state.untrusted, state.amended = None, False
        state.serve(release, body["metadata"]["generation"], digest, body)

    async def _recover_history(self, body: Object) -> History:
        if not (entries := body.get("status", {}).get("history")):
            return History()
        stored = await self._writer.stored_config_map(body, history_name(body["metadata"]["name"]))
        return History.restored(entries, (stored or {}).get("binaryData", {}))

    async def _save_history(self, body: Object, history: History) -> bool:
        """A namespace that has no room for another ConfigMap still gets its plan."""
        name = history_name(body["metadata"]["name"])
        try:
            await self._writer.child(body, name, {"binaryData": dict(history.texts)})
        except (KubeError, SpecError) as error:
            if isinstance(error, KubeError) and error.status != 403:
                raise
            log.warning("cannot keep earlier plans in %s/%s: %s", body["metadata"]["namespace"], name, error)
            return False
        return True

    async def _recover(self, body: Object) -> _State:
        """After a restart, the ConfigMap is the last good plan if it is the one that the status names."""
        state, summary = _State(body["metadata"]["uid"]), body.get("status", {}).get("plan")
        name = config_map_name(body["metadata"]["name"])
        stored = await self._writer.stored_config_map(body, name) if summary else None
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
        own = (to.url for to in bundle.backends.values() if not (to.granted or to.withdrawn))  # see `held_to`
        urls = [*own, *(call.url for _, call in bundle.workflow.calls())]
        return all(self._cache.hosts.allows(url, bundle.namespace) for url in urls)


def _with_shortfalls(outcome: Reconciled, release: Release, body: Object) -> Reconciled:
    """What the served plan cannot do, however it came to be served."""
    bundle = release.bundle
    if bundle.withdrawn:
        reason = Reason.BACKEND_WITHDRAWN if outcome.ready else outcome.reason
        message = f"{outcome.message}; it no longer calls {', '.join(bundle.withdrawn)}"
        outcome = replace(outcome, reason=reason, message=message)
    if doubt := unverified_floor(bundle):
        finding = Finding("FloorUnverified", True, Reason.QUALITY_UNVERIFIED, doubt)
        news = () if condition(body, finding.type) else (finding,)
        outcome = replace(outcome, findings=(finding,), warnings=news)
        if outcome.ready and bundle.workflow.objective.when_unverified == "Refuse":
            return replace(outcome, reason=finding.reason, message=f"runs are refused: {doubt}", warnings=())
    return outcome


def _describe(release: Release, sources: Sources) -> str:
    notes = [f"revision {release.revision} is published"]
    for stale in sources.stale:
        cause = "a model has changed" if stale.reason is Reason.MODEL_CHANGED else "it is too old"
        notes.append(f'Profile "{stale.profile}" is stale, as {cause}')
    notes += priority_notes(release.bundle)
    bundle = release.bundle
    unpromised = bundle.main_plan.steps.keys() - promises_in(bundle).keys()
    menus = (menu for step, menu in bundle.menus_in(None).items() if step in unpromised)
    if any(option.accuracy is None and not option.standby for menu in menus for option in menu):
        notes.append(f"steps with no {'current ' if sources.stale else ''}Profile use their default backend")
    if any(plan.cut_short for plan in release.bundle.plans):
        notes.append("the solver ran out of time, so a plan may not be the best")
    return "; ".join(notes)
