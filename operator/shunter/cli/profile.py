"""`shunter profile`."""

import sys
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, BadParameter, Option

from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, manifest_files, print_json
from shunter.runtime.printing import say


def profile(
    files: Files,
    examples: Annotated[
        str,
        Option(metavar="PATH", help="Inputs and right answers (CSV, TSV, JSONL, JSON, YAML), or a suite."),
    ],
    name: Annotated[str | None, Argument(help="The workflow, if the files hold several.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Save the Profiles here, not print them.")
    ] = None,
    verifiers: Annotated[
        list[str] | None,
        Option("--verifier", metavar="NAME", help="Measure only this verifier, or none. Repeats."),
    ] = None,
    max_calls: Annotated[int | None, Option(min=1, help="Stop after this many model calls.")] = None,
    max_cost: Annotated[float | None, Option(min=0, help="Stop once the calls have cost this much.")] = None,
    concurrency: Annotated[int, Option(min=1, max=256, help="Most calls at once to each backend.")] = 4,
    resume: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep answers here for good. Default: under .shunter/, until done."),
    ] = None,
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Measure each backend and verifier on examples, and write Profiles."""
    from shunter.engine.workspace import Workspace
    from shunter.quality.profiling.calls import Limits
    from shunter.quality.profiling.command import as_yaml, measure, show_report
    from shunter.quality.profiling.destination import Destination
    from shunter.runtime import process
    from shunter.spec.kinds.base import Verifier

    known = get_args(Verifier)
    if unknown := [verifier for verifier in verifiers or () if verifier not in known]:
        raise BadParameter(f'"{unknown[0]}" is not one of {", ".join(known)}', param_hint="--verifier")
    if examples == "-" and "-" in files:
        raise BadParameter("-f reads standard input already", param_hint="--examples")
    with errors_as(output):
        destination = Destination.of(out) if out else None
        workspace = Workspace.read(manifest_files(files, [examples]), namespace)
        limits = Limits(max_calls, max_cost, concurrency)
        job = measure(workspace, name, examples, resume, limits, verifiers or known, destination)
        report = process.run(job)
    if output is Format.JSON:
        print_json(report)
        return
    if out is None:
        say(as_yaml(report), end="")
    show_report(report, in_full=out is not None or sys.stderr.isatty())
