"""`shunter runs`: with no subcommand, it lists."""

import re
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Context, Option, Typer

from shunter.cli import judging
from shunter.cli.common import Format, FormatOption, errors_as, print_json
from shunter.runtime.printing import say, say_json

if TYPE_CHECKING:
    from shunter.quality.attribution.server import Server
    from shunter.spec.formats.trajectory import RunFilter

runs = Typer(
    help="Start, follow and cancel durable runs; list, show, export, replay and delete recorded ones.",
    rich_markup_mode=None,
)


class Status(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


RunId = Annotated[str, Argument(metavar="RUN_ID")]
Failed = Annotated[bool, Option("--failed", help="Only those failed by an error, a check or feedback.")]
StatusOption = Annotated[Status | None, Option("--status", help="Only those that ended so.")]
Blamed = Annotated[str | None, Option("--blamed-step", metavar="STEP", help="Only those blamed on it.")]
Since = Annotated[str | None, Option(metavar="WHEN", help="An age such as 90m or 7d, or an ISO 8601 time.")]
Whose = Annotated[
    str | None, Option("--namespace", "-n", help="If --server is the collector. Default: the token's.")
]
Until = Annotated[str | None, Option(metavar="WHEN", help="Likewise.")]


@runs.callback(invoke_without_command=True)
@runs.command("list", help="List runs, newest first. `shunter runs` does the same.")
def list_runs(
    context: Context,
    workflow: judging.Workflow = None,
    failed: Failed = False,
    status: StatusOption = None,
    blamed: Blamed = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Option(min=1, help="Most runs.")] = 20,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    if has_subcommand(context):
        return
    wanted = _filter(workflow, failed, status, blamed, since, until)

    async def work(router: "Server") -> None:
        from shunter.cli.inspection.runs import show_rows

        rows = [row async for row in router.rows(wanted, limit)]
        if output is Format.JSON:
            print_json({"runs": [row.model_dump() for row in rows]})
        else:
            show_rows(rows)

    with_router(server, output, work, namespace)


@runs.command()
def show(
    run: RunId,
    content: Annotated[bool, Option("--content", help="Each step's prompt, call and output too.")] = False,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show a run's steps, its feedback, and the step that is blamed for it."""

    async def work(router: "Server") -> None:
        from shunter.cli.inspection.runs import show_run

        found = await router.run(run_id(run))
        if output is Format.JSON:
            print_json(found.model_dump())
        else:
            show_run(found, content=content)

    with_router(server, output, work, namespace)


@runs.command()
def export(
    ids: Annotated[list[str] | None, Argument(metavar="[RUN_ID]...", help="Default: all that match.")] = None,
    workflow: judging.Workflow = None,
    failed: Failed = False,
    status: StatusOption = None,
    blamed: Blamed = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, Option(min=1, help="Most runs. Default: all.")] = None,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print whole trajectories as JSON Lines, newest first; with -o json, as one document."""
    if ids and any((workflow, failed, status, blamed, since, until, limit)):
        raise BadParameter("give either ids or filters")
    wanted = _filter(workflow, failed, status, blamed, since, until)

    async def work(router: "Server") -> None:
        from shunter.cli.inspection.runs import trajectories

        found = trajectories(router, [run_id(run) for run in ids or ()], wanted, limit or sys.maxsize)
        if output is Format.JSON:
            print_json({"runs": [run.model_dump(exclude_none=True) async for run in found]})
            return
        async for run in found:
            say_json(run.model_dump_json(exclude_none=True))

    with_router(server, output, work, namespace)


@runs.command()
def replay(
    run: RunId,
    step: Annotated[
        str | None,
        Option(help="Repair this step, and reuse what it does not change. Default: run all again."),
    ] = None,
    option: Annotated[
        str | None, Option(help="For --step, as in plans: large, small+vote. Default: the strongest.")
    ] = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Run a recorded run again, on the plans that it had. No side effect is sent."""
    from shunter.spec.formats.replay import ReplayRequest

    if option and not step:
        raise BadParameter("it needs --step", param_hint="--option")
    request = checked(ReplayRequest, step=step, option=option)

    async def work(router: "Server") -> None:
        from shunter.cli.inspection.runs import replayed, show_replay

        result = await replayed(router, run_id(run), request)
        if output is Format.JSON:
            print_json(result.model_dump())
        else:
            show_replay(result)

    with_router(server, output, work)


@runs.command()
def delete(
    run: RunId,
    namespace: Whose = None,
    server: judging.ServerUrl = judging.SERVER,
    output: FormatOption = Format.TEXT,
) -> None:
    """Delete a run for good, with its content, feedback, attribution and replays."""

    async def work(router: "Server") -> None:
        await router.delete(run_id(run))
        if output is Format.JSON:
            print_json({"id": run_id(run), "deleted": True})
        else:
            say(f"Deleted run {run_id(run)}")

    with_router(server, output, work, namespace)


def has_subcommand(context: Context) -> bool:
    """The options of a group that lists by default would not reach its subcommand."""
    if context.invoked_subcommand and any(
        getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE" for name in context.params
    ):
        raise BadParameter(f"give options after `{context.invoked_subcommand}`")
    return bool(context.invoked_subcommand)


def with_router(
    url: str, output: Format, work: Callable[["Server"], Awaitable[None]], namespace: str | None = None
) -> None:
    from shunter.models.http import new_session
    from shunter.runtime import process

    headers = naming(namespace)

    async def main() -> None:
        async with new_session() as session:
            session.headers.update(headers)
            await work(judging.server_at(session, url))

    with errors_as(output):
        process.run(main())


def naming(namespace: str | None) -> dict[str, str]:
    """The headers that ask the collector about it."""
    from shunter.spec.formats.costs import NAMESPACE_HEADER

    if namespace is not None and not re.fullmatch(r"[!-~]{1,253}", namespace):
        raise BadParameter("it is not the name of a namespace", param_hint="--namespace")
    return {NAMESPACE_HEADER: namespace} if namespace else {}


def run_id(run: str) -> str:
    if not run.strip():
        raise BadParameter("it is empty", param_hint="RUN_ID")
    if not run.strip().strip("."):
        raise BadParameter("it is not the id of a run", param_hint="RUN_ID")
    return run.strip()


def _filter(
    workflow: str | None,
    failed: bool,
    status: Status | None,
    blamed: str | None,
    since: str | None,
    until: str | None,
) -> "RunFilter":
    from shunter.spec.formats.trajectory import RunFilter

    period = {"since": moment(since, "--since"), "until": moment(until, "--until")}
    wanted: RunFilter = checked(
        RunFilter,
        workflow=workflow,
        failed=failed or None,
        status=status and status.value,
        blamed_step=blamed,
        **period,
    )
    return wanted


def checked(model: Callable[..., Any], **fields: Any) -> Any:
    from pydantic import ValidationError

    try:
        return model(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadParameter(first["msg"], param_hint=f"--{first['loc'][0]}".replace("_", "-")) from None


def moment(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text.strip()):
        return max(0.0, time.time() - float(age[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[age[2]])
    try:
        return max(0.0, datetime.fromisoformat(text.strip()).timestamp())
    except (ValueError, OverflowError):
        raise BadParameter(
            "expected an age such as 90m or 7d, or a time such as 2026-05-01T09:00", param_hint=flag
        ) from None
