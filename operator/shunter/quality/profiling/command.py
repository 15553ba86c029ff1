"""`shunter profile` at work: files in, real calls, and Profiles out."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from shunter.engine.detector import DetectorMissing, detector
from shunter.engine.http_ports import http_ports
from shunter.engine.workspace import Workspace
from shunter.models.secrets import local_secrets
from shunter.quality.evaluation.stand_ins import StandIns
from shunter.quality.evaluation.suite import Suite, chosen, read_suite
from shunter.quality.jobs import GO_ON, added_up, forget, progress_shown, save, until_stopped
from shunter.quality.profiling.calls import BackendFailed, Calls, Limits
from shunter.quality.profiling.destination import Destination
from shunter.quality.profiling.figures import POOLED, manifests
from shunter.quality.profiling.journal import open_journal
from shunter.quality.profiling.notes import notes
from shunter.quality.profiling.profiler import Measurements, Profiler, measure_together, pooled
from shunter.quality.profiling.skills import trials_of
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import printable
from shunter.runtime.terminal import indented, new_console, number, table
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.graph import Graph
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.workflow import AgentWorkflow
from shunter.spec.manifests import writing
from shunter.spec.manifests.findings import ManifestError


async def measure(
    workspace: Workspace,
    name: str | None,
    examples_path: str,
    resume: Path | None,
    limits: Limits,
    verifiers: Collection[str],
    out: Destination | None,
) -> dict[str, Any]:
    """The report that `-o json` prints. With `out`, the Profiles are also saved there."""
    namespace = workspace.sole_namespace(workspace.workflows(name))
    suite = _read(workspace, namespace, name, examples_path)
    workflows = {w.name: w for w in workspace.among(workspace.manifests.workflows, namespace)}
    used = {
        name: workspace.sources(workflows[name]) for name in dict.fromkeys(c.workflow for c in suite.cases)
    }
    if out:
        out.require_no_other_workflow(used)
    specs = {backend: spec for sources in used.values() for backend, spec in sources.backends.items()}
    if limits.cost is not None and not any(spec.cost.of(1, 1) for spec in specs.values()):
        raise FatalError("--max-cost could never be reached, since no backend has a cost; use --max-calls")
    subject = next(iter(used)) if len(used) == 1 else POOLED
    journal_path = resume or Path(".shunter", "profile", f"{namespace}.{subject[:150]}.jsonl")
    endpoints = {backend: Endpoint.of(spec) for backend, spec in specs.items()}
    try:
        if any(c.example.prose for c in suite.cases) or any(
            g.spec.needs_detector for g in suite.graphs.values()
        ):
            detector()
        async with http_ports(local_secrets(workspace.secrets(namespace))) as ports:
            with open_journal(journal_path) as journal, progress_shown() as progress:
                tools = StandIns(suite.tools, ports.tools) if suite.tools else ports.tools
                calls, profilers = Calls(endpoints, ports.models, tools, journal, limits), []
                total = added_up(progress)
                for current, sources in used.items():
                    examples = [case.example for case in suite.cases if case.workflow == current]
                    with _located(workspace, workflows[current]):
                        profilers.append(
                            Profiler(sources, examples, calls, verifiers, partial(total, current))
                        )
                parts = await until_stopped(measure_together(profilers, calls))
    except DetectorMissing as error:
        raise FatalError(str(error)) from None
    except BackendFailed as error:
        raise FatalError(f"{printable(str(error))}\n{GO_ON}") from None

    report: dict[str, Any] = {
        "workflow": ", ".join(used),
        "examples": len(suite.cases),
        "complete": not any(part.stopped_by for part in parts),
        "calls": calls.made,
        "resumedCalls": calls.reused,
        "cost": calls.cost,
        "profiles": manifests(parts, calls.replies),
        "stoppedEarly": list(_stopped_early(parts)),
        "notes": [*suite.notes, *notes(parts, calls.replies)],
    }
    if not report["profiles"]:
        raise FatalError("\n".join(map(printable, ["nothing could be measured", *report["notes"]])))
    if any("namespace" in workflows[name].metadata.model_fields_set for name in used):
        for document in report["profiles"]:
            document["metadata"]["namespace"] = namespace
    if out and not report["complete"] and out.holds_more_than(report["profiles"]):
        report["notes"].append(f"{out.path} is left as it was, since its figures rest on more samples.")
    elif out:
        save(out.path, as_yaml(report))
    if report["complete"] and resume is None:  # the next job is to measure afresh
        forget(journal_path)
    return report


def _read(workspace: Workspace, namespace: str, name: str | None, path: str) -> Suite:
    workflows = {w.name: w for w in workspace.among(workspace.manifests.workflows, namespace)}
    graphs: dict[str, Graph] = {}

    def find(wanted: str | None) -> tuple[str, Graph]:
        if not (wanted or name) and len(workflows) > 1:
            raise LookupError(f"name the workflow to measure: {', '.join(workflows)}")
        if (found := chosen(wanted or name, list(workflows))) not in graphs:
            with _located(workspace, workflows[found]):
                spec = workspace.sources(workflows[found]).inlined().workflow.spec
                graphs[found] = build_graph(spec, as_written=False)
            if not any(step.llm for step in spec.steps):
                raise FatalError(f'"{found}" has no llm step, so there is nothing to measure')
        return found, graphs[found]

    if not (suite := read_suite([path], find).only(name)).cases:
        raise FatalError(f'{path}: it holds no example of "{name}"')
    return suite


@contextmanager
def _located(workspace: Workspace, workflow: AgentWorkflow) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise ManifestError(workspace.manifests.finding(workflow, p) for p in error.problems) from None


def as_yaml(report: Mapping[str, Any]) -> str:
    head = f"Measured by `shunter profile` on {report['examples']} examples of {report['workflow']}."
    return writing.as_yaml(report["profiles"], (head, *report["notes"]))


def show_report(report: Mapping[str, Any], *, in_full: bool) -> None:
    """On standard error. Every line of the short form is a YAML comment, since a pod's log merges the two."""
    spent = f"{report['calls']} calls, costing {number(report['cost'])}"
    spent += f"; {report['resumedCalls']} more were resumed" if report["resumedCalls"] else ""
    if not in_full:
        print(f"# {spent}.", file=sys.stderr)
        return
    console = new_console(stderr=True)
    specs = [document["spec"] for document in report["profiles"]]
    rows: list[Sequence[str]] = [
        (
            row["skill"] + (f" ({row['language']})" if "language" in row else ""),
            spec["backend"] + (f"+{row['verifier']}" if "verifier" in row else ""),
            number(row["accuracy"]),
            str(row["samples"]),
            "agreement" if "reference" in row else "",
        )
        for spec in specs
        for row in spec.get("skills", ())
    ]
    rows += [
        (entry["skill"], entry["option"], "-", str(entry["samples"]), f"stopped: {printable(entry['why'])}")
        for entry in report["stoppedEarly"]
    ]
    indented(console, table(("skill", "option", "accuracy", "samples", ""), sorted(rows, key=lambda r: r[0])))
    for note in report["notes"]:
        console.print(f"Note: {printable(note)}")
    console.print(f"{spent}.")


def _stopped_early(parts: Sequence[Measurements]) -> Iterator[dict[str, Any]]:
    for skill in pooled(parts):
        for choice, why in skill.dropped.items():
            samples = len(trials_of(skill.cases, choice))
            yield {"skill": skill.name, "option": choice.key, "samples": samples, "why": why}
