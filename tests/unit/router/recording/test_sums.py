"""What a router adds up for `shunter costs`."""

from shunter.models.call import CallRecord, ModelRequest
from shunter.models.completion import Completion
from shunter.router.recording.sums import CostSums
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.costs import MAX_AMOUNT, MAX_SUMS
from shunter.spec.kinds.backend import Cost

PRICES = Cost(inputPerMillionTokens=2e3, cachedInputPerMillionTokens=1e3, outputPerMillionTokens=3e3)


def a_call(status="succeeded", first_token_at=None, **tokens):
    endpoint = Endpoint(url="http://127.0.0.1/v1", model="m", cost=PRICES)
    reply = Completion(**tokens)
    return CallRecord(
        "models/large", endpoint, ModelRequest({}), reply=reply, status=status, first_token_at=first_token_at
    )


def summed(*calls, **names):
    sums = CostSums()
    for call in calls:
        sums.note(call, **names)
    return [one for report in sums.reports() for one in report.sums]


def test_cached_tokens_are_counted_and_priced_apart():
    (one,) = summed(a_call(input_tokens=10, cached_tokens=4, output_tokens=1))
    assert one.cached_tokens == 4
    assert one.cost == (6 * 2 + 4 * 1 + 3) / 1000


def test_a_failed_try_counts_only_if_a_model_worked_on_it():
    (one,) = summed(
        a_call("failed"), a_call("failed", input_tokens=5), a_call("cancelled", first_token_at=0.0)
    )
    assert one.calls == 2
    assert one.input_tokens == 5
    assert one.calls_without_usage == 1


def test_a_call_can_be_noted_for_another_namespace():
    assert summed(a_call(), namespace="team-a")[0].namespace == "team-a"


def test_an_absurd_count_is_capped_so_that_the_report_is_still_taken():
    assert summed(a_call(input_tokens=10**30))[0].input_tokens == MAX_AMOUNT


def test_a_call_belongs_to_the_hour_in_which_it_ended():
    sums = CostSums(iter([3599.9, 3600, 7199]).__next__)
    for _ in range(3):
        sums.note(a_call())
    assert {one.hour: one.calls for one in next(sums.reports()).sums} == {0: 1, 3600: 2}


def test_reports_are_numbered_in_turn_and_hold_each_call_once():
    sums, call = CostSums(), a_call()
    for step in range(MAX_SUMS + 1):
        sums.note(call, "support", str(step))
    reports = [*sums.reports(), *sums.reports()]
    sums.note(call)
    reports += sums.reports()
    assert {report.number: len(report.sums) for report in reports} == {1: MAX_SUMS, 2: 1, 3: 1}
