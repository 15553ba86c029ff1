"""Runs and grades a suite's cases, a few at once. What has been run is kept, and is graded afresh."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from shunter.engine.detector import Detector
from shunter.models.call import ModelRequest
from shunter.models.errors import is_refusal
from shunter.quality.evaluation.judge import judge
from shunter.quality.evaluation.results import CaseResult, Judgement
from shunter.quality.evaluation.running.target import OUTAGES, PASSING, Target
from shunter.quality.evaluation.scoring import CaseRun, Grader
from shunter.quality.evaluation.suite import Case, Suite
from shunter.quality.profiling.calls import refused_all
from shunter.quality.profiling.journal import Journal
from shunter.quality.profiling.profiler import Progress
from shunter.runtime.errors import FatalError
from shunter.spec.errors import MID_ANSWER
from shunter.spec.formats.bundle import digest

T = TypeVar("T")
R = TypeVar("R")


class Job:
    def __init__(
        self,
        suite: Suite,
        target: Target,
        journal: Journal,
        detector: Detector | None,
        *,
        place: str = "",
        concurrency: int = 4,
        progress: Progress = lambda phase, done, total: None,
    ) -> None:
        """`place` tells one router's runs from another's."""
        self._suite, self._target, self._journal = suite, target, journal
        self._concurrency, self._progress = concurrency, progress
        self._graders = {name: Grader(graph, detector) for name, graph in suite.graphs.items()}
        self._setting = digest([place, suite.tools])
        self.resumed = 0

    async def evaluate(self, judged_by: str | None = None) -> list[CaseResult]:
        """Raises FatalError on an outage, or if every request is refused."""

        async def one(case: Case) -> CaseResult:
            outcome = await self._outcome(case, case.example.given)
            result = await self._grade(case, outcome)
            said = await self._judgements(case, outcome, judged_by) if judged_by else []
            return result.model_copy(update={"judgements": said})

        results = await self._each("cases", self._suite.cases, one)
        _require_answers(results, judged_by)
        return results

    async def self_test(self) -> list[str]:
        """What is wrong with the suite itself. Its own answers stand in for the models'."""

        async def faults(case: Case, answers: Mapping[str, Any]) -> list[str]:
            return (await self._grade(case, await self._outcome(case, answers))).faults

        async def one(case: Case) -> list[str]:
            example, graph = case.example, self._suite.graphs[case.workflow]
            where, good = (
                f"{example.file}:{example.line}: {case.id}",
                {**example.expected, **example.reference},
            )
            right = {**self._graders[case.workflow].by_step(good), **example.given}
            if lacking := [name for name, node in graph.nodes.items() if node.step.llm and name not in right]:
                return [f'{where}: step "{lacking[0]}" has no expected or reference answer']
            found = [f"{where}: its reference answers fail: {fault}" for fault in await faults(case, right)]
            for at, wrong in enumerate(example.wrong, 1):
                if not await faults(case, {**right, **wrong}):
                    found.append(f"{where}: wrong answer {at} passes")
            return found

        return [line for lines in await self._each("cases", self._suite.cases, one) for line in lines]

    async def _grade(self, case: Case, outcome: CaseRun) -> CaseResult:
        return await asyncio.to_thread(self._graders[case.workflow].grade, case, outcome)

    async def _outcome(self, case: Case, given: Mapping[str, Any]) -> CaseRun:
        example = case.example
        body = {"inputs": dict(example.inputs), "language": example.language, "given": dict(given)}
        key = "run " + digest([self._setting, self._target.release(case.workflow).revision, case.id, body])
        if key in self._journal.entries and _stands(self._journal.entries[key]["reply"]):
            self.resumed += 1
        else:
            outcome = await self._target.run(case.workflow, body)
            error = outcome.reply.get("error", {})
            code, message = error.get("code"), error.get("message", "")
            if code in OUTAGES and MID_ANSWER not in message and not is_refusal(code, message):
                raise FatalError(f"{case.id}: {message}")
            for step in outcome.reply.get("steps", ()):
                if step.get("backend") and step.get("fallback") in OUTAGES:
                    raise FatalError(f'{case.id}: step "{step["name"]}" fell back after {step["fallback"]}')
            self._journal.add(key, asdict(outcome))
        return CaseRun(**self._journal.entries[key])

    async def _judgements(self, case: Case, outcome: CaseRun, backend: str) -> list[Judgement]:
        async def ask(request: ModelRequest) -> str:
            model = self._target.model_of(backend)
            key = "verdict " + digest([self._setting, backend, model, request.body])
            if key not in self._journal.entries:
                self._journal.add(key, await self._target.ask(backend, request))
            return str(self._journal.entries[key])

        found = []
        # A run that failed has nothing to judge, and to count it would flatter the agreement.
        for check in () if "error" in outcome.reply else case.example.checks:
            if check.layer == "semantic" and check.subject in {*outcome.outputs, *outcome.values}:
                value = self._graders[case.workflow].value_of(check.subject, outcome)
                found.append(await judge(check, value, ask))
        return found

    async def _each(self, phase: str, jobs: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
        """After a failure no more is begun, and what is under way is finished and kept."""
        waiting, done, errors = iter(enumerate(jobs)), dict[int, R](), list[Exception]()

        async def worker() -> None:
            for at, job in waiting:
                try:
                    done[at] = await work(job)
                except Exception as error:  # noqa: BLE001 (it is raised below)
                    errors.append(error)
                if errors:
                    return
                self._progress(phase, len(done), len(jobs))

        self._progress(phase, 0, len(jobs))
        await asyncio.gather(*(worker() for _ in range(self._concurrency)))
        if errors:
            raise errors[0]
        return [done[at] for at in range(len(jobs))]


def _stands(reply: Mapping[str, Any]) -> bool:
    """Whether a run that was kept need not be made again."""
    if error := reply.get("error"):
        return error["code"] not in PASSING and not is_refusal(error["code"], error["message"])
    return all(step["status"] != "failed" for step in reply.get("steps", ()))  # or it made do without one


def _require_answers(results: Sequence[CaseResult], judged_by: str | None) -> None:
    if results and all(is_refusal(case.error_code, case.error or "") for case in results):
        first = results[0]
        raise FatalError(
            refused_all("the backends", len(results), f"{first.file}:{first.line}: {first.error}")
        )
    said = [judgement for case in results for judgement in case.judgements]
    if said and all(judgement.refused for judgement in said):
        raise FatalError(refused_all(f"the judge {judged_by}", len(said), said[0].said))
