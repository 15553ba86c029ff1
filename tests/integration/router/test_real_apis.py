"""The three APIs, through the router to llama.cpp."""

import pytest

from tests.support.factories import a_backend
from tests.support.real_apis import CITY, GREEDY, STEP, ThreeApis
from tests.support.sdks import OpenAiChat


class TestLlamaCpp(ThreeApis):
    @pytest.fixture
    def backend(self, real_models):
        server = real_models.small
        return a_backend(
            url=server.base_url, model=server.model, engine="llamacpp", timeouts={"firstToken": "4m"}
        )

    async def test_an_answer_that_breaks_its_schema_never_passes(self, sdk, stream):
        """This server follows a schema only in a chat completion."""
        if isinstance(sdk, OpenAiChat):
            await super().test_an_answer_that_breaks_its_schema_never_passes(sdk, stream)
            return
        with pytest.raises(sdk.module.APIError, match="it is not JSON"):
            await sdk.ask(STEP, "Capital of France?", stream, limit=4, **sdk.answering_with(CITY), **GREEDY)
