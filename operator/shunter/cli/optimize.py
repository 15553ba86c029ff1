"""`shunter optimize`."""

import math
import os
import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from shunter.cli import judging
from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, print_json
from shunter.cli.runs import Since, moment


def optimize(
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", file_okay=False, help="Where the manifests and report go.")],
    server: judging.ServerUrl = judging.SERVER,
    max_disagreement: Annotated[
        float, Option(min=0.001, max=1, help="The greatest share of a step's answers that may differ.")
    ] = 0.05,
    confidence: Annotated[float, Option(min=0.5, max=0.9999, help="With which that must be shown.")] = 0.95,
    percent: Annotated[float, Option(min=0, max=100, help="The share of runs to roll it out to.")] = 10,
    max_cost: Annotated[float | None, Option(min=0, help="The most to spend on measuring.")] = None,
    samples: Annotated[int, Option(min=1, max=100_000, help="The most calls to measure for a step.")] = 600,
    backends: Annotated[
        list[str] | None,
        Option("--backend", metavar="NAME", help="Try only this one. A hosted one must be named. Repeats."),
    ] = None,
    judge: Annotated[
        str | None,
        Option(metavar="BACKEND", help="Compares prose. Default: the backend that a step has now."),
    ] = None,
    verifiers: Annotated[
        list[str] | None,
        Option("--verifier", metavar="NAME", help="Try only this verifier, cascade, or none. Repeats."),
    ] = None,
    concurrency: Annotated[int, Option(min=1, max=256, help="Most calls at once to each backend.")] = 2,
    name: Annotated[str, Option(help="Of the workflow that calls with no tag become.")] = "app",
    workflow: judging.Workflow = None,
    since: Since = None,
    runs: Annotated[int, Option(min=1, max=1_000_000, help="The most runs to read, latest first.")] = 20_000,
    resume: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep answers here for good. Default: under .shunter/, until done."),
    ] = None,
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Find which recorded calls can go to a cheaper model, and write the manifests that move them."""
    from shunter.engine.workspace import Workspace
    from shunter.models.http import new_session
    from shunter.quality.optimizing import command
    from shunter.quality.optimizing.report import Report
    from shunter.quality.optimizing.settings import VERIFIERS, Settings
    from shunter.quality.optimizing.views import applying, saving, terminal
    from shunter.quality.router import Router
    from shunter.runtime import process
    from shunter.runtime.terminal import new_console

    if unknown := [verifier for verifier in verifiers or () if verifier not in ("none", *VERIFIERS)]:
        raise BadParameter(
            f'"{unknown[0]}" is not one of none, {", ".join(VERIFIERS)}', param_hint="--verifier"
        )
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise BadParameter("it must be lower-case letters, digits and hyphens", param_hint="--name")
    numbers = {
        "max-disagreement": max_disagreement,
        "confidence": confidence,
        "percent": percent,
        "max-cost": max_cost,
    }
    for flag in (flag for flag, value in numbers.items() if value is not None and math.isnan(value)):
        raise BadParameter("it is not a number", param_hint=f"--{flag}")
    judging.check_workflow(workflow)
    settings = Settings(
        out,
        max_disagreement,
        confidence,
        percent,
        max_cost,
        samples,
        backends or (),
        judge,
        verifiers or VERIFIERS,
        concurrency,
        name,
        workflow,
        moment(since, "--since"),
        runs,
        resume,
    )

    async def main(workspace: Workspace) -> Report:
        async with new_session() as session:
            router = Router(session, server, os.environ.get("SHUNTER_API_KEY"))
            return saving.with_reports(await command.optimize(workspace, router, settings), out)

    with errors_as(output):
        workspace = Workspace.read(files, namespace)
        report = process.run(main(workspace))
    if output is Format.JSON:
        print_json(report.model_dump(mode="json"))
    else:
        terminal.show_report(console := new_console(), report)
        terminal.show_files(console, report)
        terminal.show_commands(console, applying.next_commands(report, out, workspace, files))
