"""What each part loads, seen in a new interpreter."""

import asyncio
import subprocess
import sys

from shunter.router.tracing.switch import is_wanted


def test_the_engine_replans_with_no_solver_loaded():
    code = "import sys, shunter.engine.plan_set; print({'pulp', 'highspy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_controller_s_own_process_loads_no_solver():
    code = "import sys, shunter.controller.main; print({'pulp', 'highspy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


WITHOUT_THE_SDK = """
import asyncio, sys, threading
from shunter.engine.http_ports import http_ports
from shunter.engine.ports import McpCall
import shunter.router.sidecar

class Absent:
    def find_spec(self, name, *_):
        if name == "mcp":
            print("on the loop:", threading.current_thread() is threading.main_thread())
            raise ModuleNotFoundError("No module named 'mcp'")

async def main():
    async with http_ports(None) as ports:
        await ports.tools.use(McpCall("http://127.0.0.1:1/mcp", "t", {}, [], None, False))

sys.meta_path.insert(0, Absent())
asyncio.run(main())
"""


def test_the_sdk_is_imported_late_off_the_event_loop_and_its_absence_is_explained():
    ended = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_SDK], capture_output=True, text=True, check=False
    )
    assert ended.stdout == "on the loop: False\n"
    assert "RunError: MCP tools need the mcp extra: pip install 'shunter[mcp]'" in ended.stderr


async def test_nothing_of_it_is_loaded_until_an_endpoint_is_set():
    assert not is_wanted({})
    assert not is_wanted({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://x", "OTEL_SDK_DISABLED": "TRUE"})
    code = "import sys, shunter.router.sidecar; sys.exit('opentelemetry' in sys.modules)"
    assert (await asyncio.to_thread(subprocess.run, [sys.executable, "-c", code])).returncode == 0


def test_the_router_loads_no_solver_and_no_kubernetes_client():
    code = "import sys, shunter.cli.main, shunter.router.sidecar; print(*sys.modules)"
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "aiohttp" in loaded
    assert not loaded & {"kopf", "pulp", "highspy", "kubernetes", "sqlalchemy"}


def test_the_router_loads_no_database_library():
    code = "import sys, shunter.cli.main, shunter.router.sidecar; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"sqlalchemy", "alembic", "asyncpg", "aiosqlite"} & set(loaded.split())
