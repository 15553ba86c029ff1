import pytest

from tests.support.blame import a_yard


@pytest.fixture
async def yard():
    async with a_yard() as yard:
        yield yard
