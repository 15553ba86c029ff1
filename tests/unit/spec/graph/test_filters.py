"""The filters that Shunter adds, and the run's start."""

import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.spec.graph import filters
from shunter.spec.graph.templates import Scope, Template, TemplateError


def value(source, **inputs):
    return Template.expression(source).value(Scope(inputs, started_at=1_769_851_800.75))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("""('{"items": [1, null]}' | fromjson).items""", [1, None]),
        (f"'{10**45}' | fromjson", 10**45),
        (r"'order 12' | regex_match('\\d+')", True),
        (r"'order' | regex_search('\\d+')", None),
        (r"'order 12' | regex_search('r (\\d+)')", "12"),
        (r"'é1 b' | regex_findall('(\\pL)(\\d)?')", [["é", "1"], ["b", None]]),
        (r"'a, b,c' | regex_split(', *')", ["a", "b", "c"]),
        (r"'a1 b2' | regex_replace('(\\w)(\\d)', '\\2\\\\\\1')", r"1\a 2\b"),
        ("run.startedAt", "2026-01-31T09:30:00Z"),
        ("(run.startedAtSeconds + 86400) | strftime('%A %d')", "Sunday 01"),
        ("'2026-01-31T00:30:00+01:00' | strftime('%d')", "30"),
    ],
)
def test_a_filter_gives(source, expected):
    assert value(source) == expected


@given(st.recursive(st.none() | st.integers() | st.text('a"é{'), lambda inner: st.lists(inner, max_size=3)))
def test_fromjson_undoes_tojson(data):
    assert json.dumps(value("inputs.x | tojson | fromjson", x=data)) == json.dumps(data)


@given(st.text("abé ", max_size=12), st.sampled_from(["a+", "é|ab", "(a)(b)", "[^a]"]))
def test_patterns_agree_with_pythons(text, pattern):
    assert value("inputs.t | regex_replace(inputs.p, '-')", t=text, p=pattern) == re.sub(pattern, "-", text)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("inputs.x | regex_match('(?=a)')", "is not RE2"),
        (r"inputs.x | regex_match('\bword')", "two backslashes"),
        ("run.started", "only startedAt"),
    ],
)
def test_a_mistake_is_found_before_any_run(source, cause):
    with pytest.raises(TemplateError, match=cause):
        Template.expression(source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("'{' | fromjson", "not JSON"),
        ("[1] | regex_match('1')", "needs text"),
        (r"'a' | regex_replace('a', '\\1')", "names group 1"),
        ("'soon' | strftime('%d')", "seconds since 1970"),
        ("'aaaa' | regex_findall('a')", "more than 3 times"),
    ],
)
def test_a_bad_value_is_an_error(source, cause, monkeypatch):
    monkeypatch.setattr(filters, "MAX_MATCHES", 3)
    with pytest.raises(TemplateError, match=cause):
        value(source)


def test_a_pattern_that_would_backtrack_without_end_is_answered():
    assert value("inputs.t | regex_match('^(a+)+$')", t="a" * 100_000 + "!") is False


def test_searches_that_each_read_to_the_end_are_stopped():
    with pytest.raises(TemplateError, match="takes too long"):
        value("inputs.t | regex_findall('a*b|a')", t="a" * 300_000)


def test_a_templates_own_name_run_is_left_alone():
    assert (
        Template("{% for run in inputs.all %}{{ run.id }}{% endfor %}").text(Scope({"all": [{"id": 1}]}))
        == "1"
    )


def test_a_time_in_seconds_does_not_depend_on_the_machines_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        written = value("run.startedAt | strftime('%s %%s %H')")
    time.tzset()
    assert written == "1769851800 %s 09"
