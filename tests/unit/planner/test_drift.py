"""From routers' tallies to a verdict on a Profile, with no clock and no cluster."""

import random

import pytest

from shunter.load.live import HALF_LIFE_SECONDS, Recent, Tallies
from shunter.planner.drift import describe, drifts
from shunter.spec.formats.live import MAX_TALLIES
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from tests.support.factories import a_profile, a_row


class Watch:
    """A Profile of 900 tokens in, 100 out and 100 a second, judged after every answer."""

    def __init__(self, *rows):
        self.profile = parse_resource(Profile, a_profile("large", *(rows or [a_row("write", 0.9)])))
        self.recent, self.found, self.writes, self.now = Recent(), [], 0, 0.0

    def answer(self, times, *, read=900, written=100, speed=100, work=("write", None), model="large"):
        for _ in range(times):
            tallies, tokens = Tallies(), written() if callable(written) else written
            tallies.note("large", model, work, read, tokens, (tokens - 1) / speed)
            self.recent.absorb(tallies.collect(), {"large": "large"}, self.now)
            found = drifts(self.profile, self.recent.of("large", "large", self.now), self.found)
            self.found, self.writes = found, self.writes + (found != self.found)
        return {drift.figure: drift.live for drift in self.found}


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        ({}, {}),
        ({"read": 1300, "written": 70, "speed": 70}, {}),
        ({"read": 2000}, {"inputTokens": 2000}),
        ({"written": 40}, {"outputTokens": 40}),
        ({"speed": 60}, {"tokensPerSecond": 60}),
        ({"speed": 160}, {"tokensPerSecond": 160}),
        ({"written": 5, "speed": 9000}, {"outputTokens": 5}),
        ({"written": 400, "model": "replaced"}, {}),
        ({"written": 400, "work": ("classify", None)}, {}),
        ({"read": 0, "written": 400}, {}),
    ],
)
def test_thirty_answers_beyond_the_tolerance_are_drift(live, expected):
    watch = Watch()
    assert watch.answer(29, **live) == {}
    assert watch.answer(1, **live) == expected


def test_the_message_has_both_figures():
    watch = Watch(a_row("write", 0.9, language="ja"))
    watch.answer(30, read=2500, work=("write", "ja"))
    assert "inputTokens for write in ja is 2,500 live and 900 in the Profile" in describe(watch.found)


def test_a_few_tokens_and_one_outlier_are_not_drift():
    assert Watch(a_row("write", 0.9, outputTokens=1)).answer(100, written=3) == {}
    watch = Watch()
    watch.answer(29)
    watch.answer(1, written=30_000, speed=0.5)
    watch.answer(100)
    assert watch.writes == 0


def test_each_language_is_held_to_its_own_row_or_to_none():
    watch = Watch(a_row("write", 0.9), a_row("write", 0.8, language="ja", outputTokens=400))
    watch.answer(40, written=400, work=("write", "ja"))
    watch.answer(40, written=400, work=("write", "ko"))
    assert watch.answer(40) == {}
    watch.answer(200, written=100, work=("write", "ja-jp"))
    assert [(drift.language, drift.profiled) for drift in watch.found] == [("ja", 400)]


@pytest.mark.parametrize(("mean", "most_writes"), [(100, 0), (155, 1), (400, 2)])
def test_steady_noisy_traffic_does_not_flap(mean, most_writes):
    watch, rng = Watch(), random.Random(0)
    watch.answer(3000, written=lambda: 1 + round(rng.expovariate(1 / mean)))
    assert watch.writes <= most_writes


def test_a_drift_ends_only_well_within_the_tolerance():
    watch = Watch()
    watch.answer(500, written=170)
    assert watch.answer(2000, written=140) == {"outputTokens": 170}
    assert watch.answer(1000, written=110) == {}


def test_the_reported_figure_follows_a_large_move_in_few_writes():
    watch = Watch()
    watch.answer(30, written=200)
    assert 800 <= watch.answer(2000, written=1000)["outputTokens"] <= 1000
    assert watch.writes <= 9


def test_a_restart_keeps_each_verdict_until_that_figure_has_evidence():
    watch = Watch(a_row("write", 0.9), a_row("classify", 0.9))
    watch.answer(30, written=400)
    watch.recent = Recent()
    watch.answer(100, work=("classify", None))
    assert (watch.answer(29), watch.writes) == ({"outputTokens": 400}, 1)
    assert watch.answer(1) == {}


def test_editing_the_figure_ends_its_drift_at_once():
    watch = Watch()
    watch.answer(30, written=400)
    watch.recent, watch.profile = Recent(), Watch(a_row("write", 0.9, outputTokens=390)).profile
    assert watch.answer(1) == {}


def test_old_answers_are_forgotten():
    watch = Watch()
    watch.answer(500)
    watch.now += 10 * HALF_LIFE_SECONDS
    assert watch.answer(30, written=200).keys() == {"outputTokens"}


def test_totals_are_bounded_and_given_once():
    tallies = Tallies()
    for n in range(MAX_TALLIES + 5):
        tallies.note("large", "large", (f"skill{n}", None), 10, 10, None)
    assert (len(tallies.collect()), tallies.collect()) == (MAX_TALLIES, [])
