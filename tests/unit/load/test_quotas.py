"""The real ledger and leases, in virtual time: routers poll each second, and calls take a while."""

import heapq
import math
import random
from bisect import bisect_left
from datetime import UTC, datetime
from itertools import accumulate, count

import pytest

from shunter.load.leases import ALONE_SPEND, Leases
from shunter.load.ledger import Ledger, period_of
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.quotas import QuotaKey, QuotaReport
from shunter.spec.kinds.backend import Cost
from shunter.spec.kinds.grant import Limits, TeamUse

KEY = QuotaKey("models", "teams")
PRICES = Cost(inputPerMillionTokens=1000, outputPerMillionTokens=1000)  # 0.001 a token
START = datetime(2030, 1, 15, 12, 10, tzinfo=UTC).timestamp()
RATE = 60_000
TOKENS, SPEND = Limits(tokensPerMinute=RATE), Limits.model_validate({"spend": {"limit": 100, "per": "Hour"}})
LARGEST = 300  # tokens of one call, 100 of them its prompt's


class Team:
    def __init__(self, limits, routers=1, seed=0):
        self.limits, self.rng, self.now = limits, random.Random(seed), START
        self.ledger, self.stored = Ledger(), None
        self.routers = [Leases() for _ in range(routers)]
        self.cut_off, self.loses_replies = set(), 0.0
        self.ended, self.refusals = [], []
        self._open, self._order = [], count()
        for router in self.routers:
            router.keep([KEY])
        self.run(3, 0)

    def poll(self, at):
        reports = self.routers[at].reports()
        if at not in self.cut_off:
            leases = [self.ledger.exchange(str(at), one, self.limits, self.now) for one in reports]
            if self.rng.random() >= self.loses_replies:
                self.routers[at].absorb(reports, leases, self.now)

    def call(self, at=0, written=None, most=LARGEST - 100, prices=PRICES):
        try:
            claim = self.routers[at].of(KEY).claim(self.limits, prices, 400, most, 1, self.now)
        except RunError as error:
            self.refusals.append(error)
            return error
        ends = self.now + self.rng.uniform(0.2, 3)
        heapq.heappush(self._open, (ends, next(self._order), claim, written or self.rng.randint(50, 200)))
        return None

    def run(self, seconds, per_second):
        for tick in range(seconds * 10):
            self.now += 0.1
            while self._open and self._open[0][0] <= self.now:
                *_, claim, written = heapq.heappop(self._open)
                claim.counted(100, written, claim.prices.of(100, written))
                self.ended.append((self.now, 100 + written))
            for at in range(tick % 10, len(self.routers), 10):
                self.poll(at)
            for _ in range(int(per_second / 10 + self.rng.random())):
                self.call(self.rng.randrange(len(self.routers)))

    def save(self):
        use = self.ledger.summary("team", self.limits, self.now)
        self.stored = use.model_dump_json()
        self.ledger.note_saved(use)

    def restart_counter(self):
        self.ledger = Ledger.restored(TeamUse.model_validate_json(self.stored), self.now)

    def tokens(self, since=0):
        return sum(tokens for at, tokens in self.ended if at >= since)

    def worst_minute(self, since=0):
        times, sums = [at for at, _ in self.ended], [0, *accumulate(tokens for _, tokens in self.ended)]
        return max(sums[bisect_left(times, at + 60)] - sums[i] for i, at in enumerate(times) if at >= since)


@pytest.mark.parametrize("routers", [1, 3, 10])
@pytest.mark.parametrize("loses_replies", [0, 0.1])
def test_a_flood_overshoots_by_at_most_a_call_for_each_router(routers, loses_replies):
    team = Team(TOKENS, routers, seed=routers)
    team.loses_replies = loses_replies
    team.run(200, 50)
    assert team.worst_minute() <= RATE + routers * LARGEST


def test_a_lasting_flood_gets_its_rate_and_gets_it_evenly():
    team = Team(TOKENS, 3)
    team.run(200, 50)
    tenths = [team.tokens(team.now - ago) - team.tokens(team.now - ago + 10) for ago in range(10, 130, 10)]
    assert sum(tenths) >= 0.9 * 2 * RATE
    assert max(tenths) <= 1.5 * RATE / 6


@pytest.mark.parametrize("routers", [1, 5])
def test_a_team_at_two_thirds_of_its_quota_is_never_refused(routers):
    team = Team(TOKENS, routers)
    team.run(200, 3)
    assert team.refusals == []


def test_most_of_a_minutes_tokens_may_be_taken_at_once():
    team = Team(TOKENS)
    assert not any(team.call() for _ in range(int(0.85 * RATE / LARGEST)))


def test_a_router_that_has_just_started_gets_a_lease_at_once():
    team = Team(TOKENS)
    team.routers.append(Leases())
    team.routers[1].keep([KEY])
    team.poll(1)
    assert team.call(1) is None


def test_a_call_that_waits_as_it_was_told_is_served():
    team = Team(TOKENS)
    team.run(20, 100)
    error = team.call()
    assert error.code is Code.QUOTA_EXCEEDED
    assert 30 < error.retry_after < 50
    team.run(math.ceil(error.retry_after) + 1, 0)
    assert team.call() is None


def test_answers_far_longer_than_was_reserved_are_paid_back():
    team = Team(TOKENS)
    team.call(written=3 * RATE, most=math.inf)
    team.run(170, 0)
    assert team.call().code is Code.QUOTA_EXCEEDED
    team.run(20, 0)
    assert team.call() is None


@pytest.mark.parametrize("routers", [1, 10])
def test_spend_stops_within_a_call_for_each_router(routers):
    team = Team(SPEND, routers)
    team.run(60, 50)
    assert 100 <= team.tokens() / 1000 <= 100 + routers * LARGEST / 1000
    assert team.call().code is Code.SPEND_QUOTA_EXCEEDED
    assert "renewed at 2030-01-15T13:00:00Z" in str(team.call())


def test_spend_is_renewed_with_the_period_and_never_stops_a_free_backend():
    team = Team(SPEND)
    team.run(30, 50)
    assert team.call(prices=Cost()) is None
    team.now += 3000
    team.poll(0)
    assert team.call() is None


def test_a_report_that_is_sent_again_or_late_counts_once():
    ledger = Ledger()
    for tokens in (100, 300, 300, 100, 300):
        ledger.exchange("a", QuotaReport(key=KEY, used=(tokens, tokens / 100)), SPEND, START)
    assert (ledger.tokens, ledger.spent) == (300, 3)


@pytest.mark.parametrize("seed", range(8))
def test_restarts_of_the_counter_lose_nothing_and_count_nothing_twice(seed):
    team = Team(SPEND, 3, seed)
    team.save()
    team.loses_replies = 0.3
    for _ in range(30):
        team.run(team.rng.randint(0, 4), 2)
        team.rng.choice([team.save, team.restart_counter])()
    team.run(5, 0)
    assert team.ledger.spent == pytest.approx(team.tokens() / 1000)


def test_a_router_that_was_forgotten_is_not_counted_again():
    team = Team(Limits.model_validate({"spend": {"limit": 100}}))
    team.run(10, 2)
    team.run(5, 0)
    team.save()
    team.poll(0)
    team.now += 7200
    team.poll(0)
    assert team.ledger.spent == pytest.approx(team.tokens() / 1000)


@pytest.mark.parametrize("seed", range(8))
def test_a_change_of_counter_refuses_no_call_of_a_team_within_its_quota(seed):
    team = Team(TOKENS, 3, seed)
    team.run(70, 3)
    team.save()
    team.run(29, 3)
    team.cut_off = {0, 1, 2}
    team.run(20, 3)
    team.restart_counter()
    team.cut_off = set()
    team.run(70, 3)
    assert team.refusals == []


def test_with_no_counter_routers_share_the_rate():
    team = Team(TOKENS, 3)
    team.run(5, 50)
    team.cut_off, began = {0, 1, 2}, team.now
    team.run(200, 50)
    assert team.worst_minute() <= 2 * RATE
    assert 0.9 * RATE <= team.worst_minute(since=began + 60) <= 1.25 * RATE
    assert "the controller does not answer" in str(team.refusals[-1])


@pytest.mark.parametrize("cut_off", [{0}, {0, 1, 2}])
def test_routers_that_are_cut_off_overspend_by_at_most_a_twentieth(cut_off):
    team = Team(SPEND, 3)
    team.cut_off = cut_off
    team.run(6, 0)
    team.run(100, 50)
    assert 4 <= team.tokens() / 1000 <= 100 * (1 + ALONE_SPEND) + 3 * LARGEST / 1000


@pytest.mark.parametrize(
    ("per", "start", "end"),
    [
        ("Hour", "2028-02-29T23", "2028-03-01T00"),
        ("Day", "2028-02-29T00", "2028-03-01T00"),
        ("Week", "2028-02-28T00", "2028-03-06T00"),
        ("Month", "2028-02-01T00", "2028-03-01T00"),
    ],
)
def test_periods_follow_the_calendar(per, start, end):
    now = datetime(2028, 2, 29, 23, 59, 59, tzinfo=UTC).timestamp()
    assert [time.isoformat()[:13] for time in period_of(per, now)] == [start, end]
