"""Cases run by the engine in this process. Models are called as `shunter profile` calls them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports, Tools
from shunter.engine.run import Executor
from shunter.engine.workspace import Workspace
from shunter.models.call import ModelRequest
from shunter.models.errors import is_refusal
from shunter.quality.evaluation.judge import Refused
from shunter.quality.evaluation.scoring import CaseRun
from shunter.quality.profiling.calls import Calls, Journalled
from shunter.router.replies import failure_body
from shunter.router.requests import parse_run_request
from shunter.runtime.errors import FatalError
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Release
from shunter.spec.kinds.problems import suggestion
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.workflow import AgentWorkflow, Objective

_PATIENT = Step.model_construct(name="")  # its timeout and retries, the defaults, are those of each call


class InProcess:
    calls: Calls
    tools: Tools

    def __init__(self, workspace: Workspace, backend: str | None) -> None:
        """With `backend`, every model step runs on it alone."""
        self.namespace = workspace.sole_namespace(workspace.workflows())
        self.endpoints = workspace.view(self.namespace).endpoints
        if backend is not None:
            self.require_backend(backend)
            alone = [_all_on(workflow, backend) for workflow in workspace.manifests.workflows]
            workspace = replace(workspace, manifests=replace(workspace.manifests, workflows=alone))
        self._workspace, self._workflows = workspace, dict[str, LoadedWorkflow]()
        self.names = [workflow.name for workflow in workspace.workflows()]

    def require_backend(self, name: str) -> None:
        if name not in self.endpoints:
            raise FatalError(f'the files hold no ModelBackend "{name}"{suggestion(name, self.endpoints)}')

    def release(self, workflow: str) -> Release:
        if workflow not in self._workflows:
            (self._workflows[workflow],) = self._workspace.load(self._workspace.workflows(workflow))
        return self._workflows[workflow].release

    def model_of(self, backend: str) -> str | None:
        return self.endpoints[backend].edition

    async def run(self, workflow: str, body: Mapping[str, Any]) -> CaseRun:
        # Each run has traffic of its own, so that our own queue is not taken for load and changes no plan.
        try:
            run = Executor(
                self._workflows[workflow],
                parse_run_request(body),
                Ports(Journalled(self.calls, _PATIENT), self.tools),
            )
        except RunError as error:
            return CaseRun(failure_body(error))
        record = await run.execute()
        return CaseRun(failure_body(record.error, record) if record.error else record.to_json(), run.values)

    async def ask(self, backend: str, request: ModelRequest) -> str:
        reply = await self.calls.ask(backend, request, _PATIENT)
        if is_refusal(reply.fault, reply.text):
            raise Refused(reply.text)
        return "" if reply.fault else reply.text


def _all_on(workflow: AgentWorkflow, backend: str) -> AgentWorkflow:
    def alone(step: Step) -> Step:
        freed = {"backend": None, "backends": [], "verifiers": ["none"], "promise": None}
        return step.model_copy(update={"llm": step.llm.model_copy(update=freed)}) if step.llm else step

    spec = workflow.spec
    changes = {
        "backends": [backend],
        "objective": Objective(),
        "steps": list(map(alone, spec.steps)),
        "templates": list(map(alone, spec.templates)),
    }
    return workflow.model_copy(update={"spec": spec.model_copy(update=changes)})
