"""What Shunter assumes of vLLM, through its own reader, client and router. `make test-vllm` runs it."""

import asyncio

import pytest

from shunter.controller.monitoring.readers import Readers
from shunter.load.fleets import Place
from shunter.load.meter import Meter
from shunter.load.presets import PRESETS
from shunter.models.call import CallRecord, ModelRequest, Output
from shunter.models.http import new_session
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from testbed.models import CONTEXT_TOKENS
from testbed.vllm.server import serve
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.rig import a_rig
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(1200)

STORY = "Write a very long story about a railway yard."
ENDLESS = {"messages": [{"role": "user", "content": STORY}], "max_tokens": 1500, "ignore_eos": True}


@pytest.fixture
async def rig():
    async with a_rig() as rig:
        yield rig


@pytest.fixture(scope="module")
def vllm():
    """With default flags. The test that stops it comes last among its users."""
    with serve() as started:
        yield started


def backend_for(vllm, **spec):
    return a_backend("real", **{"url": vllm.server.base_url, "model": vllm.server.model} | spec)


def apply(rig, vllm, step, *, standby=False, **spec):
    """With `standby`, a simulated backend that echoes the prompt comes second."""
    workflow = a_workflow(step, backends=["real", "small"] if standby else ["real"])
    rig.apply(workflow, backend_for(vllm, **spec), a_backend("small", url=rig.urls["small"]))


def asking(prompt, tokens, **step):
    return llm("a", prompt, using={"maxTokens": tokens, "temperature": 0}, **step)


def complete(rig, vllm, request, started=lambda: None):
    endpoint = Endpoint(url=vllm.server.base_url, model=vllm.server.model, timeouts={"firstToken": "5m"})
    call = CallRecord("real", endpoint, ModelRequest(request), Output(on_text=lambda text: started()))
    return asyncio.create_task(rig.ports.models.complete(call))


async def until_load(vllm, running, waiting):
    backend, meter = parse_resource(ModelBackend, backend_for(vllm)), Meter(PRESETS["vllm"])
    place = Place((f"{vllm.server.host}:{vllm.server.port}",))
    async with new_session() as session:

        async def probe():
            await asyncio.sleep(0.2)
            sample = (await Readers(session).read(backend, place, meter, 0)).sample
            return sample and (sample.running, sample.waiting) == (running, waiting) and sample

        return await eventually(probe, 120)


async def until_generating(rig):
    """Until the router's one call has had its first token."""
    state = rig.catalog.traffic.states["real"]
    await eventually(lambda: (usage := state.usage(0)).in_flight == 1 and usage.awaiting == 0, 120)


async def test_a_stream_gives_its_first_token_early_then_its_text_and_usage(rig, vllm):
    started = asyncio.Event()
    call = complete(rig, vllm, ENDLESS | {"max_tokens": 24, "temperature": 0}, started.set)
    await started.wait()
    assert not call.done()
    completion = await call
    assert (completion.output_tokens, completion.truncated) == (24, True)
    assert completion.input_tokens > 0
    assert len(completion.text.split()) > 5


async def test_a_run_goes_through_the_router(rig, vllm):
    apply(rig, vllm, asking("What is the capital of France?", 32))
    reply = await rig.run()
    assert "Paris" in reply.body["outputs"]["a"]
    assert reply.steps("outputTokens")["a"] > 0


async def test_the_reader_sees_a_queue_and_calls_that_leave_free_it(rig, vllm):
    await complete(rig, vllm, ENDLESS | {"max_tokens": 2})
    calls = [complete(rig, vllm, ENDLESS | {"temperature": 0}) for _ in range(4)]
    sample = await until_load(vllm, running=1, waiting=3)
    assert 0 < sample.kv_cache < 1
    assert min(sample.first_token_seconds, sample.service_seconds) > 0
    assert sample.replicas == 1
    for call in calls:
        call.cancel()
    await until_load(vllm, running=0, waiting=0)


async def test_structured_output_follows_a_schema_that_the_prompt_does_not_mention(rig, vllm):
    schema = {
        "type": "object",
        "properties": {"siding": {"enum": ["north", "south"]}, "empty": {"type": "boolean"}},
        "required": ["siding", "empty"],
        "additionalProperties": False,
    }
    apply(rig, vllm, asking("Answer in compact JSON: where is the wagon?", 128, outputSchema=schema))
    reply = await rig.run()
    assert reply.body["outputs"]["a"]["siding"] in ("north", "south")
    assert reply.steps("attempts") == {"a": 1}


@pytest.mark.parametrize(("words", "tokens"), [(2 * CONTEXT_TOKENS, 8), (8, 2 * CONTEXT_TOKENS)])
async def test_a_prompt_or_an_answer_that_cannot_fit_is_an_overflow(rig, vllm, words, tokens):
    apply(rig, vllm, asking("{{ inputs.text }}", tokens))
    reply = await rig.run({"text": "wagon " * words})
    assert (reply.status, reply.code, reply.steps("attempts")) == (400, "context_length_exceeded", {"a": 1})


async def test_an_unknown_model_is_named_and_not_retried(rig, vllm):
    apply(rig, vllm, asking("hello", 8), model="no-such-model")
    reply = await rig.run()
    assert (reply.status, reply.code, reply.steps("attempts")) == (502, "backend_failed", {"a": 1})
    assert "404" in reply.message
    assert "no-such-model" in reply.message


async def test_by_default_shutdown_cuts_a_generation_and_the_run_finishes_elsewhere(rig, vllm):
    apply(rig, vllm, asking(STORY, 1500), standby=True, timeouts={"idle": "10s"})
    running = asyncio.create_task(rig.run())
    await until_generating(rig)
    vllm.daemon.terminate()
    reply = await running
    assert (reply.body["outputs"], reply.steps("backend")) == ({"a": STORY}, {"a": "small"})


async def test_with_a_shutdown_timeout_a_generation_finishes_and_new_runs_go_elsewhere(rig):
    with serve("--shutdown-timeout=300") as vllm:
        apply(rig, vllm, asking(STORY, 100), standby=True)
        running = asyncio.create_task(rig.run())
        await until_generating(rig)
        vllm.daemon.terminate()
        drained = await running
        later = await rig.run()
    assert (drained.steps("backend"), drained.steps("attempts")) == ({"a": "real"}, {"a": 1})
    assert drained.steps("outputTokens") == {"a": 100}
    assert (later.status, later.steps("backend")) == (200, {"a": "small"})
