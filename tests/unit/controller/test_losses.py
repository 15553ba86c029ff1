"""The `QualityLossKept` condition."""

from shunter.controller.cache import Key
from shunter.controller.losses import CONDITION, LossBoard
from shunter.controller.status import Reconciled
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import Reason

KEY = Key(WORKFLOWS, "team", "support")
SHORT = Reason.QUALITY_LOSS_EXCEEDED


def shown(board, body=None):
    return [one.reason for one in board.added_to(Reconciled(Reason.PLANNED, ""), KEY, body or {}).findings]


def test_a_shortfall_is_shown_only_once_it_has_lasted():
    board = LossBoard()
    assert shown(board) == []
    verdicts = [(0, SHORT), (20, None), (25, SHORT), (50, SHORT), (55, SHORT), (99, SHORT)]
    assert [now for now, verdict in verdicts if board.review({KEY: verdict}, now)] == [55]
    assert shown(board) == [SHORT]


def test_what_an_earlier_controller_wrote_stands_until_there_is_a_plan():
    board = LossBoard()
    assert shown(board, {"status": {"conditions": [{"type": CONDITION, "reason": SHORT.value}]}}) == [SHORT]
    assert board.review({}, 0) + board.review({}, 100) == []
    assert board.review({KEY: None}, 100) + board.review({KEY: None}, 130) == [KEY]
    assert shown(board) == []
