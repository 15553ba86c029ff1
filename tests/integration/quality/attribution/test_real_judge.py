"""The judge, on a real model."""

import aiohttp

from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.judge import Judge
from tests.support.blame import a_log

LOG = a_log("Two apples.", "Let me see.\n2 + 2  is 5.", "The answer is 5.")


async def judged(chat, log=LOG, calls=1000, **options):
    return await Judge(chat, **options).attribute(log, Budget(calls))


async def test_a_real_model_gives_a_verdict_that_can_be_read(real_models):
    async with aiohttp.ClientSession() as session:
        found = await judged(HttpChat(session, real_models.small.base_url, None), evaluators=False)
    assert (found.calls, len(found.votes)) == (1, 1), (
        "a second call means that the first reply was unreadable"
    )
