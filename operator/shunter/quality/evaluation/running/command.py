"""From the flags of `shunter eval` to its report."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from shunter.engine.detector import Detector, DetectorMissing, detector
from shunter.engine.http_ports import http_ports
from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.models.secrets import local_secrets
from shunter.quality.evaluation.gates import Thresholds, gated
from shunter.quality.evaluation.results import CaseResult, Report
from shunter.quality.evaluation.running.in_process import InProcess
from shunter.quality.evaluation.running.job import Job
from shunter.quality.evaluation.running.remote import Remote
from shunter.quality.evaluation.running.target import Target
from shunter.quality.evaluation.stand_ins import StandIns, stand_in_app
from shunter.quality.evaluation.suite import Suite, chosen, read_suite
from shunter.quality.evaluation.summary import summarise
from shunter.quality.jobs import GO_ON, forget, progress_shown, until_stopped
from shunter.quality.profiling.calls import BackendFailed, Calls, Limits
from shunter.quality.profiling.journal import Journal, open_journal
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.printing import printable
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.graph import Graph
from shunter.spec.kinds.language import lookup_order


@dataclass(frozen=True)
class Options:
    suite: Sequence[str]
    workspace: Workspace | None = None  # or else a server
    server: str | None = None
    name: str | None = None
    api_key: str | None = None
    tools_port: int | None = None
    backend: str | None = None
    judge: str | None = None
    languages: Sequence[str] = ()
    max_tasks: int | None = None
    concurrency: int = 4
    resume: Path | None = None
    feedback: bool = False
    thresholds: Thresholds = field(default_factory=Thresholds)

    @property
    def journal(self) -> Path:
        own = digest([list(self.suite), self.server, self.name, self.backend])
        return self.resume or Path(".shunter", "eval", f"{own}.jsonl")


async def evaluate(options: Options) -> Report:
    async with _prepared(options, options.journal) as (job, suite, target):
        results = await until_stopped(job.evaluate(options.judge))
        sent = (
            await _complain(target, suite, results) if options.feedback and isinstance(target, Remote) else []
        )
    if options.resume is None:  # the next job is to run afresh
        forget(options.journal)
    report = summarise(results)
    notes = [*suite.notes, *report.notes, *sent]
    if job.resumed:
        notes.append(f"{job.resumed} runs were resumed, not made again.")
    if not options.judge and any(c.layer == "semantic" for case in suite.cases for c in case.example.checks):
        notes.append("Rubrics were not judged; name a backend with --judge.")
    revisions = {name: target.release(name).revision for name in sorted({c.workflow for c in suite.cases})}
    return gated(report.model_copy(update={"notes": notes, "revisions": revisions}), options.thresholds)


async def self_test(options: Options) -> tuple[Suite, list[str]]:
    async with _prepared(options, None) as (job, suite, _):
        return suite, await job.self_test()


@asynccontextmanager
async def _prepared(options: Options, journal_path: Path | None) -> AsyncIterator[tuple[Job, Suite, Target]]:
    """All that can be checked is checked before the first call."""
    async with AsyncExitStack() as stack:
        target: InProcess | Remote
        if options.workspace:
            target = InProcess(options.workspace, options.backend)
            if options.judge:
                target.require_backend(options.judge)
        else:
            session = await stack.enter_async_context(new_session(reuse=False))
            target = Remote(session, options.server or "", options.api_key)
            await target.connect()
        suite = _read(options, target)
        languages = _detector(options, suite)
        journal = stack.enter_context(open_journal(journal_path)) if journal_path else Journal()
        if isinstance(target, InProcess) and options.workspace:
            secrets = local_secrets(options.workspace.secrets(target.namespace))
            ports = await stack.enter_async_context(http_ports(secrets))
            target.tools = StandIns(suite.tools, ports.tools) if suite.tools else ports.tools
            # Cases are limited, and calls are not: a wait here would count against a run's deadline.
            limits = Limits(concurrency=sys.maxsize, timed_calls=0)
            target.calls = Calls(target.endpoints, ports.models, target.tools, journal, limits)
            stack.push_async_callback(target.calls.close, wait=False)
        elif options.tools_port is not None:
            await stack.enter_async_context(
                listening(stand_in_app(suite.tools), "127.0.0.1", options.tools_port)
            )
        elif suite.tools:
            suite.notes.append(
                "The router called its own tools; --tools-port would serve the suite's replies."
            )
        progress = stack.enter_context(progress_shown())
        # Runs that met the router's own tools say nothing of runs that meet the suite's.
        place = (options.server or "") + (" with the suite's tools" if options.tools_port else "")
        job = Job(
            suite, target, journal, languages, place=place, concurrency=options.concurrency, progress=progress
        )
        try:
            yield job, suite, target
        except (BackendFailed, FatalError) as error:
            advice = f"\n{GO_ON}" if journal.entries and journal_path and GO_ON not in str(error) else ""
            raise FatalError(printable(str(error)) + advice) from None


def _read(options: Options, target: Target) -> Suite:
    graphs: dict[str, Graph] = {}

    def find(wanted: str | None) -> tuple[str, Graph]:
        if (name := chosen(wanted or options.name, target.names)) not in graphs:
            graphs[name] = build_graph(target.release(name).bundle.workflow, as_written=False)
            if not graphs[name].spec.outputs:
                raise LookupError(f'"{name}" has no outputs, so only its application can run it')
        return name, graphs[name]

    try:
        if options.name:
            find(options.name)
    except LookupError as error:
        raise FatalError(error.args[0]) from None
    suite = read_suite(options.suite, find).only(options.name)
    if not suite.cases:
        raise FatalError(f'the suite has no case for the workflow "{options.name}"')
    return suite.only(None, [_nearest(tag, suite) for tag in options.languages], options.max_tasks)


def _nearest(wanted: str, suite: Suite) -> str:
    """`ja-jp` finds cases in `ja`. A language that was left out unnoticed would pass every gate."""
    tags = sorted({case.example.language for case in suite.cases if case.example.language})
    if any(wanted in lookup_order(tag) for tag in tags):
        return wanted
    if wider := next((tag for tag in lookup_order(wanted) if tag in tags), None):
        return wider
    listed = ", ".join(tags[:40]) or "none"
    raise FatalError(f'the suite has no case in "{wanted[:40]}"; its languages are: {listed}')


def _detector(options: Options, suite: Suite) -> Detector | None:
    examples = (case.example for case in suite.cases)
    try:
        if any(example.language_of("output") and example.prose != [] for example in examples):
            return detector()
    except DetectorMissing as error:
        if options.thresholds.min_consistency is not None:
            raise FatalError(str(error)) from None
        suite.notes.append(f"Language consistency was not checked: {error}.")
    return None


async def _complain(router: Remote, suite: Suite, results: Sequence[CaseResult]) -> list[str]:
    taken = []
    for case, result in zip(suite.cases, results, strict=True):
        if result.run and (result.failed or result.strays):
            # Not the references: a replay is held to these word for word.
            good = case.example.expected
            outputs = suite.graphs[case.workflow].outputs
            taken.append(await router.complain(result.run, {k: v for k, v in good.items() if k in outputs}))
    lost = f" The router no longer had {taken.count(False)} more." if not all(taken) else ""
    return [f"{sum(taken)} failed runs were marked for attribution.{lost}"]
