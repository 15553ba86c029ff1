"""What a chat completion says, in the forms in which servers say it."""

import json

import pytest

from shunter.models.answers import json_text
from shunter.models.protocols.chat import ChatReader

NUT, BOLT = '{"sku":"nut"}', '{"sku":"bolt"}'


def read(*deltas, finish="stop", reasoning="Tagged", request=None, **last):
    reader = ChatReader("server", request or {})
    reader.reasoning = reasoning
    for delta in deltas:
        reader.feed(json.dumps({"choices": [{"delta": delta}]}).encode())
    reader.feed(json.dumps({"choices": [{"delta": {}, "finish_reason": finish}], **last}).encode())
    return reader.finish()


def head(own_id, arguments, **more):
    return {"id": own_id, "function": {"name": "stock", "arguments": arguments}, **more}


def rest(arguments, **more):
    return {"function": {"arguments": arguments}, **more}


TURNS = {
    "interleaved": [head("a", "", index=0), head("b", "", index=1), rest(BOLT, index=1), rest(NUT, index=0)],
    "one index": [head("a", NUT, index=0), head("b", "", index=0), rest(BOLT, index=0)],
    "no index": [head("a", ""), rest(NUT), head("b", "", index=None), rest(BOLT, index=None)],
    "no id": [head(None, NUT, index=0), head("", BOLT, index=1)],
    "neither": [head(None, NUT), head(None, BOLT)],
    "one id": [head("a", "", index=0), head("a", BOLT, index=1), rest(NUT, id="a", index=0)],
    "one index and no id": [head("", NUT, index=0), head("", BOLT, index=0)],
    "one id and no index": [head("a", NUT), head("a", BOLT)],
    "all repeated": [head("a", NUT[:4], index=0), head("a", NUT[4:], index=0), head("b", BOLT, index=1)],
}


@pytest.mark.parametrize("calls", TURNS.values(), ids=TURNS.keys())
def test_two_tool_calls_stay_two_however_they_are_numbered(calls):
    uses = read(*({"tool_calls": [call]} for call in calls)).tool_uses
    assert [use.arguments for use in uses] == [NUT, BOLT]
    assert uses[0].id != uses[1].id


def test_what_came_beside_a_call_is_kept_to_go_back():
    seal = {"google": {"thought_signature": "c2VhbA=="}}
    reply = read(
        {"reasoning_content": "I need ", "reasoning_details": [1]},
        {"reasoning_content": "stock.", "reasoning_details": [2]},
        {"content": "<think>x</think>Wait.", "tool_calls": [head("a", NUT, extra_content=seal)]},
    )
    assert reply.echo == {
        "content": "<think>x</think>Wait.",
        "reasoning_content": "I need stock.",
        "reasoning_details": [1, 2],
    }
    assert reply.tool_uses[0].extra == {"extra_content": seal}


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 50},
        {"input_tokens": 100, "output_tokens": 50},
        {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 150},
        {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "completion_tokens_details": {"reasoning_tokens": 40},
        },
        {
            "prompt_tokens": 100,
            "completion_tokens": 50,
            "completion_tokens_details": {"reasoning_tokens": 40},
        },
    ],
)
@pytest.mark.parametrize(
    "place", [lambda usage: {"usage": usage}, lambda usage: {"x_groq": {"usage": usage}}]
)
def test_every_token_is_counted_once(usage, place):
    reply = read({"content": "x"}, **place(usage))
    assert (reply.input_tokens, reply.output_tokens) == (100, 50)


def test_an_empty_text_is_an_answer_and_no_text_is_none():
    assert not read({"content": ""}).unanswered
    assert read({"content": None}).unanswered


def test_an_open_backend_whose_server_parts_the_reasoning_itself_loses_no_answer():
    assert read({"reasoning": "sum it"}, {"content": "42"}, reasoning="Open").text == "42"


def test_an_open_backend_that_is_held_to_a_schema_loses_no_answer():
    assert read({"content": NUT}, reasoning="Open", request={"response_format": {}}).text == NUT


@pytest.mark.parametrize(
    "form", ["%s", "```json\n%s\n```", "```\n%s\n```\n", "```JSON\n%s```", "Here:\n```json\n%s\n```\nDone."]
)
def test_json_is_found_in_a_fence_and_a_fence_in_json_is_left(form):
    text = json.dumps({"tip": "run\n```sh\nls\n```"})
    assert json_text(form % text) == text


@pytest.mark.parametrize(("arguments", "cut"), [("", True), (NUT[:5], True), (NUT, False)])
def test_a_call_that_ends_at_the_token_limit_is_cut_whatever_the_finish_reason(arguments, cut):
    usage = {"prompt_tokens": 9, "completion_tokens": 20}
    reply = read(
        {"tool_calls": [head("a", arguments)]}, finish="tool_calls", request={"max_tokens": 20}, usage=usage
    )
    assert reply.truncated is cut
