"""The test behind a live audit: it seldom raises a false alarm, and soon raises a true one."""

import math
import random
from dataclasses import replace
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.load.sequential import SequentialTest
from tests.support.properties import seeded

batches = st.integers(0, 40).flatmap(lambda size: st.tuples(st.just(size), st.integers(0, size // 4)))


def samples_until_rejected(test, rate, rng, most, batch=1):
    for done in range(batch, most + 1, batch):
        if test.add(batch, sum(rng.random() < rate for _ in range(batch))):
            return done
    return math.inf


@seeded()
@given(st.floats(0.001, 1), st.floats(0, 1), st.lists(batches, max_size=5), st.integers(1, 12))
def test_within_the_limit_no_batch_is_expected_to_add_evidence(limit, share, history, size):
    """This, exactly computed, is what bounds false alarms over any length of time."""
    test, rate, expected = SequentialTest(limit, 0.9999), limit * share, 0
    for batch in history:
        test.add(*batch)
    for hits in range(size + 1):
        (after := replace(test)).add(size, hits)
        expected += math.comb(size, hits) * rate**hits * (1 - rate) ** (size - hits) * after.evidence
    assert expected <= test.evidence * (1 + 1e-9)


@pytest.mark.parametrize(("limit", "batch"), [(0.05, 1), (0.05, 25), (0.3, 5)])
def test_at_the_limit_false_alarms_are_as_rare_as_promised_though_it_is_read_after_every_batch(limit, batch):
    rng = random.Random(1)
    ends = [samples_until_rejected(SequentialTest(limit, 0.8), limit, rng, 400, batch) for _ in range(200)]
    assert sum(map(math.isfinite, ends)) <= 0.2 * len(ends)


@pytest.mark.parametrize(("good", "within"), [(0, 100), (1000, 250), (1_000_000, 450)])
def test_a_rise_of_ten_points_is_noticed_after_any_good_history(good, within):
    rng, ends = random.Random(2), []
    for _ in range(40):
        test = SequentialTest(0.05, 0.95)
        test.add(good, good // 25)
        test.add(1, 0)
        ends.append(samples_until_rejected(test, 0.14, rng, 2000))
    assert median(ends) <= within
    assert max(ends) <= 2000


def test_a_rejection_is_final():
    test = SequentialTest(0.05, 0.95)
    assert test.add(10**9, 10**9)
    assert test.add(10**9, 0)


def test_a_limit_of_one_is_never_rejected():
    assert not SequentialTest(1, 0.6).add(10**6, 10**6)


def test_more_hits_than_samples_are_refused():
    with pytest.raises(ValueError, match="3 hits among 2"):
        SequentialTest(0.05, 0.95).add(2, 3)
