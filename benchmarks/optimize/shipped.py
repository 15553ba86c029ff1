"""The shipped path, from recorded calls to routed answers. Only the HTTP hops are left out."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from benchmarks.optimize.recorded import Question, Traffic
from shunter.engine.context import RunContext, new_state
from shunter.engine.language import UNSTATED
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.planned_step import PlannedStep
from shunter.engine.ports import Ports
from shunter.engine.record import StepRecord
from shunter.engine.workspace import Workspace
from shunter.models.call import ModelRequest
from shunter.planner.compile import Compiled
from shunter.quality.optimizing.courtesy import Purse
from shunter.quality.optimizing.discovery import find_steps
from shunter.quality.optimizing.found import Findings
from shunter.quality.optimizing.optimizer import Optimizer
from shunter.quality.optimizing.settings import Settings
from shunter.quality.profiling.calls import Calls, Limits
from shunter.quality.profiling.journal import Journal
from shunter.router.app_call import AppCall
from shunter.router.sink import HttpSink
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.trajectory import NO_REVISION, UNTAGGED, Feedback, Step, StepContent, Trajectory
from shunter.spec.graph.matching import Matcher
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.base import API_VERSION

# The other verifiers sample a model again or show it an answer, and no reply to that was recorded.
VERIFIERS = ("cascade",)


def findings_of(
    traffic: Traffic, questions: Mapping[int, Question], labelled: Sequence[int] = ()
) -> Findings:
    """Each question is a run of one call to the largest model. Feedback gives the labels."""
    largest, with_labels = traffic.largest, set(labelled)

    def run(number: int, question: Question) -> Trajectory:
        answer = question.answers[largest]
        content = StepContent(api="chat", prompt=_messages(question), request={}, output=answer.output)
        call = Step(
            name="call_1",
            agent="call_1",
            status="succeeded",
            backend=largest,
            verifier="none",
            iterations=1,
            input_tokens=len(question.prompt),
            output_tokens=len(answer.output),
            cost=traffic.cost(question, largest),
            content=content,
        )
        told = (
            Feedback(ok=answer.correct, expected={"answer": question.gold}) if number in with_labels else None
        )
        return Trajectory(
            id=str(number),
            workflow=UNTAGGED,
            revision=NO_REVISION,
            status="succeeded",
            started_at=number,
            by_application=True,
            steps=[call],
            feedback=told,
        )

    fleet = {backend.name: backend.spec for backend in traffic.backends()}
    return find_steps([run(*pair) for pair in questions.items()], (), fleet, namespace="default")


def calls_to(traffic: Traffic) -> Calls:
    endpoints = {backend.name: Endpoint.of(backend.spec) for backend in traffic.backends()}
    return Calls(endpoints, traffic, traffic, Journal(), Limits(timed_calls=0))


async def optimized(traffic: Traffic, findings: Findings) -> Compiled:
    """With no bound on disagreement, so that the Profile holds the whole frontier for the planner."""
    with TemporaryDirectory() as folder:
        fleet = [
            {
                "apiVersion": API_VERSION,
                "kind": one.kind,
                "metadata": {"name": one.name},
                "spec": one.spec.to_json(),
            }
            for one in traffic.backends()
        ]
        Path(folder, "fleet.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": fleet})
        )
        settings = Settings(
            Path(folder), 1, samples=len(traffic.questions), backends=list(traffic.sizes), verifiers=VERIFIERS
        )
        optimizer = Optimizer(Workspace.read([folder]), traffic.backends(), settings)
        proposed = await optimizer.propose(findings, calls_to(traffic), Purse({}, float), lambda *_: None)
        for name, text in proposed.files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        workspace = Workspace.read([folder])
        return workspace.compile(workspace.workflows())[0]


@dataclass(frozen=True)
class Routed:
    backend: str  # whose answer was given
    cost: float
    seconds: float  # of CPU, for matching, choosing, the calls and all the gates


class Routing:
    def __init__(self, traffic: Traffic, compiled: Compiled) -> None:
        self._traffic, self._loaded = traffic, LoadedWorkflow(compiled.release)
        self._matcher, self._ports = Matcher(self._loaded.patterns), Ports(traffic, traffic)
        self._graph = self._loaded.request_graphs.get(list(self._loaded.graph.outputs), None)

    def step_of(self, question: Question) -> str | None:
        call = AppCall(self._request(question), {}, cast(HttpSink, None))  # nothing is sent to a caller
        claims = self._matcher.claimants(call.traits(with_user=True))
        return claims[0][1] if len(claims) == 1 else None

    async def answer(self, run: str, question: Question, key: str) -> Routed:
        """On the option with that key."""
        began, step, loaded = time.thread_time(), self.step_of(question), self._loaded
        assert step is not None
        context = RunContext(
            loaded, self._graph, self._ports, new_state(loaded, self._graph, {}, UNSTATED, run)
        )
        context.selector.impose({step: self._graph.plan_set.picks[step][key]})
        record = StepRecord(step)
        planned = PlannedStep(
            context, loaded.graph.nodes[step], record, context.selector.choose(step, context.clock())
        )
        try:
            backend = (await planned.answer(Scope({}), request=self._request(question))).backend
        except RunError as error:  # such as an empty answer, which the scorer counts as wrong
            backend = error.backend or self._traffic.largest
        return Routed(backend, record.cost, time.thread_time() - began)

    def _request(self, question: Question) -> ModelRequest:
        return ModelRequest({"model": self._traffic.largest, "messages": _messages(question)})


def _messages(question: Question) -> list[Any]:
    return [{"role": "user", "content": question.prompt}]
