import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.chat import HttpChat, api_root
from shunter.quality.attribution.judge import Judge, JudgeUnavailable
from shunter.quality.attribution.prompts import BYTES_PER_TOKEN, Reading
from shunter.quality.attribution.verdicts import read_verdict
from shunter.runtime.errors import FatalError
from tests.support.blame import Scripted, a_log, finds, says
from tests.support.properties import seeded
from tests.support.scripted import chat_reply

LOG = a_log("Two apples.", "Let me see.\n2 + 2  is 5.", "The answer is 5.")


def long_log(at):
    texts = [f"Line {n} of the work. " * 60 for n in range(30)]
    texts[at] = "Filler.\n" * 2000 + "BLUNDER"
    return a_log(*texts)


async def judged(chat, log=LOG, calls=1000, **options):
    return await Judge(chat, **options).attribute(log, Budget(calls))


async def test_one_sure_evaluator_outweighs_two_doubtful_ones():
    chat = Scripted(
        says(2, 0.3, "answer is"), says(1, 0.9, "2 + 2 is 5"), says(2, 0.3, "answer is"), says(None)
    )
    found = await judged(chat)
    assert (found.agent, found.step, found.confidence, found.calls) == ("agent1", "s1", 0.225, 4)
    assert [vote.evaluator for vote in found.votes] == ["judge", "correctness", "completeness", "consistency"]
    assert [(cited.line, cited.quote) for cited in found.evidence] == [(3, "2 + 2  is 5")]
    assert not any("it is wrong" in text for text in chat.texts), "an evaluator saw another's reply"


async def test_an_invented_quote_is_dropped_and_halves_its_vote():
    found = await judged(Scripted(says(1, 0.8, "The answer is 5.")), evaluators=False)
    assert (found.step, found.evidence, found.confidence) == ("s1", [], 0.4)


async def test_it_abstains_when_most_evaluators_do():
    found = await judged(Scripted(says(1), says(None, reason="all looks well")))
    assert (found.abstained, found.step) == (True, None)
    assert "all looks well" in found.reason


@pytest.mark.parametrize(
    "reply",
    [
        'Sure!\n```json\n{"Step": "1", "confidence": "80%"}\n```',
        '<think>{"step": 2}</think>{"step": 1.0, "confidence": 80}',
        '{"step": 1, "confidence": 0.8, "quote": "cut sho',
        "**Agent Name:** agent1\n**Step Number:** 1\nConfidence: 0.8",
        "{'step': 'Step 1', 'confidence': 0.8}",
    ],
)
def test_untidy_replies_are_read(reply):
    verdict = read_verdict(reply, range(3))
    assert (verdict.index, verdict.confidence) == (1, 0.8)


@pytest.mark.parametrize(
    "reply", ["", "[]", says(7), says(True), says([1]), '{"step": 1e999}', '{"a":' * 9000]
)
async def test_a_malformed_reply_is_asked_for_once_more(reply):
    assert (await judged(Scripted(reply, says(1)), evaluators=False)).step == "s1"
    found = await judged(Scripted(reply), evaluators=False)
    assert (found.abstained, found.calls) == (True, 2)


@seeded()
@given(
    st.text() | st.builds(says, st.integers(-2, 4), st.floats() | st.text(), st.text(), st.none() | st.text())
)
def test_no_reply_yields_a_step_or_a_confidence_out_of_range(reply):
    verdict = read_verdict(reply, range(3))
    assert verdict is None or (verdict.index in (None, 0, 1, 2) and 0 <= verdict.confidence <= 1)


@seeded()
@given(st.lists(st.tuples(st.text("a語\n", max_size=9), st.integers(0, 300)), min_size=2, max_size=6))
def test_every_byte_of_a_log_is_in_a_question_that_fits(repeats):
    task, *texts = (text * times for text, times in repeats)
    reading = Reading(a_log(*texts, task=task), 768)
    for at, text in enumerate(texts):
        assert "".join(piece.text for piece in reading.pieces if piece.index == at) == text
    rest = "".join(piece.text for piece in reading.pieces if piece.index < 0)
    for window in reading.windows():
        messages = reading.which(window, "completeness").messages
        assert task.removesuffix(rest) in messages[1]["content"]
        assert sum(len(message["content"].encode()) for message in messages) <= (768 - 200) * BYTES_PER_TOKEN


@pytest.mark.parametrize("step_by_step", [False, True])
@pytest.mark.parametrize("at", [0, 14, 29])
async def test_a_fault_is_found_anywhere_in_a_log_far_longer_than_the_context(at, step_by_step):
    chat = Scripted(finds("BLUNDER"))
    found = await judged(chat, long_log(at), context_tokens=2048, step_by_step=step_by_step, evaluators=False)
    assert (found.step, found.evidence[0].line) == (f"s{at}", at + 2001)


async def test_suspects_from_different_windows_are_read_side_by_side():
    def eager(question):
        sure = finds("BLUNDER")(question)
        return says(question.allowed[0], 1.0) if "null" in sure else sure

    assert (await judged(Scripted(eager), long_log(20), context_tokens=2048, evaluators=False)).step == "s20"


async def test_step_by_step_stops_at_the_first_fault_and_never_looks_ahead():
    chat = Scripted(finds("is 5"))
    assert (await judged(chat, step_by_step=True, evaluators=False)).step == "s1"
    assert len(chat.questions) == 2
    assert not any("The answer" in text for text in chat.texts)


async def test_a_log_that_was_not_all_read_says_so():
    found = await judged(Scripted(finds("BLUNDER")), long_log(29), calls=3, context_tokens=2048)
    assert (found.abstained, found.calls) == (True, 3)
    assert "budget ran out" in found.reason


async def test_a_server_with_less_context_than_was_said_gets_smaller_pieces(rig):
    server = await rig.simulate("narrow", context_tokens=2000)
    async with aiohttp.ClientSession() as session:
        chat = HttpChat(session, rig.urls["narrow"], None)
        found = await judged(chat, long_log(3), evaluators=False)
    assert found.calls == server.received
    assert chat.server.input_tokens > 10_000, "it read the whole log"


async def test_a_server_with_no_structured_output_is_asked_plainly(rig):
    rig.tool.script += [web.json_response({"error": "no response_format"}, status=400), chat_reply(says(1))]
    async with aiohttp.ClientSession() as session:
        assert (await judged(HttpChat(session, rig.tool_url, "m"), evaluators=False)).step == "s1"
        rig.tool.script.append(web.json_response({"error": {"message": "bad key"}}, status=401))
        with pytest.raises(JudgeUnavailable, match="401: bad key"):
            await judged(HttpChat(session, rig.tool_url, "m"))
    assert [b"response_format" in call.body for call in rig.tool.calls] == [True, False, True]


def test_a_server_is_named_as_people_type_it():
    assert {api_root(url) for url in ("h:1", " http://h:1/ ", "h:1/v1/chat/completions")} == {"http://h:1/v1"}
    for url in ("http://", "", "ftp://h", "http://me:secret@h"):
        with pytest.raises(FatalError, match="must look like"):
            api_root(url)
