"""Whether two answers part, and which recorded calls may be made again."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.models.repeating import NotComparable, request_of
from shunter.quality.attribution.comparing import parting
from shunter.spec.formats.trajectory import Step


def calls(*uses, said=""):
    return {"content": said, "toolCalls": [{"name": name, "arguments": given} for name, given in uses]}


def a_call(api="responses", cut=(), **request):
    content = {"api": api, "prompt": [], "request": request, "output": "", "cut": list(cut)}
    return Step(name="call_1", agent="call_1", status="succeeded", content=content)


@pytest.mark.parametrize(
    ("recorded", "answer", "found"),
    [
        ("Billing.", "billing", "none"),
        ("41", "42", "value"),
        ('{"a": 1, "b": 2}', '{"b":2,"a":1}', "none"),
        (json.dumps({"a": "x" * 99}), '{"a": "y"}', "value"),
        ("Your order left our warehouse in Oslo this morning.", "It left Oslo today.", "wording"),
        (calls(("f", '{"a": 1}'), said="Let me see."), calls(("f", '{"a":1}')), "none"),
        (calls(("f", "")), calls(("f", "{}")), "none"),
        (calls(("f", '{"a": 1}')), calls(("f", '{"a": 2}')), "tools"),
        (calls(("f", "{}")), calls(("g", "{}")), "tools"),
        ("I do not know.", calls(("f", "{}")), "tools"),
        ("Ask [redacted]", "Ask Jo", None),
    ],
)
def test_answers_part_in_their_tools_their_value_or_only_their_words(recorded, answer, found):
    assert parting(recorded, answer) == found


@given(st.lists(st.tuples(st.sampled_from("fg"), st.dictionaries(st.sampled_from("abc"), st.integers(0, 3)))))
def test_the_order_of_calls_and_of_their_arguments_makes_no_difference(uses):
    one = calls(*((name, json.dumps(given)) for name, given in uses))
    other = calls(*((name, json.dumps(dict(reversed(given.items())))) for name, given in reversed(uses)))
    assert parting(one, other) == "none"


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (a_call(tools=[{"type": "mcp"}]), "might run"),
        (a_call("messages", tools=[{"type": "web_search_20250305"}]), "might run"),
        (a_call("messages", mcp_servers=[{}]), "might run"),
        (a_call("chat", web_search_options={}), "might run"),
        (a_call(conversation="c"), "held by a server"),
        (a_call(previous_response_id="r"), "held by a server"),
        (a_call("chat", cut=["prompt"]), "cut"),
        (a_call(None), "not recorded"),
    ],
)
def test_a_call_is_not_made_again_if_it_could_act_or_is_not_whole(step, cause):
    with pytest.raises(NotComparable, match=cause):
        request_of(step)


def test_a_server_is_told_to_keep_nothing():
    assert request_of(a_call(input="Hi", store=True, background=True)).body == {"input": "Hi", "store": False}
