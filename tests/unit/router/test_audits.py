"""The live audit of a promise, and the rollback that follows when it fails."""

import asyncio
import math

import pytest

from shunter.router import audits
from shunter.simulation.mock.answers import Call
from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.bundle import Granted
from shunter.spec.formats.quotas import NOTHING, QuotaLease
from shunter.spec.kinds.grant import Limits
from tests.support.factories import a_backend, llm, loaded_workflow
from tests.support.promises import a_measured_fleet, a_promise, a_promised_workflow, an_option
from tests.support.waiting import eventually

SAID = [{"role": "user", "content": "hi"}]
BODIES = {
    "/v1/chat/completions": {"messages": SAID},
    "/v1/responses": {"input": "hi"},
    "/v1/messages": {"messages": SAID, "max_tokens": 50},
}
MIX = an_option({"backend": "small", "share": 0.5}, {"backend": "large", "share": 0.5})
PROSE = "Your parcel left our store this morning", "We sent the parcel to you earlier today"


def promise(rig, *steps, options=(), **spec):
    rig.apply(a_promised_workflow(*steps, **spec), *a_measured_fleet(*options, **rig.urls))


def apps(**llm_fields):
    return llm("reply", None, using=a_promise() | llm_fields)


def says(sim, text):
    sim.responder = lambda request: text


async def call(rig, run=None, path="/v1/chat/completions", headers=None, **body):
    """Gives the backend that answered."""
    body = {"model": "workflow:support/reply"} | BODIES[path] | body
    headers = (headers or {}) | ({"Shunter-Run": run} if run else {})
    async with rig.http.post(path, json=body, headers=headers) as reply:
        await reply.read()
        return reply.headers.get("Shunter-Backend")


async def settled(rig):
    """The promise's state once every request and audit under way has ended."""
    await eventually(lambda: not (rig.router.admission.budget.used or rig.router.auditor.under_way))
    await rig.catalog.keep_promises()
    return (await rig.request("GET", "/v1/status")).body["promises"][0]


async def counts(rig):
    state = await settled(rig)
    return {name: state[name] for name in ("audited", "differing", "skipped") if state[name]}


async def break_it(rig):
    says(rig.small, "nonsense")
    for _ in range(5):
        await call(rig)
    return await settled(rig)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", BODIES)
async def test_an_application_s_call_is_compared_with_the_reference_s_answer(rig, path, stream):
    promise(rig, apps())
    await call(rig, path=path, stream=stream)
    assert await counts(rig) == {"audited": 1}
    says(rig.small, "bye")
    await call(rig, path=path, stream=stream)
    assert await counts(rig) == {"audited": 2, "differing": 1}


async def test_a_matched_call_is_audited(rig):
    promise(rig, apps(match={"model": "large"}))
    assert await call(rig, model="large") == "small"
    assert await counts(rig) == {"audited": 1}


async def test_the_caller_s_key_goes_with_the_audit_only_to_the_backend_that_it_named(rig):
    await rig.simulate("large", api_key="own")
    promise(rig, apps(match={"model": "large"}))
    await call(rig, model="large", headers={"Authorization": "Bearer own"})
    assert await counts(rig) == {"audited": 1}
    await call(rig, headers={"Authorization": "Bearer own"})
    assert await counts(rig) == {"audited": 1, "skipped": 1}


async def test_reasoning_in_a_relayed_answer_is_no_difference(rig):
    promise(rig, apps())
    says(rig.small, "<think>a greeting</think>hi")
    await call(rig)
    assert await counts(rig) == {"audited": 1}


async def test_an_answer_that_breaks_its_schema_differs(rig):
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    promise(rig, llm("reply", using=a_promise(), outputSchema=schema, retry={"attempts": 1}))
    rig.small.inject(Fault(kind="free_text"))
    await rig.run()
    assert await counts(rig) == {"audited": 1, "differing": 1}


async def test_a_request_that_only_the_cheaper_backend_refuses_differs(rig):
    promise(rig, apps())
    rig.small.inject(Fault(kind="status", status=400))
    await call(rig)
    assert await counts(rig) == {"audited": 1, "differing": 1}


async def test_compare_reads_the_json_that_an_application_asked_for(rig):
    promise(rig, apps(compare="output.topic"))
    says(rig.large, '{"topic": "billing", "id": 1}')
    says(rig.small, '{"topic": "billing", "id": 2}')
    form = {"type": "json_schema", "json_schema": {"name": "topic", "schema": {"type": "object"}}}
    await call(rig, response_format=form)
    assert await counts(rig) == {"audited": 1}


async def test_a_step_that_the_router_runs_is_audited_at_no_cost_to_its_run(rig):
    promise(rig, objective={"spendLimit": 1e-9})
    run = await rig.run({"message": "hi"})
    assert await counts(rig) == {"audited": 1}
    assert rig.large.requests[0]["messages"] == rig.small.requests[0]["messages"]
    assert (await settled(rig))["canary"]["costPerCall"] == run.body["cost"]
    assert rig.router.metrics.audit_cost.labels("support", "reply")._value.get() > run.body["cost"]


async def test_a_loop_gives_one_sample(rig):
    promise(rig, llm("reply", "{{ item }}", using=a_promise(), forEach={"items": "['a', 'b', 'c']"}))
    await rig.run()
    assert await counts(rig) == {"audited": 1}


async def test_an_application_s_run_gives_one_sample(rig):
    promise(rig, apps())
    for _ in range(3):
        await call(rig, "one")
    assert await counts(rig) == {"audited": 1}


async def test_a_turn_with_tools_is_compared_and_no_tool_is_run_for_it(rig):
    tools = [{"name": name, "http": {"url": f"{rig.tool_url}/{name}"}} for name in ("look", "pay")]
    promise(rig, llm("reply", using=a_promise() | {"tools": ["look", "pay"]}), tools=tools)
    rig.small.responder = lambda request: "done" if request["messages"][1:] else Call("look")
    says(rig.large, Call("pay"))
    await rig.run()
    assert await counts(rig) == {"audited": 1, "differing": 1}
    assert [one.target for one in rig.tool.calls] == ["/look"]


async def test_only_the_declared_share_is_sampled(rig):
    rig.catalog.traffic.rng.seed(1)
    promise(rig, apps(), audit={"percent": 20})
    for _ in range(50):
        await call(rig)
    assert 3 <= (await counts(rig))["audited"] <= 18


async def test_the_reference_s_own_answer_agrees_with_no_further_call(rig):
    promise(rig, apps(), options=[MIX])
    says(rig.small, "bye")
    backends = [await call(rig, f"run-{at}") for at in range(8)]
    assert await counts(rig) == {"audited": 8, "differing": backends.count("small")}
    assert rig.large.received == 8


async def test_past_the_budget_the_reference_s_own_answers_are_skipped_too(rig):
    promise(rig, apps(), options=[MIX], audit={"percent": 100, "maxCostPerHour": 0})
    assert {await call(rig, f"run-{at}") for at in range(8)} == {"small", "large"}
    assert await counts(rig) == {"skipped": 8}


async def test_an_audit_that_overspends_holds_back_the_next(rig):
    promise(rig, apps(), audit={"percent": 100, "maxCostPerHour": 1e-9})
    await call(rig)
    await settled(rig)
    await call(rig)
    assert await counts(rig) == {"audited": 1, "skipped": 1}


async def test_a_slow_reference_delays_no_call_and_holds_few_samples(rig, monkeypatch):
    monkeypatch.setattr(audits, "MAX_IN_FLIGHT", 1)
    promise(rig, apps())
    rig.large.inject(Fault(kind="hang"))
    assert [await call(rig) for _ in range(3)] == ["small"] * 3
    await eventually(lambda: rig.large.received)
    assert rig.router.admission.budget.used > 0
    rig.large.clear_faults()
    assert await counts(rig) == {"audited": 1, "skipped": 2}


async def test_a_sample_too_large_to_hold_is_skipped(rig, monkeypatch):
    monkeypatch.setattr(audits, "MAX_BYTES", 1000)
    promise(rig, apps())
    await call(rig, messages=[{"role": "user", "content": "hi " * 1000}])
    assert await counts(rig) == {"skipped": 1}


async def test_it_yields_while_the_reference_has_a_queue(rig):
    large = a_backend("large", 10, url=rig.urls["large"], concurrencyPerReplica=1)
    rig.apply(a_promised_workflow(apps()), large, *a_measured_fleet(**rig.urls)[1:])
    rig.large.inject(Fault(kind="hang", count=None))
    live = [asyncio.create_task(call(rig, model="large", stream=True)) for _ in range(2)]
    await eventually(lambda: rig.large.received == 2)
    await call(rig)
    rig.large.clear_faults()
    await asyncio.gather(*live)
    assert await counts(rig) == {"skipped": 1}


async def test_a_call_that_a_server_would_act_on_is_not_repeated(rig):
    promise(rig, apps())
    await call(rig, web_search_options={})
    assert await counts(rig) == {"skipped": 1}
    assert rig.large.received == 0


async def test_an_outage_of_the_reference_is_no_evidence(rig):
    promise(rig, apps())
    rig.large.inject(Fault(kind="status", count=None))
    await break_it(rig)
    assert await counts(rig) == {"skipped": 5}


async def with_a_judge(rig):
    judge = await rig.simulate("judge")
    workflow = a_promised_workflow(promise=a_promise(judge="judge"), backends=list(rig.urls))
    rig.apply(workflow, a_backend("judge", url=rig.urls["judge"]), *a_measured_fleet(**rig.urls))
    says(rig.large, PROSE[0])
    says(rig.small, PROSE[1])
    return judge


@pytest.mark.parametrize(("verdict", "differing"), [("yes", 0), ("no", 1)])
async def test_prose_is_left_to_the_judge(rig, verdict, differing):
    says(await with_a_judge(rig), verdict)
    await rig.run({"message": "Where is it?"})
    assert (await settled(rig))["differing"] == differing


async def test_while_the_judge_is_down_even_equal_answers_are_no_evidence(rig):
    (await with_a_judge(rig)).inject(Fault(kind="status", count=None))
    breaker = rig.catalog.traffic.states["judge"].breaker
    while not breaker.ejected:
        await rig.run({"message": "Where is it?"})
        await settled(rig)
    breaker.admits = lambda *_, **__: True  # as when its time for a probe has come
    says(rig.small, PROSE[0])
    await rig.run({"message": "Where is it?"})
    assert (await settled(rig))["audited"] == 0


async def test_while_the_judge_is_over_its_quota_even_equal_answers_are_no_evidence(rig):
    judge, catalog = await with_a_judge(rig), rig.catalog
    granted = Granted(owner="models", backend="judge", grant="teams", limits=Limits(tokensPerMinute=100))
    catalog.endpoints["judge"] = catalog.endpoints["judge"].model_copy(update={"granted": granted})
    catalog.traffic.leases.of(granted.quota()).absorb(
        QuotaLease(key=granted.quota(), tokens=0), NOTHING, math.inf
    )
    for prose in reversed(PROSE):
        says(rig.small, prose)
        await rig.run({"message": "Where is it?"})
        await settled(rig)
    assert await counts(rig) == {"skipped": 2}
    assert judge.received == 0


async def test_canary_and_control_are_counted_apart_and_control_is_not_audited(rig):
    promise(rig, apps(match={"model": "large"}), rollout={"percent": 50})
    backends = [await call(rig, f"run-{at}", model="large") for at in range(12)]
    state = await settled(rig)
    assert state["canary"]["calls"] == state["audited"] == backends.count("small")
    assert state["control"]["calls"] == backends.count("large")
    assert state["control"]["costPerCall"] == pytest.approx(10 * state["canary"]["costPerCall"])


async def test_a_failed_call_counts_as_an_error(rig):
    promise(rig, apps())
    rig.small.inject(Fault(kind="status", status=400))
    await call(rig)
    assert (await settled(rig))["canary"]["errors"] == 1


async def test_a_broken_promise_puts_the_step_back_and_says_why(rig):
    promise(rig, apps())
    assert not (await break_it(rig))["holds"]
    assert await call(rig) == "large"
    assert 'shunter_promise_broken{step="reply",workflow="support"} 1.0' in await rig.metrics()
    warning = (await rig.request("GET", "/v1/status")).body["warnings"][-1]
    assert warning["reason"] == "DisagreementOverLimit"
    assert "(5 of 5 audited" in warning["message"]


async def test_an_application_s_run_under_way_goes_back_too(rig):
    promise(rig, apps())
    assert await call(rig, "long") == "small"
    await break_it(rig)
    assert [await call(rig, "long") for _ in range(2)] == ["large"] * 2


async def test_a_run_that_the_router_has_begun_goes_back_too(rig):
    hold = {"name": "hold", "http": {"url": f"{rig.tool_url}/hold"}}
    promise(rig, hold, llm("reply", using=a_promise(), after=["hold"]))
    running = asyncio.create_task(rig.run())
    await eventually(lambda: rig.tool.calls)
    rig.catalog.promises.note(rig.catalog.find("support"), "reply", {"differed": 9})
    await rig.catalog.keep_promises()
    rig.tool.release.set()
    assert (await running).steps("backend")["reply"] == "large"


async def test_the_reference_serves_though_it_breaks_the_cost_limit(rig):
    promise(rig, apps(), objective={"maxCost": 0.002})
    await break_it(rig)
    assert await call(rig) == "large"


@pytest.mark.parametrize(
    ("option", "backend"), [(an_option("small"), "large"), (an_option("small", upper=0.02), "small")]
)
async def test_the_verdict_outlives_an_edit_and_lapses_with_a_new_measurement(rig, option, backend):
    promise(rig, apps())
    await break_it(rig)
    edited = loaded_workflow(a_promised_workflow(apps(), priority=3), *a_measured_fleet(option, **rig.urls))
    rig.catalog.put(await rig.catalog.load("support", edited.release.text))
    assert await call(rig) == backend
