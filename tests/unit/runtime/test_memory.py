import weakref

import pytest

from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.runtime.memory import Allowance, MemoryBudget
from tests.support.factories import a_workflow, loaded_workflow


class Payload:
    pass


def test_a_refused_payload_is_freed_with_its_allowance_though_the_error_is_kept():
    allowance, seen = Allowance(MemoryBudget(1, lambda even_alone: MemoryError())), []

    def read():
        payload = Payload()
        seen.append(weakref.ref(payload))
        allowance.charge(1 << 30)

    try:
        read()
    except MemoryError as error:
        seen.append(error)
    assert seen[0]() is not None
    allowance.release()
    assert seen[0]() is None


@pytest.mark.parametrize("given_back", [0, 64 << 20])
def test_a_large_payload_in_a_cycle_is_freed_with_its_allowance(given_back):
    allowance, payload = Allowance(MemoryBudget(1 << 30, MemoryError)), Payload()
    payload.cycle, seen = payload, weakref.ref(payload)
    allowance.charge(64 << 20)
    allowance.charge(-given_back)
    del payload
    allowance.release()
    assert seen() is None


async def test_an_ended_run_is_in_no_cycle_that_would_keep_its_inputs():
    workflow = loaded_workflow(a_workflow({"name": "a", "value": "inputs.message"}))
    run = Executor(workflow, RunRequest(inputs={"message": 1}), Ports(None, None))
    await run.execute()
    seen = weakref.ref(run)
    del run
    assert seen() is None
