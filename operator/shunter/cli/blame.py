"""`shunter blame`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from shunter.cli import judging
from shunter.cli.common import Format, FormatOption, errors_as, print_json
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say

if TYPE_CHECKING:
    from shunter.quality.attribution.attribute import Attributor
    from shunter.quality.attribution.job import Limits
    from shunter.quality.attribution.judge import Judge
    from shunter.quality.attribution.server import Server


def blame(
    run: Annotated[str | None, Argument(metavar="RUN_ID", help="A failed run.")] = None,
    files: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="PATH", help="Who&When, OpenAI messages or OTLP JSON. Repeats."),
    ] = None,
    pending: Annotated[bool, Option("--all", help="Every failed run that has no attribution yet.")] = False,
    server: judging.ServerUrl = judging.SERVER,
    model: judging.Model = None,
    url: judging.Url = None,
    context: judging.Context = judging.CONTEXT_TOKENS,
    step_by_step: Annotated[
        bool, Option("--step-by-step", help="The judge reads one step at a time.")
    ] = False,
    evaluators: Annotated[bool, Option(help="Three evaluators vote beside the judge.")] = True,
    strongest: Annotated[
        str | None,
        Option(
            metavar="BACKEND", help="Is asked an application's calls. Default: by Profiles, else by price."
        ),
    ] = None,
    max_calls: Annotated[int, Option(min=0, help="Most model calls for one run or log.")] = 100,
    total_calls: Annotated[int, Option(min=0, help="With --all: most model calls altogether.")] = 1000,
    max_seconds: Annotated[float, Option(min=1, max=86_400, help="With --all: stop after this long.")] = 600,
    workflow: judging.Workflow = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Name the agent and the step that a failed run is owed to, and test that by replay."""
    from shunter.models.http import new_session
    from shunter.quality.attribution.attribute import Attributor
    from shunter.quality.attribution.job import Limits
    from shunter.quality.attribution.judge import Judge
    from shunter.runtime import process

    if [bool(run), bool(files), pending].count(True) != 1:
        raise BadParameter("give exactly one of RUN_ID, -f and --all")
    if workflow is not None and not pending:
        raise BadParameter("it needs --all", param_hint="--workflow")
    if strongest is not None and files:
        raise BadParameter("a log's calls cannot be made again", param_hint="--strongest")
    judging.check_workflow(workflow)

    async def main() -> None:
        async with new_session() as session:
            router = judging.server_at(session, server)
            chat = judging.chat_with(session, router, model, url)
            judge = Judge(chat, context, step_by_step, evaluators) if chat else None
            attributor = Attributor.at(router, judge, strongest)
            if strongest is not None:
                await _check_backend(router, strongest)
            if files:
                await _logs(files, judge, max_calls, output)
            elif run:
                await _one(router, attributor, run, max_calls, output)
            else:
                await _all(router, attributor, Limits(total_calls, max_calls, max_seconds, workflow), output)

    with errors_as(output):
        process.run(main())


async def _check_backend(router: "Server", name: str) -> None:
    known = [backend.name for backend in (await router.status()).backends]
    if name not in known:
        raise FatalError(
            f'--strongest: the router has no backend "{name}"; it has {", ".join(known) or "none"}'
        )


async def _one(router: "Server", attributor: "Attributor", name: str, calls: int, output: Format) -> None:
    from shunter.quality.attribution.budget import Budget, Postponed
    from shunter.quality.attribution.views import describe

    run = await router.run(name.strip())
    if run.failure is None:
        raise FatalError(
            f"run {run.id} has not failed. If its answer was wrong, say so first: "
            f'POST /v1/runs/{run.id}/feedback with {{"ok": false, "expected": {{...}}}}'
        )
    if attributor.second_opinion and attributor.second_opinion.backend and not run.by_application:
        raise FatalError(f"--strongest is for an application's run, and the router ran {run.id}")
    unstored = ""
    try:
        found = await attributor.attribute(run, Budget(calls), final=False)
    except Postponed as error:  # a stored answer would keep every job from looking again
        if error.so_far is None or error.so_far.step is None:
            raise FatalError(f"cannot attribute the run now: {error}") from None
        found, unstored = error.so_far, str(error)
    else:
        # A short budget, or no judge, must not erase what was found of the same failure.
        before = run.attribution
        if before and (before.confirmed, bool(before.step)) > (found.confirmed, bool(found.step)):
            unstored = "the run has a better attribution; see `shunter runs show`"
        elif not await router.record_if_current(run, found):
            unstored = "its feedback changed meanwhile"
    if unstored:
        say(f"Not stored: {unstored}", file=sys.stderr)
    if output is Format.JSON:
        print_json({"run": run.id} | found.model_dump())
    else:
        say(describe(f"Run {run.id}", found))


async def _all(router: "Server", attributor: "Attributor", limits: "Limits", output: Format) -> None:
    from shunter.quality.attribution.job import Job
    from shunter.runtime.logs import configure_logs

    configure_logs()
    outcome = await Job(router, attributor, limits).work()
    found = outcome.attributions
    if output is Format.JSON:
        shown = {"agent", "step", "confidence", "confirmed"}
        runs = [{"run": run} | one.model_dump(include=shown) for run, one in found.items()]
        print_json(
            {
                "runs": runs,
                "postponed": outcome.postponed,
                "calls": outcome.calls,
                "stoppedBy": outcome.stopped_by,
            }
        )
        return
    say(
        f"Attributed {len(found)}: {sum(one.confirmed for one in found.values())} confirmed, "
        f"{sum(one.abstained for one in found.values())} with no step named. "
        f"Postponed {len(outcome.postponed)}. Model calls: {outcome.calls}."
        + ("" if outcome.stopped_by == "done" else f" Stopped early for {outcome.stopped_by}.")
    )


async def _logs(files: list[str], judge: "Judge | None", calls: int, output: Format) -> None:
    from shunter.quality.attribution.budget import Budget
    from shunter.quality.attribution.formats.files import read_logs
    from shunter.quality.attribution.judge import JudgeUnavailable
    from shunter.quality.attribution.views import describe

    logs, results = read_logs(files), list[dict[str, Any]]()
    if judge is None:
        raise FatalError("a log cannot be replayed, so it needs a judge: give --judge-url or --judge")
    for log in logs:
        try:
            found = log.settled or await judge.attribute(log, Budget(calls))
        except JudgeUnavailable as error:
            message = f"{log.name}: cannot ask the judge: {error}"
            if output is Format.TEXT or not results:
                raise FatalError(message) from None
            print_json({"error": {"message": message}, "findings": [], "logs": results})  # they were paid for
            say(message, file=sys.stderr)
            raise Exit(1) from None
        results.append({"log": log.name} | found.model_dump())
        if output is Format.TEXT:
            say(describe(log.name, found))
    if output is Format.JSON:
        print_json({"logs": results})
