"""`shunter eval` on a workflow with a loop of several steps, and a fallback."""

import pytest

from shunter.quality.evaluation.running.command import Options, evaluate
from shunter.runtime.errors import FatalError
from shunter.simulation.mock.settings import Fault
from tests.support.cli import save
from tests.support.factories import a_workflow, llm
from tests.support.refunds import in_process

INNER = a_workflow(
    llm("a", "{{ inputs.x }}", using={"backend": "large"}, retry={"attempts": 1}, onError={"value": "'?'"}),
    name="inner",
)
LOOP = {
    "name": "sub",
    "workflow": {"name": "inner", "inputs": {"x": "{{ item }}"}},
    "forEach": {"items": "inputs.message | regex_split(' ')"},
}
OUTER = a_workflow(LOOP, outputs={"reply": "steps.sub.output | map(attribute='a') | join('-')"})
TASK = {
    "task": "join",
    "workflow": "support",
    "expected": {"reply": "one-two"},
    "cases": [{"language": "en", "message": "one two"}, {"language": "de", "message": "eins zwei"}],
}


async def test_a_loops_output_is_graded(rig, folder):
    save(folder / "app.yaml", OUTER, INNER, *rig.fleet())
    save(folder / "suite.yaml", TASK)
    report = await evaluate(in_process())
    assert {tag: group.score.mean for tag, group in report.languages.items()} == {"en": 1, "de": 0}


async def test_an_outage_behind_a_fallback_is_not_a_score(rig, folder):
    rig.apply(OUTER, INNER, *rig.fleet())
    save(folder / "suite.yaml", TASK)
    rig.large.inject(Fault(kind="status", status=503))
    with pytest.raises(FatalError, match="fell back after"):
        await evaluate(Options(["suite.yaml"], server=rig.url))
