"""Durable runs for a terminal. A prompt is indented, so that its text cannot pass for another approval."""

import json
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from shunter.client import Approval, Event, RunStatus
from shunter.client.results import status_of
from shunter.runtime.printing import printable, say, say_json


def show_status(run: RunStatus) -> None:
    say(printable(f"Run {run.id}: {run.status}"))
    for approval in run.approvals:
        _show_approval(approval)
    for name, value in run.outputs.items():
        _field(name, value)
    if run.error:
        _field(str(run.error.get("code")), run.error.get("message"))


def show_approvals(approvals: Sequence[Approval], *, more: bool) -> None:
    for approval in approvals:
        _show_approval(approval)
    if more:
        say("There are more; raise --limit.")
    elif not approvals:
        say("Nothing waits for approval.")


def show_event(run: str, event: Event, *, as_json: bool) -> None:
    data = event.data
    if as_json:
        say_json(json.dumps({"id": event.id, "event": event.name, "data": data}, ensure_ascii=False))
    elif event.name in ("done", "error"):
        show_status(status_of({"id": run, "status": "failed"} | data))
    elif event.name not in ("run", "token"):
        words = event.name, data.get("name") or data.get("step"), data.get("status")
        say(printable(" ".join(filter(None, words))))
    sys.stdout.flush()


def _show_approval(approval: Approval) -> None:
    until = approval.expires_at and f", until {datetime.fromtimestamp(approval.expires_at):%Y-%m-%d %H:%M:%S}"
    say(printable(f"{approval.run} {approval.step}  ({approval.workflow}{until or ''})"))
    _field("prompt", approval.prompt)
    if approval.value is not None:
        _field("value", json.dumps(approval.value, ensure_ascii=False))


def _field(label: str, value: Any) -> None:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    say(printable(f"  {label}: {text}").replace("\n", "\n      "))
