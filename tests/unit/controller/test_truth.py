"""What a status says of a backend that is down, and of a workflow whose runs fail."""

import pytest

from shunter.cli.inspection.doctor.remedies import REMEDIES
from shunter.controller.availability import availability
from shunter.controller.cache import Key
from shunter.controller.failures import HOLD_SECONDS, FailureBoard
from shunter.controller.monitoring.refusals import Refusals
from shunter.controller.status import Reconciled, status_for
from shunter.controller.survey import Survey
from shunter.controller.workloads import Workload
from shunter.load.breaker import Breaker
from shunter.load.fleets import Place
from shunter.load.outcomes import MEMORY_SECONDS, Outcomes
from shunter.load.scaling import Replicas
from shunter.runtime.kube.kinds import DEPLOYMENTS
from shunter.spec.errors import Code
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import UNTROUBLED, Reason
from tests.support.monitoring import backend

KEY, PLANNED = Key(WORKFLOWS, "shop", "support"), Reconciled(Reason.PLANNED, "")
SOMEWHERE = Place(("192.0.2.1:80",))


def workload(desired, ready):
    return Workload(DEPLOYMENTS, "1", Replicas(desired, ready), frozenset(), frozenset(), None, True, "")


@pytest.mark.parametrize(
    ("known", "ejected", "expected"),
    [
        ({"workload": workload(2, 1)}, False, (True, "Serving")),
        ({"workload": workload(2, 0)}, False, (False, "NoReadyReplica")),
        ({"workload": workload(0, 0)}, False, (False, "ScaledToZero")),
        ({"workload": workload(2, 2)}, True, (False, "CallsFailing")),
        ({"place": Place((), service="gone")}, False, (False, "NoReadyReplica")),
        ({"place": SOMEWHERE}, True, (False, "CallsFailing")),
        ({"place": SOMEWHERE}, False, None),
        ({"workload": workload(2, 2), "error": "the API server is away"}, False, None),
    ],
)
def test_a_backend_is_available_only_on_evidence(known, ejected, expected):
    refusals = Refusals()
    if ejected:
        refusals.report_ejection(0)
    found = availability(Survey(backend(), **known), None, refusals, 1)
    assert (found and (found.holds, found.reason)) == expected


def test_an_ejection_that_no_call_has_tested_stops_being_reported():
    breaker = Breaker()
    for now in (1, 2, 3):
        breaker.failed(now, now)
    assert [breaker.lately_ejected(now) for now in (10, 600)] == [True, False]


@pytest.mark.parametrize(
    ("runs", "failing"),
    [
        ("xx", True),
        ("x", False),
        (".x.x", False),
        ("." * 99 + "x" * 6, True),
        ("x" * 99 + "." * 5, False),
        ("ccc", False),
    ],
)
def test_a_workflow_fails_when_most_of_its_latest_runs_do(runs, failing):
    outcomes, codes = Outcomes(), {".": None, "x": Code.TOOL_FAILED, "c": Code.INVALID_INPUT}
    for run in runs:
        outcomes.note("support", codes[run], 0)
    assert outcomes.failing(1) == ({"support": "tool_failed"} if failing else {})
    assert outcomes.failing(MEMORY_SECONDS + 1) == {}


@pytest.fixture
def board():
    board = FailureBoard()
    board.added_to(PLANNED, KEY, {}, 0)
    return board


def test_failing_is_written_once_and_goes_when_reports_stop(board):
    changes = []
    for now in range(100):
        if now < 50:
            board.report(KEY, "tool_failed", now)
        if board.review(now):
            changes.append((now, len(board.added_to(PLANNED, KEY, {}, now).findings)))
    assert changes == [(0, 1), (50 + HOLD_SECONDS, 0)]


def test_no_callers_text_reaches_the_condition(board):
    board.report(KEY, "<script>", 0)
    assert board.review(0) == []


def test_a_new_leader_keeps_the_condition_until_routers_can_have_spoken(board):
    board.report(KEY, "tool_failed", 0)
    board.review(0)
    before = board.added_to(PLANNED, KEY, {}, 0)
    body = {"status": status_for({"metadata": {"generation": 1}}, before, "now")}
    after = FailureBoard().added_to(PLANNED, KEY, body, 500)
    assert (after.findings, after.warnings) == (before.findings, ())


def test_the_doctor_has_a_remedy_for_each_trouble():
    assert set(Reason) - UNTROUBLED - REMEDIES.keys() == set()
