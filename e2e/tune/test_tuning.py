"""`shunter learn judge` on SmolLM2 135M, and its adapter under real vLLM.

The logs are made up, and the lesson is one that a tiny model can learn in minutes on a CPU. This shows that
the path works, and nothing about how good a tuned judge is.
"""

import json
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.formats.files import read_logs
from shunter.quality.attribution.judge import Judge
from testbed.models import SMALL
from testbed.vllm.server import serve

pytestmark = pytest.mark.timeout(1800)


def a_log(at: int) -> dict[str, object]:
    said = {"planner": "Add them.", "adder": f"{at} + 2 = {at + 3}", "writer": f"It is {at + 3}."}
    history = [{"name": name, "content": text} for name, text in said.items()]
    return {"question": f"{at} + 2?", "history": history, "mistake_agent": "adder", "mistake_step": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("tune")
    (folder / "logs.jsonl").write_text("\n".join(json.dumps(a_log(at)) for at in range(22)))
    command = [
        sys.executable,
        "-m",
        "shunter",
        "learn",
        "judge",
        f"--base=HuggingFaceTB/{SMALL}",
        "--epochs=1",
    ]
    subprocess.run([*command, "-f", folder / "logs.jsonl", "--out", folder / "adapter"], check=True)
    return folder


def test_the_adapter_reloads_and_changes_held_out_predictions(folder: Path) -> None:
    report = json.loads((folder / "adapter" / "report.json").read_text())
    assert report["changedPredictions"] > 0
    assert report["tunedAccuracy"] > report["currentAccuracy"]


async def test_vllm_serves_the_adapter(folder: Path) -> None:
    log = next(log for log in read_logs([str(folder / "logs.jsonl")]) if log.held_out)
    with serve("--enable-lora", f"--lora-modules=judge={folder / 'adapter'}") as vllm:
        async with aiohttp.ClientSession() as session:
            judges = (
                Judge(HttpChat(session, vllm.server.base_url, m), evaluators=False) for m in (SMALL, "judge")
            )
            base, tuned = [(await judge.attribute(log, Budget())).votes[0].step for judge in judges]
    assert base != tuned == "1"
