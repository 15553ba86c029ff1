"""`shunter-client` in a new environment, alone and beside `shunter`. This needs the package index."""

import json
import shutil
import sys

import pytest

from e2e.install.environments import CLEAN_ENV, pip
from testbed import REPOSITORY
from testbed.processes import run

pytestmark = pytest.mark.timeout(900)

A_RUN = """
import asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from shunter.client import AsyncClient, Client

async def echo(request):
    fields = {"id": "1", "status": "succeeded", "tier": "idle", "cost": 0, "seconds": 0, "steps": []}
    return web.json_response(fields | {"outputs": (await request.json())["inputs"]})

async def main():
    app = web.Application()
    app.router.add_post("/v1/workflows/echo/runs", echo)
    async with TestServer(app) as server, AsyncClient(url := str(server.make_url(""))) as client:
        print((await client.run("echo", {"by": "asyncio"})).outputs["by"])
        print((await asyncio.to_thread(Client(url).run, "echo", {"by": "blocking"})).outputs["by"])

asyncio.run(main())
"""

A_GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
from shunter.langgraph import Tags, Uses, on_demand

tags, builder = Tags("desk"), StateGraph(MessagesState)
for name in ("wanted", "idle"):
    builder.add_node(name, lambda state: print(tags.headers()["Shunter-Step"])).add_edge(START, name)
uses = {"wanted": Uses(writes=["messages"]), "idle": Uses()}
on_demand(tags.watch(builder.compile()), ["messages"], uses).invoke({"messages": []})
"""


def printed(programs, code):
    env = CLEAN_ENV | {"LANGSMITH_TRACING": "false"}
    return run(programs / "python", "-c", code, env=env, cwd=programs).stdout.split()


def uv(*args):
    """For building and for dependencies, where pip takes minutes."""
    return run(sys.executable, "-m", "uv", *args, env=CLEAN_ENV).stdout


def packages(programs):
    return {
        one["name"].lower()
        for one in json.loads(uv("pip", "list", "--python", programs.parent, "--format=json"))
    }


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for project in (REPOSITORY, REPOSITORY / "client"):
        uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, project)
    return {wheel.name.partition("-")[0]: wheel for wheel in folder.glob("*.whl")}


@pytest.fixture(scope="module")
def alone(wheels, tmp_path_factory):
    venv = tmp_path_factory.mktemp("alone")
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, wheels["shunter_client"])
    return venv / "bin"


@pytest.fixture
def programs(alone, tmp_path):
    """A copy of that environment, for a test that changes it."""
    return shutil.copytree(alone.parent, tmp_path / "venv", symlinks=True) / "bin"


def test_it_brings_only_its_two_http_libraries_and_what_they_need(alone):
    assert len(packages(alone)) <= 17


def test_both_clients_work_with_nothing_else_installed(alone):
    assert printed(alone, A_RUN) == ["asyncio", "blocking"]


def test_the_langgraph_helpers_work_without_the_operator(wheels, programs):
    uv("pip", "install", "--python", programs.parent, f"{wheels['shunter_client']}[langgraph]")
    assert not packages(programs) & {"shunter", "kopf", "kubernetes", "pulp", "highspy", "sqlalchemy"}
    assert printed(programs, A_GRAPH) == ["wanted"]


@pytest.mark.parametrize("editable", [False, True])
def test_beside_shunter_it_hides_nothing_and_outlasts_it(wheels, programs, editable):
    whole = ["--editable", REPOSITORY] if editable else [wheels["shunter"]]
    pip(programs, "install", "--no-deps", "--no-compile", *whole)
    assert printed(programs, "import shunter.planner as p; print(p.__name__)") == ["shunter.planner"]
    pip(programs, "uninstall", "--yes", "shunter")
    assert printed(programs, A_RUN) == ["asyncio", "blocking"]


def test_removing_it_leaves_shunter_whole(wheels, programs):
    pip(programs, "install", "--no-deps", "--no-compile", wheels["shunter"])
    pip(programs, "uninstall", "--yes", "shunter-client")
    assert printed(programs, A_RUN) == ["asyncio", "blocking"]
