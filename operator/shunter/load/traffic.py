"""All of one router's traffic: a Track for each backend that its workflows may use."""

import random
from collections.abc import Iterable, Mapping

from shunter.load.backend_state import SNAPSHOT_SECONDS, Claim, Lane, Track
from shunter.load.live import Tallies
from shunter.spec.formats.load import LoadSnapshot, Summary, Usage

HOLD_SECONDS = 3.0  # a level lasts for one to one and a half times this after the wait has fallen


class Traffic:
    def __init__(self, rng: random.Random | None = None, hold_seconds: float = HOLD_SECONDS) -> None:
        self.rng = rng or random.Random()
        self.tracks: dict[str, Track] = {}
        self.tallies = Tallies()
        self._hold_seconds = hold_seconds
        self._summaries: tuple[float, Mapping[str, Summary]] = (0.0, {})

    def lane(self, claim: Claim) -> Lane:
        track = self.tracks.get(claim.backend)
        if track is None or track.address != claim.address:
            track = self.tracks[claim.backend] = Track(claim.address, self.rng, self._hold_seconds)
        return track.lane(claim)

    def keep_only(self, claims: Iterable[Claim]) -> None:
        """Forgets idle lanes of workflows that are no longer served, and opens those of new ones."""
        wanted = {self.lane(claim) for claim in claims}
        for name, track in list(self.tracks.items()):
            track.lanes = {k: v for k, v in track.lanes.items() if v in wanted or v.in_flight or v.held}
            if not track.lanes:
                del self.tracks[name]

    def usage(self, now: float) -> dict[str, Usage]:
        return {name: track.usage(now) for name, track in self.tracks.items()}

    def summaries(self, now: float) -> Mapping[str, Summary]:
        at, summaries = self._summaries
        return summaries if now - at <= SNAPSHOT_SECONDS else {}

    def absorb(self, snapshot: LoadSnapshot, now: float) -> None:
        self._summaries = now, snapshot.summaries
        for name, news in snapshot.backends.items():
            if track := self.tracks.get(name):
                track.absorb(news, now)
