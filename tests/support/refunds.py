"""A suite of refund requests and its workflow, for `shunter eval`."""

import pytest

from shunter.engine.workspace import Workspace
from shunter.quality.evaluation.running.command import Options
from testbed.processes import closed_address
from tests.support.cli import save
from tests.support.factories import a_workflow, llm, tool

REPLIES = {
    "en": "We will refund you 36 euros for the broken mugs.",
    "de": "Wir erstatten Ihnen 36 Euro für die zerbrochenen Tassen.",
    "ja": "割れていた分として３６ユーロを返金いたします。",
}
MESSAGES = {"en": "Order 7 is broken", "de": "Bestellung 7 ist kaputt", "ja": "注文７が壊れています"}


def a_task(name="refund", **fields):
    return {
        "task": name,
        "domain": "commerce",
        "tools": {"/orders/7": {"refund": 36}, "/orders/8": {"refund": 5}},
        "expected": {"read": "7"},
        "checks": [{"of": "reply", "contains": [36]}, {"of": "reply", "rubric": "It refunds 36."}],
        "prose": ["reply"],
        "wrong": [{"reply": "5"}],
        "cases": [{"language": t, "message": MESSAGES[t], "reference.reply": REPLIES[t]} for t in MESSAGES],
    } | fields


def refunding(port=None, name="support", **using):
    address = f"127.0.0.1:{port}" if port else closed_address()
    return a_workflow(
        llm("read", "{{ inputs.message }}", "extract"),
        tool("order", f"http://{address}/orders/{{{{ steps.read.output }}}}"),
        llm("reply", "{{ inputs.message }}: {{ steps.order.output.refund }}", using=using),
        name=name,
    )


@pytest.fixture
def folder(rig, tmp_path, monkeypatch):
    """The model misreads the Japanese order number, and answers German in English."""
    monkeypatch.chdir(tmp_path)
    rig.answers |= {MESSAGES["en"]: "7", MESSAGES["de"]: "7", MESSAGES["ja"]: "8"}
    rig.answers |= {f"{MESSAGES[tag]}: 36": REPLIES[tag.replace("de", "en")] for tag in MESSAGES}
    rig.answers[f"{MESSAGES['ja']}: 5"] = "割れていた分として５ユーロを返金いたします。"
    save(tmp_path / "app.yaml", refunding(), *rig.fleet())
    save(tmp_path / "suite.yaml", a_task())
    return tmp_path


def in_process(**options):
    return Options(["suite.yaml"], Workspace.read(["app.yaml"]), **options)
