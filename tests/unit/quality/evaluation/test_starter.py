"""The starter suite, run whole by the engine, with its own answers in place of a model's."""

import json
import re
from collections import Counter

import pytest

from shunter.engine.detector import detector
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.engine.workspace import Workspace
from shunter.models.completion import Completion, ToolUse
from shunter.quality.evaluation.scoring import CaseRun, Grader
from shunter.quality.evaluation.stand_ins import StandIns
from shunter.quality.evaluation.suite import read_suite
from tests.support.cli import EXAMPLES

STARTER = EXAMPLES / "starter"
LANGUAGES = ["en", "de", "es", "fr", "ru", "ja", "zh", "th"]


@pytest.fixture(scope="module")
def workflows():
    workspace = Workspace.read([str(STARTER / "workflows"), str(STARTER / "fleet.yaml")])
    return {loaded.bundle.name: loaded for loaded in workspace.load(workspace.workflows())}


@pytest.fixture(scope="module")
def suite(workflows):
    return read_suite([str(STARTER / "suite")], lambda name: (name, workflows[name].graph))


class Oracle:
    def __init__(self, answers):
        self.answers = answers

    async def complete(self, call):
        if "tools" in call.request.body and call.request.body["messages"][-1]["role"] != "tool":
            return Completion("", tool_uses=[ToolUse("1", "stock", json.dumps(self.answers["read"]))])
        if schema := call.request.body.get("response_format"):
            return Completion(json.dumps(self.answers[schema["json_schema"]["name"]]))
        return Completion(self.answers["reply"])


async def result_of(case, suite, workflows, changes=()):
    example, loaded = case.example, workflows[case.workflow]
    models = Oracle({**example.expected, **example.reference, **dict(changes)})
    run = Executor(
        loaded,
        RunRequest(example.inputs, language=example.language),
        Ports(models, StandIns(suite.tools, None)),
    )
    record = await run.execute()
    assert record.error is None, (case.id, record.error)
    assert any(step.tool_calls or (step.attempts and not step.backend) for step in record.steps.values())
    return Grader(loaded.graph, detector()).grade(case, CaseRun(record.to_json(), run.values))


def test_it_has_three_tasks_in_each_of_five_domains_in_eight_languages(suite):
    tasks = {case.item: case.example.domain for case in suite.cases}
    assert list(Counter(tasks.values()).values()) == [3] * 5
    assert [case.id for case in suite.cases] == [f"{task}/{tag}" for task in tasks for tag in LANGUAGES]
    assert {role for case in suite.cases for role in case.example.languages} == {"source", "output"}
    assert all("Model-written" in path.read_text()[:100] for path in (STARTER / "suite").glob("*.yaml"))


def test_each_text_is_in_the_language_that_its_case_says(suite):
    verdicts = Counter(
        detector().is_in(example.inputs[name], example.language_of(role))
        for example in (case.example for case in suite.cases)
        for name, role in (("request", "instruction"), ("document", "source"))
        if name in example.inputs
    )
    assert verdicts[False] == 0
    assert verdicts[True] > 0.85 * verdicts.total()


async def test_reference_answers_pass_and_wrong_ones_fail(suite, workflows):
    told = Counter()
    for case in suite.cases:
        result = await result_of(case, suite, workflows)
        assert (result.score, result.faults, result.unseen) == (1, [], []), case.id
        told.update(entry.right for entry in result.consistency)
        assert len(case.example.wrong) >= 2
        for wrong in case.example.wrong if case.example.language in ("de", "ja") else ():
            result = await result_of(case, suite, workflows, wrong)
            assert result.failed or result.strays, (case.id, wrong)
    assert told[True] > 0.9 * told.total()


async def test_the_english_reply_to_any_other_language_is_caught(suite, workflows):
    english = {case.item: case.example.reference for case in suite.cases if case.example.language == "en"}
    for case in suite.cases:
        if case.example.prose and case.example.language_of("output") == "ja":
            assert (await result_of(case, suite, workflows, english[case.item])).strays, case.id


async def test_the_manuals_task_and_workflow_work_as_written(workflows, tmp_path):
    for page, file in (("evaluation.md", "task.yaml"), ("languages.md", "workflow.yaml")):
        text = (EXAMPLES.parent / "docs" / page).read_text()
        (tmp_path / file).write_text(re.search(r"```yaml\n(.*?)```", text, re.S)[1])
    Workspace.read([str(tmp_path / "workflow.yaml"), str(STARTER / "fleet.yaml")]).validate()
    suite = read_suite([str(tmp_path)], lambda name: (name, workflows[name].graph))
    assert [(await result_of(case, suite, workflows)).score for case in suite.cases] == [1, 1]
