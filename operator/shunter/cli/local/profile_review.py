"""For `shunter serve`: what the controller would put in Profiles' conditions, as notices."""

from collections.abc import Iterable, Iterator, Mapping

from shunter.load.live import Recent
from shunter.planner.drift import describe, drifts
from shunter.planner.staleness import current, staleness
from shunter.spec.formats.live import Tally
from shunter.spec.formats.status import Notice
from shunter.spec.kinds.profile import Drift, Profile
from shunter.spec.kinds.status import Reason


class ProfileReview:
    def __init__(self) -> None:
        self._recent = Recent()
        self._drifts: dict[str, list[Drift]] = {}

    def notices(
        self, profiles: Iterable[Profile], models: Mapping[str, str], tallies: Iterable[Tally], now: float
    ) -> list[Notice]:
        self._recent.absorb(tallies, models, now)
        return [
            Notice(kind=Profile.kind, name=profile.name, reason=reason, message=message)
            for profile in profiles
            if profile.spec.backend in models
            for reason, message in self._troubles(profile, models, now)
        ]

    def _troubles(self, profile: Profile, models: Mapping[str, str], now: float) -> Iterator[tuple[str, str]]:
        if stale := staleness(profile, models):
            yield Reason.MODEL_CHANGED, stale.message
        live = self._recent.of(profile.spec.backend, models[profile.spec.backend], now)
        found = drifts(current(profile, models), live, self._drifts.get(profile.name, ()))
        self._drifts[profile.name] = found
        if found:
            yield Reason.LIVE_FIGURES_DIFFER, describe(found)
