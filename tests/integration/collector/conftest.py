import uuid

import asyncpg
import pytest

from testbed.postgres import serve_postgres
from tests.support.collector import a_collector
from tests.support.rig import a_rig


@pytest.fixture(scope="session")
def postgres():
    with serve_postgres("fsync=off") as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
async def location(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "runs.sqlite")
    url, schema = request.getfixturevalue("postgres") + "/postgres", f"test_{uuid.uuid4().hex}"
    connection = await asyncpg.connect(url)
    await connection.execute(f"CREATE SCHEMA {schema}")
    await connection.close()
    return f"{url}?sslmode=disable&search_path={schema}"


@pytest.fixture
async def red(location):
    async with a_collector(location) as caller:
        yield caller


@pytest.fixture
async def rig():
    async with a_rig(collector=True) as rig:
        yield rig
