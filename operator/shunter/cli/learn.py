"""`shunter learn`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from shunter.cli import judging
from shunter.cli.common import Format, FormatOption, errors_as, print_json
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say, say_json

if TYPE_CHECKING:
    from shunter.quality.attribution.log import Log
    from shunter.quality.attribution.server import Server

learn = Typer(help="Turn attributions into a better judge and better plans.", no_args_is_help=True)

Logs = Annotated[
    list[str] | None,
    Option("--filename", "-f", metavar="PATH", help="Exported runs or Who&When logs, in place of --server."),
]
MaxRuns = Annotated[int, Option(min=1, help="Read only this many of the latest runs.")]


@learn.command()
def examples(
    files: Logs = None,
    server: judging.ServerUrl = judging.SERVER,
    workflow: judging.Workflow = None,
    max_runs: MaxRuns = 2000,
    context: judging.Context = judging.CONTEXT_TOKENS,
) -> None:
    """Print the judge's training data as chat JSONL. Runs that are held out for testing are left out."""
    from shunter.models.http import new_session
    from shunter.quality.attribution.learning.lessons import lessons_of
    from shunter.runtime import process

    async def main() -> list["Log"]:
        async with new_session() as session:
            return await _labelled(judging.server_at(session, server), files, workflow, max_runs)

    logs = process.run(main())
    for lesson in (lesson for log in logs if not log.held_out for lesson in lessons_of(log, context)):
        say_json(json.dumps(lesson.to_json(), ensure_ascii=False))
    say(f"{len(logs)} runs, of which {sum(log.held_out for log in logs)} are held out", file=sys.stderr)


@learn.command()
def judge(
    base: Annotated[str, Option(metavar="MODEL", help="The model to tune: a Hugging Face name or a folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the adapter.")],
    files: Logs = None,
    server: judging.ServerUrl = judging.SERVER,
    workflow: judging.Workflow = None,
    max_runs: MaxRuns = 2000,
    model: judging.Model = None,
    url: judging.Url = None,
    context: judging.Context = judging.CONTEXT_TOKENS,
    epochs: Annotated[int, Option(min=1, max=100, help="Passes over the training data.")] = 3,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write a LoRA adapter for the judge, and test it against --judge, or else against --base untuned."""
    from shunter.models.http import new_session
    from shunter.quality.attribution.learning.tuning import tune
    from shunter.runtime import process
    from shunter.runtime.logs import configure_logs

    async def main() -> None:
        async with new_session(reuse=False) as session:
            router = judging.server_at(session, server)
            logs = await _labelled(router, files, workflow, max_runs)
            current = judging.chat_with(session, router, model, url)
            report = await tune(logs, base, out, current=current, context_tokens=context, epochs=epochs)
        if output is Format.JSON:
            print_json(report)
            return
        say(
            f"Trained on {report['trainingRuns']} runs. Of {report['heldOutRuns']} others, the adapter gets "
            f"{report['tunedAccuracy']:.0%} right, the current judge {report['currentAccuracy']:.0%}, "
            f"and the best constant guess {report['constantGuessAccuracy']:.0%}."
        )
        if report["recommended"]:
            say(f"Recommended: vllm serve {base} --enable-lora --lora-modules judge={out}")
        else:
            say(f"Not recommended: it won {report['wins']} and lost {report['losses']}: no clear gain.")

    configure_logs()
    with errors_as(output):
        process.run(main())


@learn.command()
def profiles(
    workflow: Annotated[str, Argument(help="The workflow.")],
    server: judging.ServerUrl = judging.SERVER,
    max_runs: MaxRuns = 2000,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print the changes to impacts and Profiles that recorded runs call for, as YAML."""
    from shunter.models.http import new_session
    from shunter.quality.attribution.learning.proposals import propose
    from shunter.runtime import process
    from shunter.spec.formats.trajectory import RunFilter

    async def main() -> None:
        async with new_session() as session:
            router = judging.server_at(session, server)
            if not (runs := await router.runs(RunFilter(workflow=workflow), max_runs)):
                raise FatalError(f'{router.url} has no recorded run of "{workflow}"')
            proposal = propose(await router.bundle(runs[0].id), runs)
        if output is Format.JSON:
            print_json({"runs": len(runs), "profiles": proposal.profiles, "reasons": proposal.reasons})
        elif proposal.profiles:
            say(
                f"# Proposed by `shunter learn profiles` from {len(runs)} runs.\n{proposal.as_yaml()}", end=""
            )
        else:
            say(f"# Nothing in these {len(runs)} runs contradicts the plan's figures.")

    judging.check_workflow(workflow)
    with errors_as(output):
        process.run(main())


async def _labelled(
    router: "Server", files: list[str] | None, workflow: str | None, most: int
) -> list["Log"]:
    from shunter.quality.attribution.formats.files import read_logs
    from shunter.quality.attribution.recorded import log_of
    from shunter.spec.formats.trajectory import RunFilter

    judging.check_workflow(workflow)
    if files:
        logs = read_logs(files)
    else:
        runs = await router.runs(RunFilter(workflow=workflow, failed=True, attributed=True), most)
        logs = [log_of(run) for run in runs]
    return [log for log in logs if log.label is not None]
