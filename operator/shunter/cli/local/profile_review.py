"""For `shunter serve`: what the controller would put in Profiles' conditions, as notices."""

from collections.abc import Iterable, Iterator

from shunter.load.live import Recent
from shunter.planner.drift import describe, drifts
from shunter.planner.staleness import Served, current, staleness
from shunter.spec.formats.live import Tally
from shunter.spec.formats.status import Notice
from shunter.spec.kinds.profile import Drift, Profile
from shunter.spec.kinds.status import Reason


class ProfileReview:
    def __init__(self) -> None:
        self._recent = Recent()
        self._drifts: dict[str, list[Drift]] = {}

    def notices(
        self, profiles: Iterable[Profile], served: Served, tallies: Iterable[Tally], now: float
    ) -> list[Notice]:
        self._recent.absorb(tallies, served.models, now)
        return [
            Notice(kind=Profile.kind, name=profile.name, reason=reason, message=message)
            for profile in profiles
            if profile.spec.backend in served.models
            for reason, message in self._troubles(profile, served, now)
        ]

    def _troubles(self, profile: Profile, served: Served, now: float) -> Iterator[tuple[str, str]]:
        if stale := staleness(profile, served):
            yield stale.reason, stale.message
        live = self._recent.of(profile.spec.backend, served.models[profile.spec.backend], now)
        found = drifts(current(profile, served), live, self._drifts.get(profile.name, ()))
        self._drifts[profile.name] = found
        if found:
            yield Reason.LIVE_FIGURES_DIFFER, describe(found)
