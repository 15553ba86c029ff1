"""The example of a code step, with its own tool."""

import json
import re
import runpy

from ruamel.yaml import YAML

from testbed.processes import closed_address
from tests.support.cli import EXAMPLES

FOLDER = EXAMPLES / "code-step"


def lines(price):
    return json.dumps({"lines": [{"kind": "food", "count": 3, "price": price}]})


async def quote(rig, url):
    text = (FOLDER / "workflow.yaml").read_text().replace("http://127.0.0.1:8400", url)
    rig.apply(YAML(typ="safe").load(text))
    return await rig.run({"order": "Three loaves"}, "quote")


async def test_the_code_adds_up_and_its_complaint_mends_the_models_answer(rig):
    class Answers(dict):
        def get(self, prompt, default):
            return lines("2.10" if "is no price" in prompt else "2,10 EUR")

    rig.answers = Answers()
    reply = await quote(rig, await rig.serve(runpy.run_path(str(FOLDER / "tool.py"))["app"]))
    assert re.fullmatch(r"6\.74 EUR with VAT, as of \d{4}-\d\d-\d\d\.", reply.body["outputs"]["quote"])
    assert len(reply.body["repairs"]) == 1


async def test_the_run_goes_on_while_the_tool_is_down(rig):
    rig.answers["Three loaves"] = lines("2.10")
    reply = await quote(rig, f"http://{closed_address()}")
    assert reply.body["outputs"]["quote"].startswith("We will send you a price, as of")
