import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.engine.record import Spending
from shunter.quality.optimizing.bounds import samples_needed, upper_bound
from shunter.quality.optimizing.losses import Losses
from shunter.quality.optimizing.promising import split, verdict
from shunter.quality.optimizing.reach import is_hosted
from shunter.quality.optimizing.studying import hull_of
from shunter.quality.optimizing.trials import Result, Trial
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.profile import Arm
from shunter.spec.kinds.step import Promise
from tests.support.properties import seeded
from tests.support.teams import a_grant, owners, view_of

PRICES = {"large": 10.0, "medium": 4.0, "small": 1.0}
PROMISE = Promise(reference="large")


def a_trial(run, differing=(), right=None):
    """`right` lists the backends that a label shows to be right."""
    results = {
        name: Result(
            name,
            name in differing,
            name in differing,
            {name: Spending(1, 1, 1, price)},
            name,
            None if right is None else name in right,
        )
        for name, price in PRICES.items()
    }
    return Trial(
        str(run), "", results, {name: [1.0, 0, 0, 0] for name in PRICES}, {name: set() for name in PRICES}
    )


def cheapest(rates, count, seed):
    """The true rate of disagreement, and the arms, of the last option that passes."""
    rng = random.Random(seed)
    trials = [
        a_trial(f"{seed}-{at}", [n for n, rate in rates.items() if rng.random() < rate])
        for at in range(count)
    ]
    choosing, testing = split(trials, PROMISE)
    hull = hull_of(choosing, PROMISE, [Arm(backend=name) for name in rates], Losses(), cascading=False)
    arms = verdict("step", hull, testing, PROMISE).passed[-1].arms
    return sum(arm.share * rates.get(arm.backend, 0) for arm in arms), arms


def test_five_percent_at_ninety_five_needs_fifty_nine_samples():
    assert samples_needed(0, 0.05, 0.95) == 59
    assert upper_bound(0, 59, 0.95) <= 0.05 < upper_bound(0, 58, 0.95)


def test_no_number_of_samples_shows_a_rate_that_is_over_the_limit():
    assert samples_needed(0.06, 0.05, 0.95) is None


@seeded(40)
@given(st.integers(1, 60), st.floats(0, 1), st.floats(0.5, 0.999))
def test_the_bound_is_the_rate_at_which_so_few_are_just_plausible(samples, share, confidence):
    differing = min(int(share * samples), samples - 1)
    rate = upper_bound(differing, samples, confidence)
    chance = sum(math.comb(samples, k) * rate**k * (1 - rate) ** (samples - k) for k in range(differing + 1))
    assert chance == pytest.approx(1 - confidence, abs=1e-4)


@pytest.mark.parametrize("rates", [{"medium": 0.055, "small": 0.07}, {"medium": 0.02, "small": 0.2}])
def test_the_promise_is_seldom_broken_even_where_the_truth_is_near_the_limit(rates):
    assert sum(cheapest(rates, 150, seed)[0] > 0.05 for seed in range(100)) <= 5


def test_a_backend_that_always_agrees_takes_every_call():
    assert cheapest({"medium": 0, "small": 0}, 69, 0)[1] == [Arm(backend="small")]


def test_a_backend_that_mostly_differs_takes_no_share_at_all():
    assert cheapest({"small": 0.9}, 300, 0)[1] == [Arm(backend="large")]


@seeded(30)
@given(st.integers(69, 900))
def test_no_sample_both_chooses_and_tests(count):
    choosing, testing = split(range(count), PROMISE)
    assert [*choosing, *testing] == list(range(count))
    assert len(testing) >= 59


@pytest.mark.parametrize(("reference_wins", "loss"), [(40, 1.0), (20, 0.0), (30, 0.5)])
def test_a_disagreement_costs_the_gap_in_accuracy_over_the_rate(reference_wins, loss):
    trials = [a_trial(at, ["small"], ["large"] if at < reference_wins else ["small"]) for at in range(40)]
    losses = Losses.measured(trials, "large")
    assert losses.of(trials[0], trials[0].results["small"]) == pytest.approx(loss, abs=0.05)


@pytest.mark.parametrize(
    ("url", "hosted"),
    [
        ("http://vllm:8000/v1", False),
        ("https://vllm.models.svc.cluster.local/v1", False),
        ("http://10.0.0.7/v1", False),
        ("http://[::1]:8000/v1", False),
        ("https://api.example.com/v1", True),
        ("http://vllm.models/v1", True),
    ],
)
def test_a_backend_is_hosted_unless_its_address_cannot_be_outside(url, hosted):
    assert is_hosted(ModelBackendSpec(url=url, model="m")) is hosted


def test_a_gateway_does_not_make_a_hosted_backend_look_like_the_clusters_own():
    grant = a_grant(gateway={"url": "http://shunter-gateway.models.svc/v1"})
    view = view_of(*owners(grant, small="https://api.example.com/v1"))
    assert is_hosted(view.backends["models/small"].spec)
