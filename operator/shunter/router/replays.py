"""The route that replays a recorded run."""

import asyncio

from aiohttp import web
from pydantic import ValidationError

from shunter.engine.guard import ReplayAllowlist
from shunter.engine.ports import Ports
from shunter.engine.replay import Replay
from shunter.router.catalog import Catalog
from shunter.router.metrics import Metrics
from shunter.router.recording.archive import Archive
from shunter.router.replies import json_reply
from shunter.router.requests import read_json
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import BundleError, read_release
from shunter.spec.formats.replay import Replayed, ReplayRequest
from shunter.spec.formats.trajectory import BUNDLE_PATH, NO_REVISION, RUN_PATH, Trajectory


class Replays:
    def __init__(self, catalog: Catalog, ports: Ports, metrics: Metrics, archive: Archive) -> None:
        self._catalog, self._ports, self._metrics, self._archive = catalog, ports, metrics, archive

    async def start(self, request: web.Request) -> web.Response:
        try:
            asked = ReplayRequest.model_validate(await read_json(request), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))[:100] or "the body"
            raise RunError(Code.INVALID_REQUEST, f"{place}: {first['msg']}") from None
        return json_reply((await self.replay(request.match_info["id"], asked)).model_dump())

    async def replay(self, name: str, asked: ReplayRequest) -> Replayed:
        recorded = Trajectory.model_validate_json(await self._archive.fetch(RUN_PATH, name))
        if recorded.revision == NO_REVISION:
            raise RunError(Code.NOT_REPLAYABLE, "the run cannot be replayed: the application made its calls")
        text = await self._archive.fetch(BUNDLE_PATH, name)
        workflows = [loaded.bundle.workflow for loaded in self._catalog.workflows.values()]
        allowlist = ReplayAllowlist(self._catalog.endpoints, workflows)
        try:
            replay = await asyncio.to_thread(
                lambda: Replay(read_release(text.decode()), recorded, asked, allowlist)
            )
        except BundleError as error:
            raise RunError(Code.NOT_REPLAYABLE, f"the run's bundle cannot be used: {error}") from None
        run = replay.begin(self._ports)
        try:
            await run.execute()
        finally:
            # What it spent is real. Its outcome is an experiment's, and stays out of the workflow's own.
            for step in run.record.steps.values():
                for backend, spent in step.spending.items():
                    self._metrics.spend(
                        recorded.workflow, backend, spent.input_tokens, spent.output_tokens, spent.cost
                    )
            self._archive.add(run.snapshot())
        return replay.result()
