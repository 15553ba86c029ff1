import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.comparison.agreement import conclude_alike, conclusion, difference, is_well_formed
from shunter.comparison.judge import differs
from shunter.engine.disagreement import step_difference
from shunter.spec.graph.templates import Scope
from tests.support.factories import a_workflow, graph_of, llm
from tests.support.properties import seeded

PROSE, REWORDED = "Your parcel left our warehouse this morning.", "We sent the parcel out earlier today."


def calling(name, **arguments):
    return {"content": "", "toolCalls": [{"name": name, "arguments": json.dumps(arguments)}]}


def outcome(reference, answer):
    found = difference(reference, answer)
    return "same" if found.is_none else "judged" if found.prose else "differs"


@pytest.mark.parametrize(
    ("reference", "answer", "expected"),
    [
        ("Billing.", "billing", "same"),
        ("billing", "The topic of this ticket is billing.", "differs"),
        ("1,200", "1200", "same"),
        (PROSE, REWORDED, "judged"),
        (PROSE, "", "differs"),
        ("荷物は今朝、倉庫から発送されました。", "本日、お荷物を発送いたしました。", "judged"),
        ('{"a": 1, "b": [1, 2]}', '```json\n{"b": [1, 2], "a": 1.0}\n```', "same"),
        ('{"a": [1, 2]}', '{"a": [2, 1]}', "differs"),
        ('{"a": 1}', '{"a": 1, "b": 2}', "differs"),
        ('{"a": 1}', '{"a": 1', "differs"),
        ('{"code": "aB1"}', '{"code": "AB1"}', "differs"),
        (
            json.dumps({"reasoning": PROSE, "answer": 4}),
            json.dumps({"reasoning": REWORDED, "answer": 4}),
            "same",
        ),
        (json.dumps({"reasoning": PROSE}), json.dumps({"reasoning": REWORDED}), "judged"),
        (json.dumps({"reply": PROSE, "refund": 4}), json.dumps({"reply": REWORDED, "refund": 4}), "judged"),
        (json.dumps({"reply": PROSE, "refund": 4}), json.dumps({"reply": REWORDED, "refund": 5}), "differs"),
        (f"{PROSE} The answer is (B).", f"{REWORDED} So the answer is (B) then.", "same"),
        (f"{PROSE} The answer is (B).", f"{PROSE} The answer is (C).", "differs"),
        (f"{PROSE} The answer is (B).", PROSE, "differs"),
        (calling("mail", to="ann", body=PROSE), calling("mail", to="ann", body=REWORDED), "judged"),
        (calling("mail", to="ann", body=PROSE), calling("mail", to="bo", body=PROSE), "differs"),
        (calling("mail"), PROSE, "differs"),
    ],
)
def test_answers_are_compared_as_suits_their_form(reference, answer, expected):
    assert outcome(reference, answer) == expected


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ("The closest answer is 62 men. The answer is (G).\n", "G"),
        ("So we get \\boxed{\\frac{1}{2}} in the end.", "\\frac{1}{2}"),
        ("Three and four.\n#### 7", "7"),
        ("**Answer:** 42", "42"),
        ("The answer is that we do not yet know it.", None),
        ("#### A heading", None),
    ],
)
def test_a_worked_answer_has_its_conclusion_at_the_end(text, stated):
    assert conclusion(text) == stated


def test_broken_json_differs_from_whole_json_and_may_yet_conclude_alike():
    whole, broken = (
        '{"why": "so", "answer": "18"}',
        '{"why": "a line\nand more of this text", "answer": "$18"}',
    )
    assert outcome(whole, broken) == "differs"
    assert conclude_alike(whole, broken)
    assert not is_well_formed(broken)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@seeded()
@given(JSON, JSON)
def test_any_answer_agrees_with_itself_and_any_two_can_be_compared(one, other):
    assert difference(one, one).is_none
    assert difference(json.dumps(one), json.dumps(one, indent=2)).is_none
    assert difference(one, other).kind in ("none", "tools", "value", "wording")


async def test_a_judge_that_favours_one_order_finds_a_difference():
    async def ask(request):
        return "yes" if f'Answer A: "{PROSE}"' in request.body["messages"][-1]["content"] else "no"

    assert await differs(difference(PROSE, REWORDED), "Where is it?", ask)


@pytest.mark.parametrize(
    ("using", "reference", "answer", "same"),
    [
        ({"compare": "output[:1]"}, "A, since", "A, because", True),
        ({"check": {"expression": "output != 'x'"}}, "x", "y", True),
        ({"check": {"expression": "output != 'x'"}}, "y", "x", False),
        ({"check": {"expression": "output != 'x'"}}, "y", "z", False),
    ],
)
def test_a_steps_own_check_and_compare_are_used(using, reference, answer, same):
    node = graph_of(a_workflow(llm("a", using=using))).nodes["a"]
    assert step_difference(node, Scope({}), reference, answer).is_none is same
