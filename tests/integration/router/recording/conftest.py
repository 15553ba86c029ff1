import pytest

from tests.support.rig import a_rig


@pytest.fixture
async def rig():
    async with a_rig(collector=True) as rig:
        yield rig
