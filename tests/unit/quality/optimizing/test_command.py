"""From an application's calls, through a router, to manifests. The models are simulated."""

import asyncio
import json
import re
from dataclasses import replace

import pytest
from aiohttp import web

from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.quality.optimizing import courtesy
from shunter.quality.optimizing.command import optimize
from shunter.quality.optimizing.settings import Settings
from shunter.quality.router import Router
from shunter.runtime.errors import FatalError
from shunter.simulation.mock.answers import Call
from shunter.simulation.mock.settings import Fault
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.quotas import QuotaState
from shunter.spec.formats.recording import Recording
from shunter.spec.formats.status import BackendState, Overview
from shunter.spec.kinds.workflow import Capture
from tests.support.cli import save
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.rig import a_rig
from tests.support.waiting import eventually

SORT, REPLY = "Sort the ticket into billing or shipping.", "Write a kind reply to the customer."
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
SCHEMA = {"name": "topic", "schema": {"type": "object", "properties": {"topic": {"type": "string"}}}}
LIMIT, ENOUGH = 0.2, 30  # a bound of 20% needs 24 samples


def number_in(request):
    return int(re.search(r"ticket (\d+)", json.dumps(request["messages"]))[1])


def is_for_a_judge(request):
    return "Answer A:" in request["messages"][-1]["content"]


def a_fair_judge(request):
    first, second = re.findall(r"Answer [AB]: (.*)", request["messages"][-1]["content"])
    return "yes" if re.findall(r"\d+|None of", first) == re.findall(r"\d+|None of", second) else "no"


def a_writer(words, judge=a_fair_judge):
    return lambda request: judge(request) if is_for_a_judge(request) else words.format(number_in(request))


class Desk:
    def __init__(self, rig, folder):
        self.rig, self.folder, self.files = rig, folder, [folder / "fleet.yaml"]
        self.settings = Settings(folder / "out", max_disagreement=LIMIT, percent=100)
        rig.large.responder = rig.small.responder = lambda request: ("billing", "shipping")[
            number_in(request) % 2
        ]

    def declare(self, *others, **small):
        prices = {"large": 10, "small": 1, "medium": 3}
        fleet = [a_backend(name, prices[name], url=url) for name, url in self.rig.urls.items()]
        fleet[1]["spec"] |= small
        save(self.folder / "fleet.yaml", *fleet, *others)
        workspace = self.workspace()
        self.rig.catalog.declare({one.name: Endpoint.of(one.spec) for one in workspace.manifests.backends})
        for loaded in workspace.load(workspace.manifests.workflows):
            self.rig.catalog.put(loaded)

    def workspace(self):
        return Workspace.read(list(map(str, self.files)))

    async def call(self, number, system=SORT, run=None, headers=None, **body):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": f"ticket {number}"}]
        body = {"model": "large", "messages": messages} | body
        headers = {"Shunter-Run": run or f"run-{number}"} | (headers or {})
        return await self.rig.request("POST", "/v1/chat/completions", json=body, headers=headers)

    async def traffic(self, count=ENOUGH, **call):
        if not self.rig.catalog.endpoints:
            self.declare()
        for number in range(count):
            await self.call(number, **call)
        for sim in self.rig.sims.values():
            sim.received = 0

    async def optimize(self, **changes):
        async with new_session() as session:
            report = await optimize(
                self.workspace(), Router(session, self.rig.url), replace(self.settings, **changes)
            )
        return report.model_dump(mode="json")

    async def step(self, **changes):
        (step,) = (await self.optimize(**changes))["steps"]
        return step

    def adopt(self):
        """The proposal becomes the user's own, to be optimised again."""
        self.files = [self.folder / "fleet.yaml", self.settings.out]
        self.roll_out()

    def roll_out(self):
        workspace = Workspace.read([str(self.folder / "fleet.yaml"), str(self.settings.out)])
        for loaded in workspace.load(workspace.workflows()):
            self.rig.catalog.put(loaded)


@pytest.fixture
async def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with a_rig(collector=True, recording=Recording(Capture(content=True))) as rig:
        yield Desk(rig, tmp_path)


async def test_a_step_that_the_small_model_answers_alike_moves_and_the_other_stays(desk):
    sort = desk.rig.large.responder
    desk.rig.small.responder = lambda request: sort(request) if SORT in json.dumps(request) else "nonsense"
    await desk.traffic()
    await desk.traffic(system="Say which team should have the ticket.")
    report = await desk.optimize()
    assert sorted((step["from"], step["to"]) for step in report["steps"]) == [
        ("large", "large"),
        ("large", "small"),
    ]
    assert max(step["saving"] for step in report["steps"]) == pytest.approx(0.9)
    assert 0.4 < report["saving"] < 0.5
    desk.roll_out()
    assert (await desk.call(99)).headers["Shunter-Backend"] == "small"
    assert (await desk.call(99, "Say which team should have the ticket.")).headers[
        "Shunter-Backend"
    ] == "large"


async def test_the_bound_is_exact_and_rests_on_samples_that_chose_nothing(desk):
    await desk.traffic()
    step = await desk.step()
    assert step["testedOn"] == 20
    assert step["disagreement"] == {
        "estimate": 0,
        "upper": pytest.approx(1 - 0.05 ** (1 / 20), abs=1e-5),
        "self": 0,
    }


async def test_measuring_is_not_recorded_as_traffic(desk):
    await desk.traffic()
    await desk.optimize()
    assert (await desk.step())["calls"] == ENOUGH


async def test_many_calls_of_few_runs_are_too_few_samples(desk):
    desk.declare()
    for number in range(60):
        await desk.call(number, run=f"run-{number % 10}")
    step = await desk.step()
    assert step["to"] == "large"
    assert step["moreRuns"] == 14


async def test_a_backend_that_differs_too_often_takes_only_a_share(desk):
    sort = desk.rig.large.responder
    desk.rig.small.responder = lambda request: "other" if number_in(request) % 4 == 0 else sort(request)
    await desk.traffic(90)
    step = await desk.step(verifiers=["none"])
    assert step["to"].startswith("small+mix")
    assert step["disagreement"]["upper"] <= LIMIT
    assert step["examples"][0]["answer"] == "other"
    assert "A `check`" in " ".join(step["notes"])


async def test_a_cascade_learns_which_answers_to_distrust_and_the_router_runs_it(desk):
    sort, rambling = (
        desk.rig.large.responder,
        "I am really not sure about this one, since it could be either.",
    )
    desk.rig.small.responder = lambda request: rambling if number_in(request) % 3 == 0 else sort(request)
    await desk.traffic(120)
    step = await desk.step(verifiers=["cascade"], max_disagreement=0.05)
    assert "cascade of small, then large" in step["description"]
    desk.roll_out()
    answers = [
        (await desk.call(number)).body["choices"][0]["message"]["content"] for number in range(200, 212)
    ]
    assert set(answers) == {"billing", "shipping"}


async def test_a_verifier_is_measured_as_it_runs(desk):
    schema = {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]}
    desk.rig.large.responder = lambda request: '{"topic": "billing"}'
    desk.rig.small.responder = lambda request: "{}" if number_in(request) % 3 == 0 else '{"topic": "billing"}'
    form = {"type": "json_schema", "json_schema": {"name": "topic", "schema": schema}}
    await desk.traffic(45, system=SORT + " Be exact." * 200, response_format=form)
    assert "small under check with large" in (await desk.step(verifiers=["check"]))["description"]


@pytest.mark.parametrize(("amount", "to"), [(5, "small"), (50, "large")])
async def test_tool_calls_are_compared_by_name_and_arguments(desk, amount, to):
    desk.rig.large.responder = lambda request: Call("refund", {"order": number_in(request), "amount": 5})
    desk.rig.small.responder = lambda request: Call("refund", {"amount": amount, "order": number_in(request)})
    await desk.traffic(tools=TOOLS)
    assert (await desk.step())["to"] == to


@pytest.mark.parametrize(
    ("words", "judge", "to"),
    [
        ("The parcel of your order {} is now on its way.", a_fair_judge, "small"),
        ("The parcel of your order {}9 is now on its way.", a_fair_judge, "large"),
        ("The parcel of your order {}9 is now on its way.", lambda request: "yes", "large"),
        ("The parcel of your order {} is now on its way.", lambda request: "no", "large"),
    ],
)
async def test_prose_moves_only_on_the_word_of_a_judge_that_has_passed_its_test(desk, words, judge, to):
    desk.rig.large.responder = a_writer("We have sent order {} and it will be with you soon.", judge)
    desk.rig.small.responder = a_writer(words)
    await desk.traffic(system=REPLY)
    step = await desk.step(verifiers=["none"])
    assert step["to"] == to
    assert step["judge"]["passed"] is (judge is a_fair_judge)


async def test_a_reference_that_differs_from_itself_is_reported(desk):
    said = iter(range(1000))
    desk.rig.large.responder = lambda request: f"label-{next(said)}"
    await desk.traffic()
    assert (await desk.step(verifiers=["none"]))["disagreement"]["self"] == 1


@pytest.mark.parametrize(("named", "calls"), [((), 0), (("small",), ENOUGH)])
async def test_a_hosted_backend_gets_nothing_unless_it_is_named(desk, named, calls):
    desk.declare(engine="other")
    await desk.traffic()
    await desk.optimize(backends=named)
    assert desk.rig.small.received == calls


async def test_a_workflow_is_optimised_in_place_among_its_own_backends(desk):
    medium = await desk.rig.simulate("medium")
    medium.responder = desk.rig.large.responder
    workflow = a_workflow(llm("sort", "ticket {{ inputs.n }}"), backends=["large", "medium"])
    desk.declare(workflow)
    for number in range(ENOUGH):
        await desk.rig.run({"n": number})
    assert (await desk.step(out=desk.folder))["to"] == "medium"
    assert desk.rig.small.received == 0
    workspace = Workspace.read([str(desk.folder)])
    assert workspace.compile(workspace.workflows())[0].release.bundle.main_plan.steps == {"sort": "medium"}


async def test_labels_from_feedback_give_each_option_an_accuracy(desk):
    await desk.traffic()
    for number in range(ENOUGH):
        expected = {"answer": "other" if number < 6 else ("billing", "shipping")[number % 2]}
        feedback = {"ok": number >= 6, "expected": expected}
        await desk.rig.request("POST", f"/v1/runs/run-{number}/feedback", json=feedback)
    await desk.optimize()
    (profile,) = Workspace.read([str(desk.settings.out)]).manifests.profiles
    assert {row.accuracy for row in profile.spec.options} == {0.8}


async def test_a_cap_on_cost_holds_and_the_next_job_goes_on_from_there(desk):
    await desk.traffic()
    whole = await desk.optimize()
    capped = await desk.optimize(max_cost=whole["spent"] / 2)
    assert 0 < capped["spent"] <= whole["spent"] / 2
    assert (capped["complete"], capped["saving"]) == (False, 0)
    resumed = await desk.optimize()
    assert resumed["calls"] == whole["calls"] - capped["calls"]
    assert resumed["saving"] == whole["saving"]


async def test_runs_that_make_the_same_request_each_get_an_answer_of_their_own(desk):
    said = iter(["billing", *["other"] * 1000])
    desk.rig.small.responder = lambda request: next(said)
    desk.declare()
    for number in range(ENOUGH):
        await desk.call(0, run=f"run-{number}")
    assert (await desk.step(verifiers=["none"]))["to"] == "large"


async def test_reasoning_in_a_recorded_answer_is_no_difference(desk):
    sort = desk.rig.large.responder
    desk.rig.large.responder = lambda request: f"<think>It is about money.</think>\n{sort(request)}"
    await desk.traffic()
    assert (await desk.step())["to"] == "small"


@pytest.mark.parametrize(
    ("large", "asked", "to"),
    [
        ("{}", {}, "large"),
        ("{}", {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}, "large"),
        ("```json\n{}\n```", {}, "small"),
    ],
)
async def test_json_in_a_fence_differs_for_an_application_that_gets_it_bare(desk, large, asked, to):
    desk.rig.large.responder = lambda request: large.format('{"topic": "billing"}')
    desk.rig.small.responder = lambda request: '```json\n{"topic": "billing"}\n```'
    await desk.traffic(**asked)
    assert (await desk.step(verifiers=["none"]))["to"] == to


async def test_the_reference_is_priced_by_the_call_that_was_sampled(desk):
    desk.declare(a_workflow(llm("sort", None)))
    tags = {"Shunter-Workflow": "support", "Shunter-Step": "sort"}
    for number in range(ENOUGH):
        for system in (SORT, SORT * 20):
            await desk.call(number, system, headers=tags)
    assert (await desk.step(verifiers=["none"]))["saving"] == pytest.approx(0.9)


async def test_a_step_that_stays_is_not_moved_by_taking_its_workflow_out_of_shadow(desk):
    sort = desk.rig.large.responder
    desk.rig.small.responder = lambda request: sort(request) if SORT in json.dumps(request) else "nonsense"
    steps = [llm(name, None) for name in ("sort", "other", "unseen")]
    desk.declare(a_workflow(*steps, backends=["small", "large"], rollout={"mode": "Shadow"}))
    tags = [{"Shunter-Workflow": "support", "Shunter-Step": name} for name in ("sort", "other")]
    await desk.traffic(headers=tags[0])
    await desk.traffic(system=REPLY, headers=tags[1])
    report = await desk.optimize(out=desk.folder)
    workspace = Workspace.read([str(desk.folder)])
    assert workspace.compile(workspace.workflows())[0].release.bundle.main_plan.steps["other"] == "large"
    assert [note.split(",")[0] for note in report["notes"]] == ["support/unseen has no promise"]


async def test_a_percent_that_cannot_hold_a_step_back_is_not_ignored_in_silence(desk):
    desk.declare(a_workflow(llm("sort", "ticket {{ inputs.n }}")))
    for number in range(ENOUGH):
        await desk.rig.run({"n": number})
    assert "all of its calls move at once" in (await desk.optimize(percent=10))["notes"][0]


async def test_a_promise_keeps_its_terms_unless_others_are_given(desk):
    await desk.traffic()
    await desk.optimize(confidence=0.96)
    desk.adopt()
    await desk.optimize(max_disagreement=None)
    promise = desk.workspace().workflows()[0].spec.steps[0].llm.promise
    assert (promise.max_disagreement, promise.confidence) == (LIMIT, 0.96)
    assert "loosens its promise" in (await desk.step(max_disagreement=0.3))["notes"][0]


async def test_an_option_that_stays_untested_is_given_no_bound(desk):
    await desk.traffic()
    await desk.optimize()
    desk.adopt()
    step = await desk.step(max_cost=0)
    assert step["to"] == "small"
    assert step["disagreement"]["upper"] is None


async def test_a_step_that_was_rolled_back_is_reported_on_its_reference(desk):
    await desk.traffic()
    await desk.optimize()
    draft = desk.settings.out / "app.yaml"
    draft.write_text(draft.read_text().replace("\nspec:\n", "\nspec:\n  audit: {percent: 100}\n"))
    desk.adopt()
    desk.rig.small.responder = lambda request: "nonsense"
    for number in range(100, 110):
        await desk.call(number)
    await eventually(lambda: not desk.rig.router.auditor.under_way)
    await desk.rig.catalog.keep_promises()
    assert (await desk.step(max_cost=0))["from"] == "large"


@pytest.mark.parametrize(("limit", "flag"), [({"max_cost": 0}, "--max-cost"), ({"samples": 5}, "--samples")])
async def test_no_more_runs_are_asked_for_while_enough_are_left_unmeasured(desk, limit, flag):
    await desk.traffic()
    step = await desk.step(**limit)
    assert step["moreRuns"] is None
    assert f"raise {flag}" in step["notes"][-1]


async def test_refusals_are_counted_by_their_status(desk):
    await desk.traffic()
    desk.rig.small.inject(Fault(kind="status", status=400, count=None))
    assert f"small refused {ENOUGH} of the samples (400)" in (await desk.step())["notes"][0]


async def test_a_reference_with_no_price_is_named_as_the_cause(desk):
    desk.declare(cost={})
    await desk.traffic(model="small")
    assert (await desk.step())["notes"] == ["large was not tried: small has no price to save."]


async def test_a_backend_that_only_the_application_has_a_key_for_is_explained(desk):
    await desk.traffic()
    desk.rig.large.inject(Fault(kind="status", status=401, count=None))
    with pytest.raises(FatalError, match="needs an apiKeySecretRef"):
        await desk.optimize()


async def test_naming_a_hosted_backend_is_not_advised_if_it_is_no_cheaper(desk):
    desk.declare(engine="other", cost={"inputPerMillionTokens": 1000, "outputPerMillionTokens": 1000})
    await desk.traffic()
    assert (await desk.step())["notes"] == ["small was not tried: it is no cheaper."]


async def test_an_outage_is_no_disagreement(desk):
    await desk.traffic()
    desk.rig.small.inject(Fault(kind="status", count=None))
    with pytest.raises(FatalError, match=r"(?s)on small.*goes on from them"):
        await desk.optimize()
    assert not list(desk.settings.out.iterdir())


async def test_measuring_waits_while_live_calls_queue(monkeypatch):
    monkeypatch.setattr(courtesy, "POLL_SECONDS", 0)
    queues = [9, 9, 0]

    async def status():
        backend = BackendState(name="small", model="small", waiting=queues.pop(0))
        return Overview(backends=[backend], workflows=[], warnings=[])

    await asyncio.wait_for(courtesy.Yielding(status, 2).wait_for("small"), 30)
    assert queues == []


async def test_measuring_leaves_live_calls_the_last_of_a_minutes_tokens(monkeypatch):
    monkeypatch.setattr(courtesy, "POLL_SECONDS", 0)
    used = [100, 80, 79]

    async def status():
        quota = QuotaState(grant="models/teams", tokens_per_minute=100, tokens_last_minute=used.pop(0))
        backend = BackendState(name="models/small", model="small")
        return Overview(backends=[backend], workflows=[], warnings=[], quotas=[quota])

    await asyncio.wait_for(courtesy.Yielding(status, 2).wait_for("models/small"), 30)
    assert used == []


async def test_a_job_waits_out_a_quota_on_tokens(desk):
    await desk.traffic()
    refusal = {"error": {"code": "quota_exceeded", "message": "this namespace has reached its quota"}}
    answer = {"choices": [{"index": 0, "delta": {"content": "billing"}, "finish_reason": "stop"}]}
    stream = f"data: {json.dumps(answer)}\n\ndata: [DONE]\n\n"
    script = desk.rig.tool.script
    script += [web.json_response(refusal, status=429, headers={"Retry-After": "0"}) for _ in range(12)]
    script += [web.Response(text=stream, content_type="text/event-stream") for _ in range(4 * ENOUGH)]
    desk.declare(url=desk.rig.tool_url)
    # The router is to lack `small`, which is then called itself.
    desk.rig.catalog.declare({"large": desk.rig.catalog.declared["large"]})
    assert (await desk.step(verifiers=["none"]))["samples"] == ENOUGH


async def test_the_page_is_told_the_proposal_with_its_bound_and_none_of_the_content(desk):
    await desk.traffic()
    step = await desk.step()
    _, body = await desk.rig.recorder.outbox.link.call("GET", "/v1/overview")
    (proposal,) = json.loads(body)["proposals"]
    (told,) = proposal["steps"]
    assert (told["from"], told["to"]) == ("large", "small")
    assert told["upper"] == step["disagreement"]["upper"]
    assert proposal["saving"] == pytest.approx(step["saving"])
    assert b"ticket " not in body
