"""A workflow that is used as a step, as a running controller sees it."""

import pytest

from shunter.controller.status import condition
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.spec.formats.bundle import read_release
from tests.support.factories import a_fleet, a_workflow
from tests.support.tenant import saying
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("controller")


def calling(name, callee):
    step = {"name": "inner", "workflow": {"name": callee}}
    return a_workflow(step, name=name, outputs={"word": "steps.inner.output.word"})


async def word_of(tenant):
    loaded = LoadedWorkflow(read_release(await tenant.bundle()))
    return (await Executor(loaded, RunRequest(), Ports(None, None)).execute()).outputs["word"]


async def test_a_caller_waits_for_its_callee_follows_its_edits_and_outlives_it(tenant):
    tenant.apply(calling("middle", "leaf"), calling("support", "middle"), *a_fleet())
    assert '"leaf"' in condition(await tenant.until("WorkflowNotFound"), "Ready")["message"]

    tenant.apply(saying("first", "leaf"))
    await tenant.until("Planned")
    assert await word_of(tenant) == "first"

    async def edited():
        return await word_of(tenant) == "second"

    tenant.apply(saying("second", "leaf"))
    await eventually(edited)

    tenant.kubectl("delete", "agentworkflow", "leaf")
    await tenant.until("WorkflowNotFound")
    assert await word_of(tenant) == "second"


async def test_workflows_that_call_each_other_stall_until_one_stops(tenant):
    tenant.apply(calling("support", "other"), calling("other", "support"), *a_fleet())
    await tenant.until("InvalidSpec")
    tenant.apply(saying("free", "other"))
    await tenant.until("Planned")
    assert await word_of(tenant) == "free"
