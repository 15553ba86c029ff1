import pytest
from openai import AsyncOpenAI


@pytest.fixture
async def sdk(rig):
    async with AsyncOpenAI(base_url=f"{rig.url}/v1", api_key="the-apps-own-key", max_retries=0) as client:
        yield client
