"""An Overview from one router: a sidecar, or `shunter serve`."""

from shunter.cli.judging import server_at
from shunter.models.http import new_session
from shunter.spec.formats.status import Overview


async def read_router(server: str) -> Overview:
    async with new_session() as session:
        return await server_at(session, server).status()
