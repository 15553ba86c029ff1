"""`shunter optimize`."""

import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from shunter.cli import judging
from shunter.cli.common import Format, FormatOption, Namespace, errors_as, print_json
from shunter.cli.runs import Since, moment

if TYPE_CHECKING:
    from shunter.quality.optimizing.cluster import Cluster


def optimize(
    out: Annotated[Path, Option(metavar="DIR", file_okay=False, help="Where the manifests and report go.")],
    files: Annotated[
        list[str] | None,
        Option(
            "--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input. Repeats."
        ),
    ] = None,
    server: judging.ServerUrl = judging.SERVER,
    max_disagreement: Annotated[
        float | None,
        Option(
            min=0.001,
            max=1,
            help="The greatest share of a step's answers that may differ. Default: its promise's, else 0.05.",
        ),
    ] = None,
    confidence: Annotated[
        float | None,
        Option(min=0.5, max=0.9999, help="With which that must be shown. Default: its promise's, else 0.95."),
    ] = None,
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
    from_cluster: Annotated[
        bool, Option("--cluster", help="Read the manifests from a namespace, in place of -f.")
    ] = False,
    kubeconfig: Annotated[Path | None, Option(help="Default: KUBECONFIG, else ~/.kube/config.")] = None,
    config_map: Annotated[
        str | None, Option(metavar="NAME", help="With --cluster: also leave the proposal in this ConfigMap.")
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

    if bool(files) == from_cluster:
        raise BadParameter("give either it or --cluster", param_hint="--filename")
    for flag, value in (("--kubeconfig", kubeconfig), ("--config-map", config_map)):
        if value is not None and not from_cluster:
            raise BadParameter("it needs --cluster", param_hint=flag)
    if config_map is not None and not re.fullmatch(r"[a-z0-9][-.a-z0-9]{0,252}", config_map):
        raise BadParameter("it is not the name of a ConfigMap", param_hint="--config-map")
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

    async def main(cluster: "Cluster | None") -> tuple[Workspace, Report]:
        async with new_session() as session:
            router = Router(session, server, os.environ.get("SHUNTER_API_KEY"))
            workspace = await cluster.workspace(router) if cluster else Workspace.read(files or (), namespace)
            report = await command.optimize(workspace, router, settings)
        notes = [*report.notes, *(cluster.notes if cluster else ())]
        report = saving.with_reports(report.model_copy(update={"notes": notes}), out)
        if cluster:
            await cluster.leave(report)
        return workspace, report

    with errors_as(output):
        cluster = _cluster(kubeconfig, namespace, config_map) if from_cluster else None
        workspace, report = process.run(main(cluster))
    if output is Format.JSON:
        print_json(report.model_dump(mode="json"))
        return
    terminal.show_report(console := new_console(), report)
    terminal.show_files(console, report)
    if cluster and config_map:
        terminal.show_commands(console, cluster.next_commands(report))
    else:
        terminal.show_commands(console, applying.next_commands(report, out, workspace, files or ()))


def _cluster(kubeconfig: Path | None, namespace: str | None, config_map: str | None) -> "Cluster":
    from shunter.quality.optimizing.cluster import Cluster
    from shunter.runtime.kube.kubeconfig import users_scope

    kubeconfig, namespace = users_scope(kubeconfig, namespace, everywhere=False)
    assert namespace is not None
    return Cluster(kubeconfig, namespace, config_map)
