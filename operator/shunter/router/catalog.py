"""The workflows that a router serves. A bundle that cannot be used never displaces one that can."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from pathlib import Path

from shunter.engine.loaded import LoadedWorkflow
from shunter.load.backend_state import FlowQueue, FlowSpec
from shunter.load.outcomes import Outcomes
from shunter.load.traffic import Traffic
from shunter.planner.rollback import rolled_back
from shunter.router.promises import PROMISES_FOLDER, Promises
from shunter.router.teams import Teams
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import BundleError, Endpoint, Granted, publish, read_release
from shunter.spec.formats.plans import QUEUEING, Level, Pace
from shunter.spec.formats.status import Notice
from shunter.spec.graph.matching import Matcher
from shunter.spec.kinds.problems import suggestion
from shunter.spec.kinds.workflow import DEFAULT_PRIORITY

PASSING = ""  # in place of a workflow's name, for calls that only pass through
_NO_PACE = Pace(service_seconds=1, first_token_seconds=1, waits=[1e9] * len(QUEUEING))

log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, wanted: Collection[str] | None = None, state: Path | None = None) -> None:
        """`wanted` limits it to those workflows. Its own verdicts on promises are kept under `state`."""
        self.promises = Promises(state and state / PROMISES_FOLDER)
        self.wanted = wanted
        self.outcomes = Outcomes()
        self.traffic = Traffic()
        self.teams = Teams()
        self.workflows: dict[str, LoadedWorkflow] = {}
        self.declared: Mapping[str, Endpoint] = {}  # backends that calls may pass to, in a workflow or not
        self.endpoints: dict[str, Endpoint] = {}  # those, and those of the bundles
        self._passing: dict[str, FlowSpec] = {}
        self._names: dict[str, str] = {}  # the backend that a call's `model` means
        self.matcher = Matcher[tuple[str, str]](())  # gives a workflow and a step
        self.refused: dict[str, str] = {}  # why the latest bundle from each source was not taken
        self.existing: Collection[str] = ()  # by the controller's last word, with a plan or without
        self.notices: list[Notice] = []  # about Profiles, where there is no cluster to hold their status
        self.synced = False  # every source has been tried once

    @property
    def awaited(self) -> list[str]:
        return [name for name in self.wanted or () if name not in self.workflows]

    def tiers(self, now: float) -> dict[str, dict[str, Level]]:
        """The tier that a new run would meet, for each workflow that is under pressure."""
        tiers: dict[str, dict[str, Level]] = {}
        for backend, state in self.traffic.states.items():
            for workflow, flow in state.flows.items():
                if workflow != PASSING and (level := state.pressure(flow, now).level):
                    allotment = self.traffic.allotment(workflow, now)
                    if flow.spec.flexible and allotment and backend in allotment.closed:
                        continue  # it is asleep by design
                    tiers.setdefault(workflow, {})[backend] = level
        return tiers

    def find(self, name: str) -> LoadedWorkflow:
        if loaded := self.workflows.get(name):
            return loaded
        shown = name[:253]
        if name in self.existing or name in self.awaited:
            cause = self.refused.get(name) or f"see: kubectl describe agentworkflow {shown}"
            raise RunError(
                Code.WORKFLOW_NOT_READY, f'workflow "{shown}" has no usable plan yet; {cause}', retry_after=1
            )
        hint = (
            suggestion(shown, self.workflows)
            or f"; it serves {', '.join(sorted(self.workflows)[:20]) or 'none'}"
        )
        raise RunError(Code.WORKFLOW_NOT_FOUND, f'this router has no workflow "{shown}"{hint}')

    async def load(self, source: str, text: str) -> LoadedWorkflow | None:
        """Reads a bundle off the event loop. `source` names it in reports of a refusal."""
        try:
            loaded = await asyncio.to_thread(lambda: LoadedWorkflow(read_release(text)))
        except BundleError as error:
            self.refused[source] = f"its latest bundle was refused: {error}"
            log.error("refused the bundle of %s, and keeping the last good one: %s", source, error)
            return None
        self.refused.pop(source, None)
        return (
            await self.enforced(loaded) if self.wanted is None or loaded.bundle.name in self.wanted else None
        )

    async def enforced(self, loaded: LoadedWorkflow) -> LoadedWorkflow:
        """With each step whose promise this router found broken on its reference. It is no newer for that."""
        if not (steps := self.promises.to_roll_back(loaded)):
            return loaded
        bundle, date = loaded.bundle, loaded.release.published_at
        return await asyncio.to_thread(lambda: LoadedWorkflow(publish(rolled_back(bundle, steps), date)))

    async def keep_promises(self) -> list[str]:
        """Call it every second or so. It gives the workflows in which it has just rolled a step back."""
        self.promises.review(asyncio.get_running_loop().time())
        changed = []
        for name in list(self.promises.statuses):
            loaded = self.workflows.get(name)
            kept = loaded and await self.enforced(loaded)
            if kept and kept is not loaded and self.workflows.get(name) is loaded:  # else an edit came first
                self.put(kept)
                changed.append(name)
        return changed

    def put(self, loaded: LoadedWorkflow) -> None:
        name, revision = loaded.bundle.name, loaded.release.revision
        current = self.workflows.get(name)
        self.workflows[name] = loaded
        self.promises.follow(loaded)
        self._align_traffic()
        if current is None or current.release.revision != revision:
            log.info(
                "serving %s at revision %s", name, revision, extra={"workflow": name, "revision": revision}
            )

    def put_if_newer(self, loaded: LoadedWorkflow) -> None:
        current = self.workflows.get(loaded.bundle.name)
        if current is None or loaded.release.published_at > current.release.published_at:
            if self.traffic.usable is not None:  # this is later news than the controller's last word
                named = {name for name, to in loaded.bundle.backends.items() if not to.withdrawn}
                self.traffic.usable = frozenset({*self.traffic.usable, *named})
            self.put(loaded)

    def keep_only(self, names: Collection[str]) -> None:
        for name in {*self.workflows, *self.refused}.difference(names):
            self.drop(name)

    def drop(self, name: str) -> None:
        self.refused.pop(name, None)
        self.promises.forget(name)
        if self.workflows.pop(name, None):
            self._align_traffic()
            log.info("no longer serving %s", name, extra={"workflow": name})

    def declare(self, backends: Mapping[str, Endpoint]) -> None:
        self.declared = backends
        self._align_traffic()

    def allow_only(self, usable: Collection[str] | None) -> None:
        """Every other backend is withdrawn, from runs under way too."""
        if (allowed := None if usable is None else frozenset(usable)) != self.traffic.usable:
            self.traffic.usable = allowed
            self._align_traffic()

    def serve_teams(self, terms: Mapping[str, Mapping[str, Granted]]) -> None:
        if terms != self.teams.terms:
            self.teams.terms = terms
            self._align_traffic()

    def backend_for(self, model: str) -> str | None:
        """A backend's name, else its model's."""
        return self._names.get(model)

    def way_to(self, backend: str, loaded: LoadedWorkflow | None = None) -> tuple[Endpoint, FlowQueue]:
        """For a call that passes unplanned. A run that outlives its backend has it from `program`."""
        if backend not in self.endpoints and loaded and backend in loaded.bundle.backends:
            endpoint = loaded.bundle.backends[backend]
            return endpoint, self.traffic.flow(_passing_spec(backend, endpoint))
        if backend not in self.endpoints:
            raise self.no_such_model(backend, self.endpoints)
        return self.endpoints[backend], self.traffic.flow(self._passing[backend])

    @staticmethod
    def no_such_model(model: str, known: Collection[str]) -> RunError:
        hint = suggestion(model[:300], known) or "; GET /v1/models lists those that there are"
        return RunError(Code.MODEL_NOT_FOUND, f'there is no model "{model[:300]}"{hint}')

    def _align_traffic(self) -> None:
        # A bundle comes first, so that a backend has one address while an edit is on its way.
        listed: dict[str, Endpoint] = {}
        for loaded in sorted(self.workflows.values(), key=lambda loaded: loaded.release.published_at):
            listed |= loaded.bundle.backends
        self.traffic.withdrawn = {n for n, to in listed.items() if to.withdrawn and not self._is_back(n)}
        known = {**self.declared, **{name: to for name, to in listed.items() if not to.withdrawn}}
        self.endpoints = {name: to for name, to in known.items() if not self.traffic.is_withdrawn(name)}
        self.matcher = Matcher(pair for loaded in self.workflows.values() for pair in loaded.patterns)
        # Anyone may offer a grant, so a backend that no workflow names must not capture calls by model.
        chosen = {name: to for name, to in self.endpoints.items() if name in listed or not to.granted}
        by_model = {to.model: name for name, to in sorted(chosen.items(), reverse=True)}
        self._names = {name: name for name in self.endpoints} | by_model | {name: name for name in chosen}
        self._passing = {name: _passing_spec(name, endpoint) for name, endpoint in self.endpoints.items()}
        planned = (spec for loaded in self.workflows.values() for spec in loaded.flow_specs.values())
        self.teams.align(
            {n: (self.endpoints[n], spec) for n, spec in self._passing.items()}, self.traffic.usable or ()
        )
        self.traffic.keep_only([*self._passing.values(), *planned, *self.teams.flow_specs()])
        quotas = (to.granted.quota() for to in self.endpoints.values() if to.granted)
        self.traffic.leases.keep(filter(None, (*quotas, *self.teams.quotas())))

    def _is_back(self, backend: str) -> bool:
        """While a bundle says otherwise, a backend that exists is still there for calls that pass."""
        return backend in self.declared and backend in (self.traffic.usable or ())


def _passing_spec(backend: str, endpoint: Endpoint) -> FlowSpec:
    priority = endpoint.priority_for(DEFAULT_PRIORITY)
    return FlowSpec(PASSING, backend, endpoint.address, priority, endpoint.concurrency_per_replica, _NO_PACE)
