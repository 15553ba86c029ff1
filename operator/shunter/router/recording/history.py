"""With no collector: the latest runs of this router, in memory and without their content."""

from collections import OrderedDict
from dataclasses import dataclass

from aiohttp import web

from shunter.engine.snapshot import RunSnapshot
from shunter.router.metrics import Metrics
from shunter.router.recording.outline import outline
from shunter.router.requests import parse_feedback, read_json
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.trajectory import BUNDLE_PATH, FEEDBACK_PATH, RUN_PATH, Feedback, Trajectory
from shunter.spec.kinds.workflow import Capture

MAX_RUNS = 2000
MAX_STEPS = 20_000


@dataclass(slots=True)
class _Entry:
    snapshot: RunSnapshot
    size: int
    ok: bool | None = None  # by its caller's feedback


class History:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._steps = 0

    def captures(self, capture: Capture) -> bool:
        return False

    def add(self, snapshot: RunSnapshot) -> None:
        snapshot.drop_content()
        record = snapshot.state.record
        if before := self._entries.pop(record.id, None):
            self._steps -= before.size
        self._entries[record.id] = _Entry(snapshot, len(record.steps), before.ok if before else None)
        self._steps += len(record.steps)
        while len(self._entries) > MAX_RUNS or (self._steps > MAX_STEPS and len(self._entries) > 1):
            self._steps -= self._entries.popitem(last=False)[1].size

    async def fetch(self, route: str, run: str) -> bytes:
        entry = self._find(run)
        if route == BUNDLE_PATH:
            if entry.snapshot.loaded is None:
                raise RunError(Code.RUN_NOT_FOUND, "the run's calls named no workflow, so it has no bundle")
            return entry.snapshot.loaded.release.text.encode()
        feedback = None if entry.ok is None else Feedback(ok=entry.ok)
        trajectory = Trajectory.model_validate(outline(entry.snapshot)).judged(feedback)
        return trajectory.model_dump_json(exclude_none=True).encode()

    async def answer(self, route: str, request: web.Request) -> web.Response:
        if route not in (RUN_PATH, BUNDLE_PATH, FEEDBACK_PATH) or request.method == "DELETE":
            raise RunError(Code.NO_COLLECTOR, "this needs a collector; start the router with --collector")
        if route == FEEDBACK_PATH:
            ok = parse_feedback(await read_json(request))
            entry = self._find(request.match_info["id"])
            if entry.ok != ok:
                self._metrics.feedback.labels(entry.snapshot.state.record.workflow, str(ok).lower()).inc()
            entry.ok = ok
        return web.Response(
            body=await self.fetch(route, request.match_info["id"]), content_type="application/json"
        )

    def _find(self, run: str) -> _Entry:
        if (entry := self._entries.get(run)) is None:
            raise RunError(Code.RUN_NOT_FOUND, f'run "{run[:128]}" is not among this router\'s latest runs')
        return entry
