"""One run with no server: the runs route's request in, its reply out."""

from collections.abc import Mapping
from typing import Any

from shunter.engine.http_ports import http_ports
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.preview import preview
from shunter.engine.run import Executor
from shunter.models.secrets import local_secrets
from shunter.router.replies import failure_body
from shunter.router.requests import parse_run_request
from shunter.spec.errors import RunError


async def run_once(
    loaded: LoadedWorkflow, body: Any, secrets: Mapping[tuple[str, str], str]
) -> dict[str, Any]:
    async with http_ports(local_secrets(secrets)) as ports:
        try:
            if (asked := parse_run_request(body)).dry_run:
                return preview(loaded, asked)
            run = Executor(loaded.admitting(), asked, ports)
        except RunError as error:
            return failure_body(error)
        record = await run.execute()
    return failure_body(record.error, record) if record.error else record.to_json()
