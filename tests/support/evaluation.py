"""Suites read, and runs graded, with no process and no model."""

from shunter.engine.detector import detector
from shunter.quality.evaluation.results import CaseResult, StepResult
from shunter.quality.evaluation.scoring import CaseRun, Grader
from shunter.quality.evaluation.suite import chosen, read_suite
from tests.support.factories import a_workflow, graph_of, llm

TWO_STEPS = a_workflow(
    llm("read", "{{ inputs.message }}"),
    llm("reply", "{{ steps.read.output }}{{ inputs.notes | default('') }}"),
    outputs=["reply"],
)


def suite_of(folder, files, workflow=TWO_STEPS, read="."):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_suite([str(folder / read)], lambda name: (chosen(name, ["support"]), graph_of(workflow)))


def graded(suite, outputs, values=None, error=None, steps=None):
    case = suite.cases[0]
    entries = steps or [{"name": name, "status": "succeeded"} for name in suite.graphs["support"].nodes]
    reply = {"id": "run", "outputs": outputs, "steps": entries} | ({"error": error} if error else {})
    return Grader(suite.graphs["support"], detector()).grade(case, CaseRun(reply, values or {}))


def a_result(item, language, score, *, steps=None, **fields):
    steps = [StepResult(name=name, score=value) for name, value in (steps or {}).items()]
    return CaseResult(
        id=f"{item}/{language}",
        item=str(item),
        workflow="w",
        language=language,
        score=score,
        steps=steps,
        **fields,
    )
