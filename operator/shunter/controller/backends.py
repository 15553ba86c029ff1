"""Joins ModelBackends to their fleets: follows edits, runs the scaling rounds, and reports their state."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from shunter.controller.autoscaler import Autoscaler, Target, limitation, standing
from shunter.controller.availability import availability
from shunter.controller.cache import Cache, Key
from shunter.controller.digest import Digest, Report, report_in
from shunter.controller.monitoring.monitor import Fleet, Monitor
from shunter.controller.monitoring.readers import Readers
from shunter.controller.planning import Planning, Solve, name_of
from shunter.controller.status import Finding, Reconciled
from shunter.controller.survey import Survey, Surveyor
from shunter.controller.views import Views
from shunter.controller.writer import Writer
from shunter.load.fleets import Place
from shunter.load.ownership import RESERVED, may_reserve
from shunter.load.scaling import Policy
from shunter.planner.fleet import control
from shunter.planner.fleet.problem import Limits
from shunter.runtime.kube.client import Kube, Object
from shunter.spec.formats.bundle import Release
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.registry import BACKENDS, WORKFLOWS
from shunter.spec.kinds.status import Reason

ROUND_SECONDS = 1.0
FIRST_REPORT_SECONDS = 6.0  # how long a new backend's Ready may wait, so as to share a write with its load
GLANCE_SECONDS = 0.05


@dataclass
class Site:
    """The controller's side of one fleet."""

    survey: Survey
    target: Target | None
    surveyed: asyncio.Event = field(default_factory=asyncio.Event)


class Backends:
    def __init__(
        self,
        kube: Kube,
        cache: Cache,
        views: Views,
        writer: Writer,
        readers: Readers,
        limits: Limits,
        solve: Solve,
        served: Callable[[], Iterable[Release]],
        on_news: Callable[[Key], None],
    ) -> None:
        """`on_news` is told of each backend whose status should be written again."""
        self.monitor = Monitor(readers, self._locate)
        self.sites: dict[Fleet, Site] = {}
        self._surveyor = Surveyor(kube)
        self.autoscaler = Autoscaler(self._surveyor, cache, writer, limits.gpus, views.gpu_limit)
        self.planning = Planning(self.monitor, solve)
        self._limits = limits
        self._served = served
        self._fleets: dict[str, control.Fleet] = {}
        self._cache = cache
        self._views = views
        self._on_news = on_news
        self._digests: dict[Key, tuple[ModelBackend, Digest]] = {}
        self._edited = asyncio.Event()

    def edited(self) -> None:
        self._edited.set()

    async def converge(self, key: Key, body: Object) -> Reconciled:
        backend = self._cache.parse(ModelBackend, key)
        if self._is_copy(backend):
            self.forget(key)
            return Reconciled(Reason.URL_RESERVED, RESERVED)
        if key not in self._digests or self._digests[key][0] is not backend:
            self._digests[key] = backend, Digest(report_in(body))
        digest, clock = self._digests[key][1], asyncio.get_running_loop().time
        deadline = clock() + FIRST_REPORT_SECONDS
        while digest.published is None and clock() < deadline and self._cache.get(key) is body:
            if report := self._report(backend, clock()):
                digest.offer(report, clock())
            else:
                await asyncio.sleep(GLANCE_SECONDS)
        report, message = digest.published, "workflows in this namespace may use it"
        fields, findings = (report.fields, report.findings) if report else ({}, ())
        if backend.spec.exclusive and not may_reserve(backend, self._views.fleet_owners):
            why = "copies are not refused, since its URL is not this namespace's to reserve; see fleetOwners"
            findings = (*findings, Finding("Exclusive", False, Reason.NOT_FLEET_OWNER, why))
        return Reconciled(Reason.ACCEPTED, message, fields, findings)

    def _is_copy(self, backend: ModelBackend) -> bool:
        return self._views.reservations.refuse(backend.spec.url, backend.namespace)

    def available(self, fleet: Fleet, backend: ModelBackend, now: float) -> Finding | None:
        refusals = self.monitor.refusals[backend.namespace, backend.name]
        return availability(self.sites[fleet].survey, fleet.reading, refusals, now)

    def forget(self, key: Key) -> None:
        self._digests.pop(key, None)

    async def run_forever(self) -> None:
        """Start it once the cluster has been listed, or the budget would miss some fleets."""
        clock = asyncio.get_running_loop().time
        try:
            while True:
                if self._edited.is_set():
                    self._edited.clear()
                    self._regroup()
                await asyncio.gather(*(self._survey(*pair, clock()) for pair in self.sites.items()))
                self._plan(clock())
                await self.autoscaler.scale([s.target for s in self.sites.values() if s.target], clock())
                for site in self.sites.values():
                    site.surveyed.set()
                for key, (backend, digest) in self._digests.items():
                    if (report := self._report(backend, clock())) and digest.offer(report, clock()):
                        self._on_news(key)
                await asyncio.sleep(GLANCE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._edited.wait(), ROUND_SECONDS - GLANCE_SECONDS)
        finally:
            await self.planning.close()
            await self.monitor.close()

    def loss_verdicts(self, now: float) -> Iterator[tuple[Key, Reason | None]]:
        """For each workflow that can be judged, what keeps its `maxQualityLoss` from holding or saving."""
        sizing = self.planning.planner.sizing
        short = set(sizing.short if sizing else ())
        for name, workflow in self.planning.workflows.items():
            key = Key(WORKFLOWS, *name.split("/"))
            fleets = [self._fleets[fleet] for fleet in workflow.fleets.values()]
            if not workflow.is_flexible:
                yield key, None
            elif not any(fleet.policy for fleet in fleets):
                hosted = any(fleet.replicas is None and fleet.load.slots(now) is None for fleet in fleets)
                yield key, None if hosted else Reason.QUALITY_LOSS_UNUSED
            elif sizing:
                yield key, Reason.QUALITY_LOSS_EXCEEDED if name in short else None

    def _plan(self, now: float) -> None:
        planner = self.planning.planner
        if planner.is_due(now):
            self._fleets = {
                name_of(one): self._as_planned(one, site, now) for one, site in self.sites.items()
            }
            spaces = {fleet.namespace for fleet in self._fleets.values()}
            shares = {one: most for one in spaces if (most := self._views.gpu_limit(one)) is not None}
            served = ((release, self._views.of(release.bundle.namespace)) for release in self._served())
            self.planning.observe(served, self._fleets, replace(self._limits, gpus_by_namespace=shares), now)
        for fleet, site in self.sites.items():
            if site.target:
                site.target.planned = planner.planned(name_of(fleet), now)

    def _as_planned(self, fleet: Fleet, site: Site, now: float) -> control.Fleet:
        target, namespace = site.target, fleet.owner.namespace
        if target is None or (replicas := target.replicas) is None:
            return control.Fleet(fleet.fleet_load, namespace=namespace)
        policy = Policy.of(target.scaling) if standing(target, now).holds else None
        gpus = target.gpus(self._views.gpu_limit)
        if policy and gpus is None and self._limits.gpus is not None:  # the budget will not let it grow
            policy = replace(policy, max_replicas=min(policy.max_replicas, replicas.desired))
        gpus = 1 if gpus is None else gpus
        return control.Fleet(fleet.fleet_load, replicas, policy, gpus, namespace, target.wanted)

    def _regroup(self) -> None:
        found = []
        for key in self._cache.keys_of(BACKENDS):
            metadata = (self._cache.get(key) or {})["metadata"]
            with suppress(SpecError):  # its status says why
                if not metadata.get("deletionTimestamp"):
                    age = metadata["creationTimestamp"], key.namespace, key.name
                    found.append((age, self._cache.parse(ModelBackend, key)))
        # A fleet's owner comes before whoever was first to name its URL.
        found.sort(key=lambda pair: (pair[1].namespace not in self._views.fleet_owners, pair[0]))
        self.monitor.follow(backend for _, backend in found if not self._is_copy(backend))
        old, self.sites = self.sites, {}
        for _, fleet in sorted(self.monitor.fleets.items()):
            self.sites[fleet] = _site_for(fleet, old.get(fleet))

    async def _survey(self, fleet: Fleet, site: Site, now: float) -> None:
        survey = site.survey
        await self._surveyor.update(survey, now)
        known = survey.workload if survey.error is None else None
        fleet.fleet_load.ready_replicas = known.replicas.ready if known else None

    async def _locate(self, fleet: Fleet) -> Place:
        site = self.sites[fleet]
        await site.surveyed.wait()
        return site.survey.locate()

    def _report(self, backend: ModelBackend, now: float) -> Report | None:
        """None until this generation has been surveyed and read."""
        fleet = self.monitor.fleet_of(backend.namespace, backend.name)
        if (
            fleet is None
            or fleet.read_for is not fleet.owner
            or all(b is not backend for b in fleet.backends)
        ):
            return None
        site, sample = self.sites[fleet], fleet.fleet_load.sample
        figures = {"demand": math.ceil(fleet.fleet_load.demand(now) - 0.05)}
        if sample:
            figures |= {"running": round(sample.running), "waiting": round(sample.waiting)}
        findings, counts = [load_known(fleet, site, backend)], {}
        if site.target and backend is fleet.owner:
            findings += filter(None, (standing(site.target, now), limitation(site.target)))
            if site.target.claim and site.target.grant:
                counts = {
                    "replicas": site.target.claim.replicas.desired,
                    "readyReplicas": site.target.claim.replicas.ready,
                    "recommendedReplicas": site.target.grant.replicas,
                }
        elif backend.spec.scaling:
            message = f"{_named(fleet.owner, backend)} has the same URL or workload, and decides its scaling"
            findings.append(Finding("ScalingActive", False, Reason.SCALING_CONFLICT, message))
        if refusal := self.monitor.refusals[backend.namespace, backend.name].message(now):
            findings.append(Finding("Refusing", True, Reason.CALLS_REFUSED, refusal))
        findings += filter(None, [self.available(fleet, backend, now)])
        return Report(tuple(findings), self.monitor.readers.source_of(fleet.owner.spec), figures, counts)


def load_known(fleet: Fleet, site: Site, backend: ModelBackend) -> Finding:
    problem, workload = fleet.reading.problem if fleet.reading else None, site.survey.workload
    if problem is None:
        return Finding("LoadKnown", True, Reason.MEASURED, "its metrics are being read")
    reason, message = problem.reason, str(problem)
    if reason is Reason.METRICS_UNAVAILABLE and workload and not workload.replicas.ready:
        reason = Reason.NO_READY_REPLICA
    if fleet.owner.namespace != backend.namespace:  # its queries and pods are not this tenant's to see
        message = f"{_named(fleet.owner, backend)} reads this fleet, and its status says more"
    return Finding("LoadKnown", reason is Reason.SCALED_TO_ZERO, reason, message)


def _named(owner: ModelBackend, reader: ModelBackend) -> str:
    if owner.namespace == reader.namespace:
        return f"ModelBackend {owner.name}"
    return f"a ModelBackend in namespace {owner.namespace}"


def _site_for(fleet: Fleet, old: Site | None) -> Site:
    """An edit keeps the windows of demand, and ends any pause."""
    owner = fleet.owner
    if old and old.survey.owner is owner:
        return old
    survey = Survey(owner)
    target = Target(survey, fleet.fleet_load) if owner.spec.scaling else None
    if old:
        old.surveyed.set()  # a poll may be waiting on it
        if target and old.target and old.target.scaling.target_ref == target.scaling.target_ref:
            target.scaler, target.starts = old.target.scaler, old.target.starts
    return Site(survey, target)
