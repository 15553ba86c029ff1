import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.quality.evaluation.gates import Thresholds, gated, read_report
from shunter.quality.evaluation.intervals import paired, share, unpaired
from shunter.quality.evaluation.junit import as_junit
from shunter.quality.evaluation.page import as_html
from shunter.quality.evaluation.results import CheckResult, Judgement, LanguageResult
from shunter.quality.evaluation.summary import summarise
from shunter.runtime.errors import FatalError
from tests.support.evaluation import a_result
from tests.support.files import CONTRACTS
from tests.support.properties import seeded

RIGHT = {"read": 1, "lookup": None, "reply": 1}


def told(*verdicts):
    return [LanguageResult(output="reply", wanted="ja", right=verdict) for verdict in verdicts]


def a_report(third=1):
    """Japanese loses task 0 in reading, and half of task 1 in writing. Task 3 fails in both languages."""
    failing = {"read": 0, "lookup": 0, "reply": None}
    return summarise(
        [
            *(a_result(n, "en", 1, steps=RIGHT, domain="legal") for n in range(3)),
            a_result(3, "en", 0, steps=failing, domain="retail"),
            a_result(0, "ja", 0, steps=failing, domain="legal"),
            a_result(1, "ja", 0.5, steps=RIGHT | {"reply": 0.5}, domain="legal", consistency=told(False)),
            a_result(2, "ja", third, steps=RIGHT, domain="legal", consistency=told(True, None)),
            a_result(3, "ja", 0, steps=failing, domain="retail"),
        ]
    )


def test_intervals_are_the_published_ones():
    """The figures are Newcombe's (Statistics in Medicine, 1998)."""
    wilson, gap = (
        share([1] * 81 + [0] * 182),
        unpaired(share([1] * 56 + [0] * 14), share([1] * 48 + [0] * 32)),
    )
    assert (wilson.low, wilson.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert (gap.low, gap.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_a_few_samples_that_agree_are_still_uncertain():
    assert share([1] * 5).low < 0.6
    assert paired([0] * 5).high > 0.2


def test_one_task_in_many_languages_is_one_sample_for_the_interval():
    overall = summarise([a_result(0, tag, 1) for tag in ("de", "en", "fr", "ja")]).overall.score
    assert (overall.samples, overall.low) == (4, share([1]).low)


def test_the_loss_against_english_is_put_down_to_the_first_step_that_differs():
    report = a_report()
    assert {tag: group.score.mean for tag, group in report.languages.items()} == {"en": 0.75, "ja": 0.375}
    assert (report.losses["ja"].total.mean, report.losses["ja"].steps) == (
        0.375,
        {"read": 0.25, "reply": 0.125},
    )
    assert (report.domain_scores["ja"]["legal"].mean, report.domains["retail"].score.mean) == (0.5, 0)
    assert [(name, s.samples) for name, s in report.step_scores["ja"].items()] == [
        ("read", 4),
        ("lookup", 2),
        ("reply", 2),
    ]
    consistency = report.languages["ja"].consistency
    assert (consistency.right, consistency.wrong, consistency.unknown, consistency.rate.mean) == (
        1,
        1,
        1,
        0.5,
    )


_RUN = st.tuples(
    st.floats(0, 1), st.fixed_dictionaries(dict.fromkeys("abc", st.sampled_from([None, 0, 0.5, 1])))
)


@seeded(50)
@given(st.lists(st.tuples(_RUN, _RUN), min_size=1, max_size=6))
def test_the_steps_shares_add_up_to_the_loss(pairs):
    cases = [
        a_result(item, tag, score, steps=steps)
        for item, pair in enumerate(pairs)
        for tag, (score, steps) in zip(("en", "ja"), pair, strict=True)
    ]
    loss = summarise(cases).losses["ja"]
    assert sum(loss.steps.values()) == pytest.approx(loss.total.mean, abs=1e-5)
    assert loss.total.low <= loss.total.mean <= loss.total.high


def test_cases_with_no_english_twin_give_a_loss_but_blame_no_step():
    report = summarise([a_result("a", "en-us", 1, steps=RIGHT), a_result("b", "ja", 0, steps={"read": 0})])
    assert (report.losses["ja"].total.mean, report.losses["ja"].paired, report.losses["ja"].steps) == (
        1,
        False,
        {},
    )
    assert 'share a "task" with English' in report.notes[0]


def test_the_judge_stands_beside_the_score_with_its_agreement():
    verdicts = [(1, True), (1, True), (0, False), (0, True), (1, None)]
    cases = [
        a_result(n, "en", s, judgements=[Judgement(of="reply", passed=p)])
        for n, (s, p) in enumerate(verdicts)
    ]
    overall = summarise(cases).overall
    judge = overall.judge
    assert (overall.score.mean, judge.passed.mean, judge.agreement.mean) == (0.6, 0.75, 0.75)
    assert (judge.kappa, judge.undecided) == (0.5, 1)


@pytest.mark.parametrize(
    ("limits", "failed"),
    [
        ({}, []),
        ({"min_score": 0.375, "max_loss": 0.375, "min_consistency": 0.5}, []),
        ({"min_score": 0.5}, ["min-score ja"]),
        ({"max_loss": 0.3}, ["max-loss ja"]),
        ({"min_consistency": 0.9}, ["min-consistency ja"]),
        ({"baseline": a_report(0)}, []),
    ],
)
def test_thresholds_hold_for_each_language(limits, failed):
    report = gated(a_report(), Thresholds(**limits))
    assert ([gate.name for gate in report.gates if not gate.passed], report.passed) == (failed, not failed)


def test_a_drop_in_one_language_fails_though_the_whole_is_within_the_limit():
    report = gated(a_report(0), Thresholds(baseline=a_report(), max_drop=0.2))
    assert {tag: change.mean for tag, change in report.changes.items()} == {
        "en": 0,
        "ja": -0.25,
        "all": -0.125,
    }
    assert [gate.name for gate in report.gates if not gate.passed] == ["max-drop ja"]


@pytest.mark.parametrize(
    "limits", [{"max_loss": 1}, {"min_consistency": 0}, {"min_score": 0}, {"baseline": a_report()}]
)
def test_a_limit_that_cannot_be_checked_is_not_met(limits):
    assert not gated(summarise([a_result("other", "de", None)]), Thresholds(**limits)).passed


def test_a_report_of_the_first_format_serves_as_a_baseline(tmp_path):
    saved = CONTRACTS / "report-format-1.json"
    assert gated(a_report(0), Thresholds(baseline=read_report(str(saved)))).changes["ja"].mean == -0.25
    for text, cause in (
        ("[]", "not a JSON report"),
        (saved.read_text().replace('"format":1', '"format":2'), "format 2"),
    ):
        (tmp_path / "r.json").write_text(text)
        with pytest.raises(FatalError, match=cause):
            read_report(str(tmp_path / "r.json"))


def a_hostile_report():
    text = '</pre><script>alert(1)</script>]]>"\x00\x1b{{ 7 * 7 }} 日本語 مرحبا'
    check = CheckResult(
        of="reply", kind="equals", layer="structural", weight=1, score=0, counted=True, why=text
    )
    cases = [
        a_result(text, "en", 1, domain=text, steps={text: 1}),
        a_result(text, "ja", 0, domain=text, steps={text: 0}, checks=[check], outputs={"reply": text}),
        a_result("b", "ja", 0, error_code="tool_failed", error=text),
        a_result("c", "ja", 1, consistency=told(False)),
    ]
    return gated(summarise(cases), Thresholds(min_score=0.9))


def test_junit_is_well_formed_whatever_the_text():
    root = ElementTree.fromstring(as_junit(a_hostile_report()))
    assert [root.get(total) for total in ("tests", "failures", "errors")] == ["6", "3", "1"]
    assert [suite.get("name") for suite in root] == ["en", "ja", "thresholds"]
    assert "日本語 مرحبا" in root.find(".//failure").text


def test_the_page_stands_alone_and_keeps_text_as_text():
    page = as_html(a_hostile_report())
    assert not re.search(r"<script|<link|<img|src=|url\(|href=\"[^#]", page)
    assert "{{ 7 * 7 }} 日本語 مرحبا" in page
    assert 'style="--heat: 1.0"' in page


def test_a_language_that_a_gate_cannot_check_does_not_pass_on_the_others():
    def case(language, score, right):
        return a_result(
            1, language, score, consistency=[LanguageResult(output="a", wanted=language, right=right)]
        )

    report = summarise([case("en", 1, True), case("de", 1, True), case("ja", None, None)])
    gates = gated(report, Thresholds(min_consistency=0.5, max_loss=0.5)).gates
    assert [gate.name for gate in gates if not gate.passed] == ["min-consistency ja", "max-loss ja"]
