import pytest

from shunter.controller.cache import Cache, Key
from shunter.controller.quotas import INTERVAL_SECONDS, QuotaBoard
from shunter.controller.status import Reconciled
from shunter.controller.views import Views
from shunter.spec.formats.quotas import QuotaKey, QuotaReport
from shunter.spec.kinds.registry import GRANTS
from shunter.spec.kinds.status import Reason
from tests.support.teams import a_grant

GRANT = Key(GRANTS, "models", "teams")


class Leader:
    def __init__(self, **spec):
        self.now, self.writes, self.version = 1_900_000_000.0, 0, 0
        self.cache = Cache(lambda *_: None)
        self.board = QuotaBoard(self.cache, Views(self.cache), lambda: self.now)
        self.store(a_grant(limits={"tokensPerMinute": 10**6, "spend": {"limit": 100}}, **spec))

    def store(self, body, uid="first"):
        self.version += 1
        metadata = {"namespace": "models", "name": "teams", "uid": uid, "resourceVersion": str(self.version)}
        self.cache.put(GRANTS, body | {"metadata": metadata})

    def report(self, spent, sender="team", team=""):
        report = QuotaReport(key=QuotaKey("models", "teams", team), used=(10 * spent, spent))
        return self.board.exchange(sender, "router", [report])

    def second(self):
        self.now += 1
        for key in self.board.review():
            body = self.cache.get(key)
            self.store(
                body | {"status": self.board.added_to(Reconciled(Reason.ACCEPTED, ""), key, body).fields}
            )
            self.writes += 1


def test_steady_use_is_written_rarely_and_a_settled_grant_never():
    leader = Leader()
    for second in range(300):
        leader.report(second / 10)
        leader.second()
    assert leader.writes == 300 / INTERVAL_SECONDS
    for seconds in (120, 7200):
        writes = leader.writes
        for _ in range(seconds):
            leader.second()
    assert leader.writes == writes
    assert leader.cache.get(GRANT)["status"]["usage"][0]["tokensLastMinute"] == 0  # as the API server has it


def test_reaching_the_spend_limit_is_written_at_once():
    leader = Leader()
    for spent in (1, 100):
        leader.report(spent)
        leader.second()
    assert leader.cache.get(GRANT)["status"]["usage"][0]["reached"] == "Spend"


def test_a_grant_that_is_made_again_counts_from_nothing():
    leader = Leader()
    leader.report(100)
    leader.store(leader.cache.get(GRANT), uid="second")
    assert leader.report(0)[0].spent_until is None


@pytest.mark.parametrize(
    ("sender", "team", "gateway", "counts"),
    [
        ("team", "", False, True),
        ("models", "team", True, True),
        ("team", "", True, False),
        ("stranger", "", False, False),
        ("stranger", "team", False, False),
        ("models", "stranger", True, False),
    ],
)
def test_who_may_report_for_whom(sender, team, gateway, counts):
    leader = Leader(**{"gateway": {"url": "http://127.0.0.1:1/v1"}} if gateway else {})
    assert bool(leader.report(1, sender, team)) == counts
