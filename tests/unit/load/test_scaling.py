"""The scaling policy and the GPU budget, in virtual time."""

import random
from dataclasses import dataclass, field

import pytest

from shunter.load.budget import GpuRequest, Limit, share
from shunter.load.fleet_load import FleetLoad
from shunter.load.sample import Sample
from shunter.load.scaling import Policy, Replicas, Scaler, StartTimes
from shunter.spec.formats.load import Usage

WINDOW = 60


@dataclass
class Fleet:
    """A replica takes 10 slots at the target. `busy` is what its metrics say, or None if they are missing."""

    desired: int = 1
    busy: float | None = 0
    diverted: float = 0
    least: int = 1
    most: int = 10
    gpus: int | None = 1
    room: int = 1000  # replicas that the cluster can place
    managed: bool = True
    loading: list = field(default_factory=list)  # when each will be ready
    leaving: list = field(default_factory=list)  # when each will be gone

    def __post_init__(self):
        self.scaler, self.fleet_load = Scaler(), FleetLoad(20)
        self.counts = [self.desired]

    def claim(self, now):
        self.loading = [at for at in self.loading if at > now]
        self.leaving = [at for at in self.leaving if at > now]
        placed = min(self.desired, self.room)
        ready = max(0, min(placed, self.desired - len(self.loading)))
        self.fleet_load.sample = Sample(now, self.busy, 0) if ready and self.busy is not None else None
        self.fleet_load.report("router", "default", Usage(diverted=self.diverted), now)
        replicas = Replicas(self.desired, ready, self.desired - placed, len(self.leaving))
        policy = Policy(self.most, self.least, 0.5, 10, WINDOW)
        wanted = self.scaler.recommend(policy, self.fleet_load, replicas, now)
        return GpuRequest(wanted, replicas, self.least, self.gpus, self.managed)

    def obey(self, grant, now):
        self.grant = grant
        if self.managed and grant.replicas != self.desired:
            self.loading += [now + 30] * (grant.replicas - self.desired)
            self.leaving += [now + 20] * (min(self.desired, self.room) - grant.replicas)
            self.desired = grant.replicas
            self.counts.append(self.desired)

    @property
    def held(self):
        return (self.desired + len(self.leaving)) * (self.gpus or 0)


class Cluster:
    def __init__(self, *fleets, budget=None):
        self.fleets, self.budget, self.now, self.most_held = fleets, budget, 0, 0

    def run(self, seconds):
        for _ in range(seconds):
            self.now += 1
            grants = share(self.budget, [fleet.claim(self.now) for fleet in self.fleets])
            for fleet, grant in zip(self.fleets, grants, strict=True):
                fleet.obey(grant, self.now)
            self.most_held = max(self.most_held, sum(fleet.held for fleet in self.fleets))
        return [fleet.desired for fleet in self.fleets]


def test_demand_is_served_plus_diverted_and_loading_replicas_are_not_asked_for_twice():
    fleet = Fleet(busy=15, diverted=20)
    Cluster(fleet).run(200)
    assert fleet.counts == [1, 2, 3, 4]
    assert fleet.grant.reason == "demand is 35.0 slots, and a replica takes 10 at 50% of 20"


def test_a_spike_is_averaged_over_the_scale_up_window():
    cluster = Cluster(fleet := Fleet())
    cluster.run(20)
    fleet.busy = 90
    assert cluster.run(1) == [1]
    assert cluster.run(9) == [9]


def test_a_burst_just_after_the_controller_starts_does_not_count_in_full():
    cluster = Cluster(fleet := Fleet(busy=90))
    assert cluster.run(2) == [2]
    fleet.busy = 0
    assert cluster.run(20)[0] < 5


def test_a_new_controller_wakes_a_fleet_at_once():
    assert Cluster(Fleet(desired=0, least=0, diverted=50)).run(1) == [1]


def test_start_times_are_the_median_of_first_readiness_and_outlast_their_pods():
    starts = StartTimes()
    for seen in ({"a": 40, "b": 50, "c": 400}, {"c": 400}, {"a": 900, "b": 900}, {}):
        starts.note(seen)
    assert starts.seconds == 50


def test_demand_that_hovers_around_a_boundary_does_not_flap():
    cluster = Cluster(fleet := Fleet(desired=3))
    for busy in [29, 32] * 5:
        fleet.busy = busy
        cluster.run(2 * WINDOW)
    assert fleet.counts == [3]


def test_a_fleet_shrinks_only_to_the_peak_of_the_window():
    cluster = Cluster(fleet := Fleet(desired=8, busy=30))
    cluster.run(30)
    fleet.busy = 0
    assert cluster.run(35) == [3]
    assert cluster.run(WINDOW) == [1]


def test_after_a_restart_an_idle_model_shrinks_and_not_before_the_window():
    cluster = Cluster(Fleet(desired=5))
    assert cluster.run(WINDOW) == [5]
    assert cluster.run(1) == [1]


def test_unknown_load_never_shrinks_a_fleet_and_the_window_starts_again():
    cluster = Cluster(fleet := Fleet(desired=5))
    cluster.run(WINDOW - 5)
    fleet.busy = None
    assert cluster.run(10 * WINDOW) == [5]
    assert "unknown" in fleet.grant.reason
    fleet.busy = 0
    assert cluster.run(WINDOW) == [5]
    assert cluster.run(1) == [1]


def test_a_lost_reading_now_and_then_delays_shrinking_and_does_not_prevent_it():
    cluster = Cluster(fleet := Fleet(desired=5))
    for _ in range(4):
        fleet.busy = 0
        cluster.run(20)
        fleet.busy = None
        cluster.run(2)
    assert fleet.counts == [5, 1]


def test_routers_reports_alone_grow_a_fleet():
    assert Cluster(Fleet(busy=None, diverted=25)).run(11) == [3]


def test_an_idle_fleet_goes_to_zero_and_the_least_demand_wakes_it_at_once():
    cluster = Cluster(fleet := Fleet(least=0, busy=0.01))
    assert cluster.run(3 * WINDOW) == [1]
    fleet.busy = 0
    assert cluster.run(WINDOW) == [1]
    assert cluster.run(15) == [0]
    fleet.diverted = 0.001
    assert cluster.run(1) == [1]
    fleet.diverted = 0
    assert cluster.run(WINDOW) == [1]


def test_requests_between_two_scrapes_keep_a_fleet_awake():
    scaler, fleet_load = Scaler(), FleetLoad()
    for now in range(700):
        fleet_load.sample = Sample(now, 0, 0, active=True)
        assert scaler.recommend(Policy(4, 0), fleet_load, Replicas(1, 1), now).replicas == 1


@pytest.mark.parametrize(("declared", "learned", "count"), [(10, 50, 20), (None, 50, 4), (None, None, 7)])
def test_concurrency_is_declared_else_learnt_else_assumed(declared, learned, count):
    fleet_load = FleetLoad(declared)
    fleet_load.sample, fleet_load.learned_concurrency = Sample(0, 160, 0), learned
    assert Scaler().recommend(Policy(100, up_window=0), fleet_load, Replicas(1, 1), 0).replicas == count


def test_pending_pods_do_not_stop_a_fleet_from_shrinking():
    assert Cluster(Fleet(desired=4, room=2), Fleet(desired=2, room=0, least=0)).run(WINDOW + 1) == [1, 0]


def test_pending_pods_give_their_share_of_the_budget_to_a_fleet_that_can_use_it():
    stuck, other = Fleet(desired=5, busy=100, room=2), Fleet(busy=40)
    assert Cluster(stuck, other, budget=6).run(5 * WINDOW) == [2, 4]
    assert stuck.counts == [5, 4, 3, 2]


def test_a_rebalance_shrinks_first_and_waits_for_terminating_pods():
    first, second = Fleet(desired=7, busy=80), Fleet()
    cluster = Cluster(first, second, budget=8)
    cluster.run(WINDOW + 1)
    second.busy = 80
    assert cluster.run(15) == [4, 1]
    assert "once other pods have let go" in second.grant.reason
    assert cluster.run(WINDOW) == [4, 4]
    assert cluster.most_held == 8


def test_minimums_come_first_and_the_rest_meets_the_same_share_of_each_need():
    fleets = Fleet(0, least=2, gpus=2), Fleet(busy=80), Fleet(busy=40)
    assert Cluster(*fleets, budget=10).run(5 * WINDOW) == [2, 4, 2]
    assert fleets[1].grant.limit is Limit.BUDGET


def test_a_busy_fleet_gives_up_a_replica_to_wake_one_at_zero():
    cluster = Cluster(Fleet(desired=4, busy=100), asleep := Fleet(0, least=0), budget=4)
    cluster.run(WINDOW + 1)
    asleep.diverted = 0.1
    assert cluster.run(30) == [3, 1]


def test_an_unreadable_gpu_count_blocks_growth_only_under_a_budget():
    assert Cluster(Fleet(busy=50, gpus=None)).run(11) == [5]
    fleets = Fleet(busy=50, gpus=None), Fleet(busy=50, gpus=0), Fleet(desired=3, gpus=None)
    assert Cluster(*fleets, budget=100).run(WINDOW + 1) == [1, 5, 1]
    assert fleets[0].grant.limit is Limit.UNREADABLE_GPUS


def test_a_fleet_that_others_scale_counts_against_the_budget_and_takes_from_nobody():
    advised, ours = Fleet(desired=3, busy=100, managed=False), Fleet(busy=40)
    assert Cluster(advised, ours, budget=8).run(5 * WINDOW) == [3, 4]
    assert advised.grant.replicas == 4


@pytest.mark.parametrize("seed", range(12))
def test_bounds_and_the_budget_hold_at_every_step_and_unknown_load_removes_no_placed_replica(seed):
    dice = random.Random(seed)
    fleets = [
        Fleet(
            least := dice.randint(0, 2), least=least, most=dice.randint(2, 9), gpus=dice.choice([0, 1, 2, 4])
        )
        for _ in range(dice.randint(1, 5))
    ]
    cluster = Cluster(*fleets, budget=sum(fleet.held for fleet in fleets) + dice.randint(0, 12))
    for _ in range(1500):
        for fleet in fleets:
            if dice.random() < 0.01:
                fleet.busy = dice.choice([None, 0, 0, dice.uniform(0, 120)])
                fleet.diverted = dice.choice([0, 0, dice.uniform(0, 60)])
                fleet.room = dice.choice([1000, 1000, 1000, 2])
        placed = [min(fleet.desired, fleet.room) for fleet in fleets]
        cluster.run(1)
        for fleet, before in zip(fleets, placed, strict=True):
            assert fleet.least <= fleet.desired <= fleet.most
            assert fleet.busy is not None or fleet.desired >= before
    assert cluster.most_held <= cluster.budget
    assert any(len(fleet.counts) > 1 for fleet in fleets)
