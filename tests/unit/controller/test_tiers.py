from itertools import pairwise

from shunter.controller.cache import Key
from shunter.controller.tiers import INTERVAL_SECONDS, TierBoard
from shunter.spec.formats.plans import Level
from shunter.spec.kinds.registry import WORKFLOWS

KEY = Key(WORKFLOWS, "team", "support")


def writes(levels_at, seconds, written=None):
    """When each tier is published, if routers report the levels of `large` that `levels_at(second)` gives."""
    board, published = TierBoard(), []
    board.published(KEY, written)
    for now in range(seconds):
        for level in levels_at(now):
            board.report(KEY, {"large": level}, now)
        published += [(now, board.published(key, written)) for key in board.review(now)]
    return published


def test_the_most_pressed_router_shows_until_it_falls_silent():
    published = writes(lambda now: [Level.BUSY, Level.SEVERE, Level.NORMAL] if now < 60 else [], 200)
    assert [tier for _, tier in published] == ["large=severe", "normal"]


def test_a_passing_tier_is_never_written():
    assert writes(lambda now: [Level.HEAVY] if now % 20 < 2 else [], 200) == []


def test_a_restless_tier_is_written_at_intervals():
    times = [now for now, _ in writes(lambda now: [Level.SEVERE if now % 12 == 0 else Level.BUSY], 200)]
    assert min(later - earlier for earlier, later in pairwise(times)) >= INTERVAL_SECONDS


def test_a_restart_writes_only_what_routers_no_longer_bear_out():
    assert writes(lambda now: [Level.DOWN] if now > 1 else [], 60, "large=down") == []
    assert [tier for _, tier in writes(lambda now: [], 60, "large=down")] == ["normal"]
