"""Recorded runs for a terminal. Whatever a caller, a model or a tool said is printed as plain text."""

import json
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console

from shunter.quality.attribution.budget import Postponed
from shunter.quality.attribution.confirm import NotReplayable
from shunter.quality.attribution.recorded import new_messages
from shunter.quality.attribution.server import Server
from shunter.quality.attribution.views import describe
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import printable, say
from shunter.runtime.terminal import indented, new_console, number, table
from shunter.spec.formats.replay import Replayed, ReplayRequest
from shunter.spec.formats.trajectory import (
    UNTAGGED,
    Content,
    RunFilter,
    RunRow,
    Step,
    StepContent,
    Summary,
    Trajectory,
)

_FAILURES = {"check": "failed check", "feedback": "wrong answer"}
_CONVERSATION = ("messages", "system", "input", "instructions")


async def trajectories(
    router: Server, ids: Sequence[str], wanted: RunFilter, most: int
) -> AsyncIterator[Trajectory]:
    """Those named, else those that match."""
    for run in ids:
        yield await router.run(run)
    async for row in router.rows(wanted, 0 if ids else most):
        if found := await router.kept(row.id):
            yield found


async def replayed(router: Server, run: str, request: ReplayRequest) -> Replayed:
    try:
        return await router.replay(run, request)
    except (NotReplayable, Postponed) as error:
        raise FatalError(f"cannot replay the run: {error}") from None


def show_rows(rows: Sequence[RunRow]) -> None:
    if not rows:
        say("No run matches.")
        return
    lines = [("RUN", "WORKFLOW", "OUTCOME", "BLAMED STEP", "TIME", "COST", "STARTED")]
    for row in rows:
        blamed = (row.blamed_step or "-") + " (confirmed)" * row.confirmed
        figures = number(row.seconds, " s"), number(row.cost), _started(row)
        lines.append((printable(row.id), printable(row.workflow), _outcome(row), printable(blamed), *figures))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:  # never wrapped or shortened, since ids are for copying
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def show_run(run: Trajectory, *, content: bool) -> None:
    console, blamed = new_console(), run.attribution and run.attribution.step
    console.print(printable(f"Run {run.id} of {run.workflow}: {_outcome(run)}"), style="bold")
    facts = f"{_started(run)}, {number(run.seconds, ' s')}, cost {number(run.cost)}"
    plan = "" if run.workflow == UNTAGGED else f", tier {run.tier}, revision {run.revision}"
    console.print(printable(f"{facts}{plan}\n"))
    rows = [
        [printable(cell) for cell in (step.name, step.agent, step.status, step.option or step.kind)]
        + (["", ""] if step.start_seconds is None else [number(step.seconds, " s"), number(step.cost)])
        + [printable(_remarks(step, step.name == blamed))]
        for step in run.steps
    ]
    indented(console, table(["step", "agent", "status", "ran on", "time", "cost", ""], rows))
    prompts = new_messages(run) if content else {}
    for step in run.steps if content else ():
        if step.content:
            console.print(printable(step.name), style="bold")
            _show_step(console, step.content, prompts.get(step.name))
    for repair in run.repairs:
        redone = ", ".join(f"{step} on {option}" for step, option in repair.redone.items())
        _say(console, "recovery", f"{repair.rejected_by} rejected its call, so the run redid {redone}")
    if run.content:
        _show_content(console, run.content, ("inputs", "outputs", "error"))
    else:
        switch = "--record content" if run.workflow == UNTAGGED else "spec.capture.content"
        _say(console, "content", f"not captured; set {switch} to keep it")
    _say(console, "its plan would have stopped it", run.would_stop)
    _say(console, "replay of", run.replay_of)
    _say(console, "failed checks", ", ".join(run.failed_checks) or None)
    if run.feedback:
        _say(console, "feedback", "right" if run.feedback.ok else "wrong")
        _say(console, "expected", run.feedback.expected)
    if run.attribution:
        say("\n" + describe("Blamed", run.attribution))
    elif run.failure and not run.replay_of:
        say(printable(f"\nNo step has been blamed yet. To ask now: shunter blame {run.id}"))


def show_replay(result: Replayed) -> None:
    console = new_console()
    repair = f", with {result.step} on {result.option}" if result.step and result.option else ""
    console.print(printable(f"Replayed as {result.id}{repair}: {result.status}"), style="bold")
    for label, names in (
        ("ran", result.ran),
        ("reused", result.reused),
        ("changed", result.changed),
        ("side effects withheld", result.withheld),
        ("outputs that rest on those", result.unsure_outputs),
        ("failed checks", result.failed_checks),
    ):
        _say(console, label, ", ".join(names) or None)
    _say(console, "outputs", result.outputs or None)
    _say(console, "error", result.error or result.error_code)
    _say(console, "model calls", f"{result.calls}, cost {number(result.cost)}")


def _started(run: Summary) -> str:
    return datetime.fromtimestamp(run.started_at).strftime("%Y-%m-%d %H:%M:%S")


def _outcome(run: Summary) -> str:
    words = _FAILURES.get(run.failure or "") or run.error_code or run.status
    return printable(words) + " (replay)" * bool(run.replay_of)


def _remarks(step: Step, blamed: bool) -> str:
    marks = {"BLAMED": blamed, "given": step.given, "cached": step.cache_hits, "truncated": step.truncated}
    planned = step.would_use and f"plan would use {step.would_use}"
    held = (mark for mark, holds in marks.items() if holds)
    return ", ".join(filter(None, [*held, step.verdict, step.error_code, planned]))


def _show_step(console: Console, content: StepContent, messages: list[Any] | None) -> None:
    """`messages` are those of its prompt that are new."""
    _say(console, "  api", content.api)
    if messages and isinstance(content.prompt, list) and (repeated := len(content.prompt) - len(messages)):
        _say(console, "  messages as in the call before", repeated)
        content = content.model_copy(update={"prompt": messages})
    if isinstance(content.request, dict):  # the conversation is shown once, as the prompt
        rest = {name: value for name, value in content.request.items() if name not in _CONVERSATION}
        content = content.model_copy(update={"request": rest or None})
    _show_content(console, content, ("prompt", "request", "call", "output", "error"), "  ")


def _show_content(console: Console, content: Content, fields: Sequence[str], margin: str = "") -> None:
    for field in fields:
        marks = " (cut)" * (field in content.cut) + " (redacted)" * (field in content.redacted)
        _say(console, margin + field + marks, getattr(content, field))


def _say(console: Console, label: str, value: object) -> None:
    if value is not None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        console.print(printable(f"{label}: {text}").replace("\n", "\n    "), soft_wrap=True)
