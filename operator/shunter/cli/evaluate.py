"""`shunter eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from shunter.cli.common import Format, FormatOption, Namespace, errors_as, manifest_files, print_json
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say

if TYPE_CHECKING:
    from shunter.quality.evaluation.running.command import Options

GATE_FAILED = 3


def evaluate(
    suite: Annotated[
        list[str], Option(metavar="PATH", help="A file of tasks or examples, or a folder of them. Repeats.")
    ],
    name: Annotated[str | None, Argument(help="The workflow, where the cases name none.")] = None,
    files: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="PATH", help="Manifests, to run in this process. Repeats."),
    ] = None,
    server: Annotated[str | None, Option(metavar="URL", help="A router, to run there instead.")] = None,
    api_key: Annotated[str | None, Option(envvar="SHUNTER_API_KEY", help="For a shared router.")] = None,
    tools_port: Annotated[
        int | None,
        Option(min=1, max=65535, help="With --server: serve the suite's tools on this local port."),
    ] = None,
    feedback: Annotated[
        bool, Option("--feedback", help="With --server: mark failed runs for attribution.")
    ] = False,
    backend: Annotated[
        str | None, Option(metavar="NAME", help="With -f: run every model step on this backend alone.")
    ] = None,
    judge: Annotated[str | None, Option(metavar="NAME", help="The backend that judges rubrics.")] = None,
    languages: Annotated[
        list[str] | None, Option("--language", metavar="TAG", help="Only cases in this language. Repeats.")
    ] = None,
    max_tasks: Annotated[int | None, Option(min=1, help="Only the first tasks, in every language.")] = None,
    concurrency: Annotated[int, Option(min=1, max=256, help="Most cases at once.")] = 4,
    resume: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep answers here for good. Default: under .shunter/, until done."),
    ] = None,
    reports: Annotated[
        list[Path] | None,
        Option(
            "--report", metavar="FILE", dir_okay=False, help="Save as .json, .xml (JUnit) or .html. Repeats."
        ),
    ] = None,
    min_score: Annotated[float | None, Option(min=0, max=1, help="Least score in each language.")] = None,
    min_consistency: Annotated[
        float | None, Option(min=0, max=1, help="Least share of outputs in the right language, in each.")
    ] = None,
    max_loss: Annotated[
        float | None, Option(min=0, max=1, help="Most that a language may score below English.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="An earlier JSON report to compare with.")
    ] = None,
    max_drop: Annotated[
        float | None, Option(min=0, max=1, help="Most that a language may score below it. Default: 0.02.")
    ] = None,
    self_test: Annotated[
        bool,
        Option("--self-test", help="Check, with no model, that reference answers pass and wrong ones fail."),
    ] = False,
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Run a suite, and report by language, domain and step. Exits with 3 if a threshold is not met."""
    from shunter.engine.workspace import Workspace
    from shunter.quality.evaluation import gates
    from shunter.quality.evaluation.running import command, saving
    from shunter.quality.evaluation.running.terminal import show_report
    from shunter.runtime import process
    from shunter.spec.kinds.language import normalise

    for wrong, flag, cause in (
        (bool(files) == (server is not None), "--server", "give either it or -f"),
        (files and feedback, "--feedback", "it needs --server"),
        (
            files and tools_port,
            "--tools-port",
            "it needs --server; with -f the suite's tools are always used",
        ),
        (not files and backend, "--backend", "it needs -f, since a router follows its own plans"),
        (max_drop is not None and baseline is None, "--max-drop", "it needs --baseline"),
        ("-" in suite and "-" in (files or ()), "--suite", "-f reads standard input already"),
        (any(path.suffix.lower() not in saving.FORMS for path in reports or ()), "--report", saving.HINT),
    ):
        if wrong:
            raise BadParameter(cause, param_hint=flag)
    with errors_as(output):
        for path in reports or ():
            saving.check_writable(path)
        earlier = None if baseline is None else gates.read_report(baseline)
        drop = gates.DEFAULT_MAX_DROP if max_drop is None else max_drop
        not_manifests = [*suite, *map(str, reports or ()), *filter(None, [baseline])]
        options = command.Options(
            suite=suite,
            workspace=Workspace.read(manifest_files(files, not_manifests), namespace) if files else None,
            server=server,
            name=name,
            api_key=api_key,
            tools_port=tools_port,
            backend=backend,
            judge=judge,
            languages=[normalise(tag.strip()) for tags in languages or () for tag in tags.split(",")],
            max_tasks=max_tasks,
            concurrency=concurrency,
            resume=resume,
            feedback=feedback,
            thresholds=gates.Thresholds(min_score, min_consistency, max_loss, drop, earlier),
        )
        if self_test:
            return _self_test(options, output)
        report = process.run(command.evaluate(options))
        for path in reports or ():
            saving.save_report(report, path)
    if output is Format.JSON:
        print_json(report.model_dump(mode="json"))
    else:
        show_report(report)
    if not report.passed:
        raise Exit(GATE_FAILED)
    return None


def _self_test(options: "Options", output: Format) -> None:
    from shunter.quality.evaluation.running.command import self_test
    from shunter.runtime import process
    from shunter.runtime.printing import printable

    suite, faults = process.run(self_test(options))
    if faults:
        raise FatalError("\n".join(map(printable, faults)))
    cases, wrong = len(suite.cases), sum(len(case.example.wrong) for case in suite.cases)
    if output is Format.JSON:
        print_json({"cases": cases, "wrongAnswers": wrong})
    else:
        say(f"The reference answers of {cases} cases pass, and {wrong} wrong answers fail.")
