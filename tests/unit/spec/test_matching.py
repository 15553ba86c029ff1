from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.engine.workspace import Workspace
from shunter.spec.graph.matching import Matcher, Pattern, Traits, overlaps
from shunter.spec.kinds.step import Match
from shunter.spec.manifests.findings import ManifestError
from tests.support.cli import save
from tests.support.factories import manifest

WORDS = st.lists(st.sampled_from(["a", "b", "ab", "c."]), min_size=1, max_size=5).map(" ".join)
NAMES = st.lists(st.sampled_from(["f", "g", "a"]), unique=True, max_size=2)
SIGNS = st.builds(
    lambda parts, tools, model: {"system": "{{ x }}".join(parts) or None, "tools": tools, "model": model},
    st.lists(WORDS, max_size=2),
    NAMES,
    st.sampled_from([None, "m", "n"]),
)
PATTERNS = st.builds(
    lambda signs, unless: pattern(**signs, unless=unless), SIGNS, st.lists(SIGNS, max_size=2)
)
CALLS = st.builds(lambda texts, tools: a_call("".join(texts), tools), st.lists(WORDS, max_size=4), NAMES)


def pattern(**match):
    return Pattern(Match.model_validate(match))


def a_call(system="", tools=(), names=(), fields=()):
    return Traits("m", system.split(), set(tools), set(names), set(fields))


@given(st.text(), st.text(), st.text())
def test_whatever_fills_the_varying_parts_the_step_still_claims_the_call(name, date, retrieved):
    matcher = Matcher([("step", pattern(system="You help {{ name }} with bills. It is {{date}} now. Use:"))])
    assert matcher.claimants(a_call(f"You help {name} with\nbills. It is {date} now. Use:{retrieved}")) == [
        "step"
    ]


def test_the_fixed_parts_must_come_in_order():
    assert not pattern(system="first {{ x }} second").claims(a_call("second and first"))


def test_a_step_may_be_known_by_its_first_user_message():
    matcher = Matcher([("step", pattern(user="Sort this ticket from {{ name }} by its topic"))])
    said = "Sort this ticket from Ann by its topic: late"
    assert matcher.claimants(replace(a_call(), user_words=said.split())) == ["step"]
    assert matcher.claimants(a_call(said)) == []


def test_the_users_message_is_read_only_if_a_pattern_asks_for_it():
    assert not Matcher([("step", pattern(system="Sort"))]).reads_user


@pytest.mark.parametrize(
    ("call", "is_claimed"),
    [
        (a_call("Sort it."), True),
        (a_call("Sort it. Be\nvery strict."), False),
        (a_call("Sort it.", ["f"]), True),
        (a_call("Sort it.", ["f", "g"]), False),
    ],
)
def test_a_call_is_ruled_out_if_all_of_any_one_exclusion_holds(call, is_claimed):
    unless = [{"system": "Be {{ how }} strict."}, {"tools": ["f", "g"]}]
    assert pattern(system="Sort", unless=unless).claims(call) == is_claimed


def test_the_users_message_is_read_for_an_exclusion_too():
    assert Matcher([("step", pattern(system="Sort", unless=[{"user": "again"}]))]).reads_user


@pytest.mark.parametrize(
    ("wide", "narrow", "is_overlap"),
    [
        ([{"tools": ["g"]}], {"tools": ["f", "g"]}, False),
        ([{"system": "strict"}], {"tools": ["f", "g"]}, False),  # the strict ones are left to the other
        ([{"system": "Be strict"}], {"tools": ["f", "g"], "unless": [{"system": "strict"}]}, True),
        ([{"model": "n"}], {"tools": ["f"], "model": "m"}, True),
    ],
)
def test_a_pattern_overlaps_another_unless_it_leaves_it_some_calls(wide, narrow, is_overlap):
    patterns = [("wide", pattern(tools=["f"], unless=wide)), ("narrow", pattern(**narrow))]
    assert list(overlaps(patterns)) == [("wide", "narrow")] * is_overlap


def test_a_schema_is_known_by_its_name_or_its_fields():
    call = a_call(names=["Ticket"], fields=["topic", "urgent"])
    assert pattern(responseSchema="Ticket", responseFields=["topic"]).claims(call)
    assert not pattern(responseSchema="Reply").claims(call)
    assert not pattern(responseFields=["topic", "text"]).claims(call)


@given(st.lists(PATTERNS, max_size=6), CALLS)
def test_the_index_finds_what_trying_every_pattern_would(patterns, call):
    expected = [at for at, one in enumerate(patterns) if one.claims(call)]
    assert sorted(Matcher(enumerate(patterns)).claimants(call)) == expected


@given(st.lists(PATTERNS, max_size=6), CALLS)
def test_an_overlap_is_reported_only_where_one_pattern_claims_every_call_of_the_other(patterns, call):
    pairs = overlaps(list(enumerate(patterns)))
    assert [
        (wide, narrow)
        for wide, narrow in pairs
        if patterns[narrow].claims(call) > patterns[wide].claims(call)
    ] == []


def test_two_equal_patterns_are_one_overlap():
    assert list(overlaps([("a", pattern(tools=["f"])), ("b", pattern(tools=["f"]))])) == [("a", "b")]


def agent(name, *matches, namespace="default"):
    steps = [{"name": f"s{at}", "llm": {"match": match}} for at, match in enumerate(matches)]
    workflow = manifest("AgentWorkflow", name, {"backends": ["large"], "steps": steps})
    workflow["metadata"]["namespace"] = namespace
    return workflow


@pytest.mark.parametrize(
    ("workflows", "cause"),
    [
        ([agent("a", {"tools": ["f"]}, {"tools": ["f", "g"]})], '"s1" matches is matched by "s0" too'),
        ([agent("a", {"system": "Be {{ x }}"}), agent("b", {"system": "Be kind"})], 'by "a/s0" too'),
        ([agent("a", {"user": "Sort"}, {"user": "Sort it"})], '"s1" matches is matched by "s0" too'),
        ([agent("a", {"system": "{{ anything }}"})], "would claim every call"),
        ([agent("a", {"unless": [{"tools": ["f"]}]})], "set one of its fields besides `unless`"),
        ([agent("a", {"system": "Sort it", "unless": [{"system": "Sort"}]})], "rules out every call"),
        ([agent("a", {"system": "Sort it", "unless": [{}]})], "rules out every call"),
    ],
)
def test_a_match_that_can_be_seen_to_be_ambiguous_is_invalid(workflows, cause, tmp_path):
    with pytest.raises(ManifestError, match=cause):
        Workspace.read([str(save(tmp_path / "app.yaml", *workflows))]).validate()


def test_workflows_of_two_namespaces_do_not_compete(tmp_path):
    twins = [agent("a", {"tools": ["f"]}, namespace=name) for name in ("one", "two")]
    notes = Workspace.read([str(save(tmp_path / "app.yaml", *twins))]).validate()
    assert all("With no ModelBackend" in note for note in notes)
