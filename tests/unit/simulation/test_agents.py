"""Loops, alternatives and workflows as steps, in virtual time."""

import pytest

from shunter.simulation.setting import Arrival, Assumptions
from shunter.simulation.world import World
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from tests.support.factories import a_backend, a_fleet, a_workflow, llm, loaded_workflow, tool

FLEET = [a_backend("large", 10, concurrencyPerReplica=4), a_fleet()[2]]
CALLEE = a_workflow(llm("x"), llm("y", "{{ steps.x.output }}"), name="callee", backends=["large"])


def each(items, concurrency):
    return llm("a", forEach={"items": "inputs.list", "expectedItems": items, "concurrency": concurrency})


@pytest.mark.parametrize(
    ("steps", "seconds", "quality"),
    [
        ([each(6, 2)], 12, 0.95**6),
        ([each(12, 12)], 12, 0.95**12),  # there are four slots
        ([each(0, 4)], 0, 1),
        ([llm("a", repeat={"until": "output", "expectedIterations": 3})], 12, 0.95),
        ([tool("a", "http://t", using={"expectedLatency": "1s"}, forEach=each(6, 2)["forEach"])], 3, 1),
        ([llm("x"), each(6, 1), {"name": "b", "oneOf": ["x", "a"]}], 4, 0.95),
        ([{"name": "a", "workflow": {"name": "callee"}}], 8, None),
        ([{"name": "a", "workflow": {"name": "callee"}, "forEach": each(6, 2)["forEach"]}], 24, None),
        ([llm("a", repeat={"until": "output", "expectedIterations": 3, "delay": "5s"})], 22, 0.95),
        ([llm("x"), llm("a", onError={"step": "x", "probability": 1})], 8, None),
        ([llm("x"), llm("a", onError={"step": "x", "probability": 0})], 4, 0.95),
    ],
)
def test_a_run_takes_as_long_as_its_calls_of_four_seconds(steps, seconds, quality):
    loaded = loaded_workflow(a_workflow(*steps, backends=["large"]), CALLEE, *FLEET)
    backends, assumed = (
        [parse_resource(ModelBackend, FLEET[0])],
        Assumptions(routers=1, variation=0, batch_slowdown=0),
    )
    [outcome] = World([loaded], backends, [Arrival(1, "support")], assumed).play().outcomes
    assert outcome.seconds == pytest.approx(seconds)
    assert outcome.quality == pytest.approx(quality or loaded.bundle.main_plan.quality)
