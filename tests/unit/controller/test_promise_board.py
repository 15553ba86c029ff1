"""The controller's one test of a promise, and when it is written."""

import pytest

from shunter.controller.cache import Key
from shunter.controller.promises import INTERVAL_SECONDS, PromiseBoard
from shunter.controller.status import Reconciled
from shunter.spec.formats.promises import PromiseCounts, promises_in
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import Reason
from tests.support.factories import compiled
from tests.support.promises import a_measured_fleet, a_promise, a_promised_workflow

KEY = Key(WORKFLOWS, "shop", "support")
RELEASE = compiled(a_promised_workflow(), *a_measured_fleet()).release


def counts(**fields):
    terms = promises_in(RELEASE.bundle)["reply"].terms
    return [PromiseCounts(**{"workflow": "support", "step": "reply", "terms": terms} | fields)]


def outcome(board, served=RELEASE, status=None):
    return board.added_to(Reconciled(Reason.PLANNED, ""), KEY, {"status": status or {}}, served)


def a_board(status=None):
    (board := PromiseBoard()).restore(KEY, {"status": status or {}})
    outcome(board)
    return board


def test_counts_too_few_in_each_router_break_it_together():
    board = a_board()
    assert [board.report("shop", counts(differed=1)) for _ in range(3)] == [set(), set(), {KEY}]


@pytest.mark.parametrize(
    ("namespace", "fields"),
    [("other", {}), ("shop", {"terms": "old"}), ("shop", {"step": "x"}), ("shop", {"workflow": "x"})],
)
def test_counts_of_anything_else_are_dropped(namespace, fields):
    board = a_board()
    assert not board.report(namespace, counts(differed=9, **fields))
    assert not board.review(0)


def test_counts_are_written_once_in_an_interval_and_only_if_they_changed():
    board, written = a_board(), []
    for second in range(300):
        board.report("shop", counts(agreed=1) if second < 90 else [])
        written += [second] * len(board.review(second))
    assert written == [0, INTERVAL_SECONDS, 2 * INTERVAL_SECONDS]


def test_a_restarted_controller_goes_on_with_the_evidence_in_the_status():
    board = a_board()
    board.report("shop", counts(differed=2))
    board.review(0)
    assert a_board(outcome(board).fields).report("shop", counts(differed=1)) == {KEY}


def test_a_verdict_holds_no_number_that_the_api_server_would_round():
    (board := a_board()).report("shop", counts(agreed=1, differed=24))
    assert outcome(board).fields["promises"][0]["stakes"] == []


def test_a_verdict_is_news_once():
    (board := a_board()).report("shop", counts(differed=9))
    first = outcome(board)
    assert first.warnings == first.findings != ()
    assert outcome(board, status=first.fields).warnings == ()


def test_a_verdict_is_kept_while_there_is_no_plan():
    (board := a_board()).report("shop", counts(differed=9))
    status = outcome(board).fields
    (board := PromiseBoard()).restore(KEY, {"status": status})
    assert outcome(board, None).fields == status


async def test_a_new_promise_starts_afresh():
    (board := a_board()).report("shop", counts(differed=9))
    edited = compiled(a_promised_workflow(promise=a_promise(0.1)), *a_measured_fleet()).release
    assert await board.enforced(KEY, edited) is edited
    assert outcome(board, edited).findings == ()
