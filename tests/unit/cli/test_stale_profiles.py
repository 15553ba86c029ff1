"""Stale and drifted profiles, in the status of `shunter serve`."""

import aiohttp

from shunter.cli.inspection.router import read_router
from shunter.cli.local.server import LocalServer
from tests.support.cli import save
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm
from tests.support.waiting import eventually


async def test_serve_reports_both_in_its_status(tmp_path, rig):
    profile = a_profile("large", a_row("classify", 0.9, model="older"), a_row("write", 0.9))
    workflow = a_workflow(llm("a", forEach={"items": "range(40) | list"}), backends=["large"])
    path = save(tmp_path / "all.yaml", workflow, a_backend(url=rig.urls["large"]), profile)
    async with LocalServer([str(path)]).serving(0) as url:

        async def has_both():
            reasons = {one.reason for one in (await read_router(url)).warnings if one.kind == "Profile"}
            return len(reasons) == 2 and reasons

        async with aiohttp.ClientSession() as http, http.post(f"{url}/v1/workflows/support/runs", json={}):
            assert await eventually(has_both) == {"ModelChanged", "LiveFiguresDiffer"}
