import json

import aiohttp
from aiohttp import web

from benchmarks import zeroeval
from benchmarks.attribution import seeded, who_and_when
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.judge import Judge
from tests.support.datasets import save_zeroeval


async def measured(folder, strong):
    save_zeroeval(folder, {"weak": 0.5, "strong": strong})
    ladder = list(zeroeval.read(folder, "crux", ("weak", "strong")).values())
    return (await seeded.measure({"crux": ladder}, workflows=3, runs_each=1, seed=1))["settings"]


async def test_a_perfect_stronger_model_confirms_every_fault(tmp_path):
    for scores in (await measured(tmp_path, 1.0)).values():
        assert (scores["confirmed_share"], scores["confirmed_precision"]) == (1, 1)


async def test_one_that_is_no_stronger_confirms_none(tmp_path):
    scores = (await measured(tmp_path, 0.5))[seeded.PLAIN]
    assert (scores["confirmed_share"], scores["abstained_share"]) == (0, 1)


async def test_a_judge_is_scored_beside_the_constant_guesses(rig, tmp_path):
    (folder := tmp_path / "Who&When" / "Hand-Crafted").mkdir(parents=True)
    history = [{"role": role, "content": "text"} for role in ("human", "Planner (thought)", "WebSurfer")]
    for at, (agent, step) in enumerate([("Websurfer", "2"), ("Planner", "1"), ("Planner", "1")]):
        log = {"question": "q", "history": history, "mistake_agent": agent, "mistake_step": step}
        (folder / f"{at}.json").write_text(json.dumps(log))
    reply = {"choices": [{"message": {"content": '{"step": 2}'}}], "usage": {"prompt_tokens": 7}}
    rig.tool.script += [web.json_response(reply) for _ in range(3)]
    async with aiohttp.ClientSession() as session:
        judges = {"judge": Judge(HttpChat(session, rig.tool_url, "m"), evaluators=False)}
        found = await who_and_when.measure(who_and_when.read(who_and_when.find(tmp_path)), judges, None)
    methods = found["Hand-Crafted"]["methods"]
    assert list(methods["judge"].values()) == [1 / 3, 1 / 3, 0, 7]
    assert methods["always Planner and step 1"]["step_accuracy"] == 2 / 3
