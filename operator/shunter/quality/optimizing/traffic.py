"""Reads recorded runs from a router, newest first, up to a count and a size."""

import asyncio

from shunter.quality.profiling.profiler import Progress
from shunter.quality.router import Router
from shunter.runtime.errors import FatalError
from shunter.spec.formats.trajectory import UNTAGGED, RunFilter, Trajectory

AT_ONCE = 8
MAX_BYTES = 256 * 2**20  # as JSON
PHASE = "Reading runs"

_RECORD = (
    "start `shunter serve` or `shunter router` with `--record content`, "
    "or give the pod the annotation `shunter.dev/record: content`"
)


async def read_runs(
    router: Router,
    *,
    since: float | None,
    workflow: str | None,
    limit: int,
    progress: Progress,
    notes: list[str] | None = None,
    max_bytes: int = MAX_BYTES,
) -> list[Trajectory]:
    """Replays are left out. `notes` is told if there were more runs than could be taken."""
    ids, more = list[str](), False
    # Replays are listed too, and are seldom many.
    async for row in router.rows(RunFilter(workflow=workflow, since=since), 10 * limit + 1000):
        if row.replay_of is None:
            if more := len(ids) == limit:
                break
            ids.append(row.id)
    ids, runs, size = list(dict.fromkeys(ids)), list[Trajectory](), 0
    for at in range(0, len(ids), AT_ONCE):
        progress(PHASE, at, len(ids))
        for run in filter(None, await asyncio.gather(*map(router.kept, ids[at : at + AT_ONCE]))):
            runs.append(run)
            size += len(run.model_dump_json(exclude_defaults=True))
        if size > max_bytes and at + AT_ONCE < len(ids):
            more = True
            break
    progress(PHASE, len(ids), len(ids))
    _require_content(router.url, runs, since, workflow)
    if more and notes is not None:
        why = f", which fill the {max_bytes // 2**20} MiB that are allowed" if size > max_bytes else ""
        notes.append(f"Only the latest {len(runs)} runs were read{why}.")
    return runs


def _require_content(url: str, runs: list[Trajectory], since: float | None, workflow: str | None) -> None:
    if not runs:
        which = (f' of the workflow "{workflow}"' if workflow else "") + (" in that time" if since else "")
        advice = (
            "" if workflow not in (None, UNTAGGED) else f". To record calls that name no workflow, {_RECORD}"
        )
        raise FatalError(f"{url} has no runs{which}; send it some traffic first{advice}")
    if not any(step.content and step.content.prompt for run in runs for step in run.steps):
        named = sorted({run.workflow for run in runs} - {UNTAGGED})
        ways = [_RECORD] if any(run.workflow == UNTAGGED for run in runs) else []
        ways += [f"set `spec.capture.content: true` in {', '.join(named[:5])}"] if named else []
        raise FatalError(
            f"none of the {len(runs)} runs at {url} has a prompt recorded, so no call can be made again; "
            + "; or ".join(ways)
        )
