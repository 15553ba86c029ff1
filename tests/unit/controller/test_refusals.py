from shunter.controller.monitoring.refusals import Refusals
from shunter.load.fleet_load import REPORT_SECONDS


def after(*reports):
    refusals = Refusals()
    for report in reports:
        refusals.report(report, 0)
    return refusals


def test_the_status_is_not_taken_from_the_server_s_address():
    assert "answers 404" in after("model-401:403 answered 404").message(0)


def test_no_text_of_a_report_reaches_the_message():
    assert "example" not in after("answered 401; see example", "see example").message(0)


def test_the_order_in_which_routers_report_changes_nothing():
    assert after("answered 401", "answered 403").message(0) == after("answered 403", "answered 401").message(
        0
    )


def test_a_refusal_that_no_router_repeats_is_forgotten():
    assert after("answered 401").message(REPORT_SECONDS + 1) is None
