"""A Profile's status: whether its models are still served, and whether live answers bear it out."""

import time
from collections.abc import Iterable

from shunter.controller.cache import Cache, Key
from shunter.controller.status import Finding, Reconciled, condition
from shunter.controller.views import Views
from shunter.load.live import Live, Recent
from shunter.planner.drift import describe, drifts
from shunter.planner.staleness import Served, current, staleness
from shunter.planner.view import not_found
from shunter.runtime.kube.client import Object
from shunter.spec.formats.live import Tally
from shunter.spec.kinds.profile import Drift, Profile
from shunter.spec.kinds.registry import BACKENDS, PROFILES
from shunter.spec.kinds.status import Reason


def decide(profile: Profile, body: Object, served: Served, live: Live) -> Reconciled:
    """Pure. `Stale` and `Drifted` are present only while true, and neither stops a Profile being Ready."""
    findings, news = [], []
    if stale := staleness(profile, served):
        findings.append(Finding("Stale", True, stale.reason, stale.message))
        if not stale.message.startswith(condition(body, "Stale").get("message") or "\0"):  # it may be cut
            news.append(findings[-1])
    before = [Drift.model_validate(entry) for entry in body.get("status", {}).get("drift", ())]
    if found := drifts(current(profile, served), live, before):
        findings.append(Finding("Drifted", True, Reason.LIVE_FIGURES_DIFFER, describe(found)))
        if _subjects(found) - _subjects(before):
            news.append(findings[-1])
    fields = {"drift": [drift.to_json() for drift in found]} if found else {}
    message = f"plans that may use {profile.spec.backend} draw on it"
    return Reconciled(Reason.ACCEPTED, message, fields, tuple(findings), tuple(news))


def _subjects(found: Iterable[Drift]) -> set[object]:
    return {(drift.figure, drift.skill, drift.language) for drift in found}


class Profiles:
    """Routers' reports only add to totals. Profiles are looked at again when `review` says so."""

    def __init__(self, cache: Cache, views: Views) -> None:
        self._cache, self._views = cache, views
        self._recent: dict[str, Recent] = {}  # by namespace
        self._news: set[tuple[str, str]] = set()  # namespace and backend

    def report(self, namespace: str, tallies: Iterable[Tally], now: float) -> None:
        recent = self._recent.get(namespace, Recent())
        for backend in recent.absorb(tallies, self._views.of(namespace).served(None).models, now):
            self._recent[namespace] = recent
            self._news.add((namespace, backend))

    def review(self) -> list[Key]:
        """The Profiles of backends that have answered since the last call."""
        news, self._news = self._news, set()
        return [
            Key.of(PROFILES, body)
            for namespace in {namespace for namespace, _ in news}
            for body in self._cache.bodies(PROFILES, namespace)
            if (namespace, body["spec"]["backend"]) in news
        ]

    def forget(self, key: Key) -> None:
        if key.kind == BACKENDS and (recent := self._recent.get(key.namespace)):
            recent.forget(key.name)
            if not recent:
                del self._recent[key.namespace]

    def converge(self, key: Key, body: Object, now: float) -> Reconciled:
        profile, view = self._cache.parse(Profile, key), self._views.of(key.namespace)
        backend, served = profile.spec.backend, view.served(time.time())
        if not (view.may_use(backend) or view.canonical(backend) in view.refusals):
            return Reconciled(Reason.BACKEND_NOT_FOUND, not_found(backend, key.namespace))
        live = self._recent.get(key.namespace, Recent()).of(backend, served.models.get(backend, ""), now)
        return decide(profile, body, served, live)
