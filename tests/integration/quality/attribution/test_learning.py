"""`shunter learn`, as a process."""

import json

from shunter.quality.attribution.recorded import log_of
from shunter.spec.formats.trajectory import Attribution
from tests.support.cli import shunter
from tests.support.factories import llm

CONFIRMED = Attribution(method="replay", step="a", confirmed=True)


async def test_the_commands_learn_from_a_routers_runs(yard):
    yard.chain(llm("a", "a {{ inputs.q }}"), llm("b", "{{ steps.a.output }}"))
    yard.answers["small"] |= {f"a {at}": "oops" for at in range(20)}
    runs = [await yard.wrong({"b": f"a {at}"}, str(at)) for at in range(20)]
    for run in runs:
        await yard.server.record(run, CONFIRMED)
    taught = [log for run in runs if not (log := log_of(await yard.server.run(run))).held_out]
    lines = (await shunter("learn", "examples", "--server", yard.url)).out.splitlines()
    assert 0 < len(lines) == len(taught) < 20
    assert json.loads(lines[0])["messages"][-1] == {"role": "assistant", "content": '{"step": 0}'}
    printed = (await shunter("learn", "profiles", "support", "--server", yard.url)).out
    assert "# 20 of small's 40 answers at write spoilt a run" in printed
