"""The three APIs, through the router to vLLM. `make test-vllm` runs it."""

import pytest

from testbed.vllm.server import serve
from tests.support.factories import a_backend
from tests.support.real_apis import ThreeApis

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def server():
    with serve("--enable-auto-tool-choice", "--tool-call-parser=hermes") as started:
        yield started.server


class TestVllm(ThreeApis):
    @pytest.fixture
    def backend(self, server):
        return a_backend("real", url=server.base_url, model=server.model, timeouts={"firstToken": "5m"})
