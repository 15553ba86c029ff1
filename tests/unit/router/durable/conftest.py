import pytest

from tests.support.durable import replicas
from tests.support.rig import a_rig


@pytest.fixture
async def rig():
    async with a_rig(collector=True) as rig:
        yield rig


@pytest.fixture
async def replica(rig):
    async with replicas(rig) as start:
        yield start


@pytest.fixture
async def router(replica):
    return await replica()
