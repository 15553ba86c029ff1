"""`shunter eval` as a user runs it, on simulated backends."""

from dataclasses import replace

import pytest
from aiohttp import web

from shunter.engine.workspace import Workspace
from shunter.quality.evaluation.gates import Thresholds
from shunter.quality.evaluation.running.command import Options, evaluate, self_test
from shunter.quality.profiling.calls import Limits
from shunter.quality.profiling.command import measure
from shunter.router import runs
from shunter.runtime.errors import FatalError
from shunter.spec.errors import NOT_GRANTED, Code, RunError
from testbed.processes import free_port
from tests.support.cli import save
from tests.support.factories import a_backend
from tests.support.refunds import (
    MESSAGES,
    REPLIES,
    a_task,
    in_process,
    refunding,
)


def scores(report):
    return {tag: group.score.mean for tag, group in report.languages.items()}


async def test_with_no_captured_content_outputs_are_still_graded(rig, folder):
    rig.answers[f"{MESSAGES['de']}: 36"] = REPLIES["de"]  # equal answers may share one call to the judge
    rig.apply(refunding(port := free_port()))
    report = await evaluate(Options(["suite.yaml"], server=rig.url, tools_port=port, judge="small"))
    assert (scores(report), report.losses["ja"].steps) == ({"en": 1, "de": 1, "ja": 0}, {"reply": 1})
    assert "Some checks of read were not made" in report.notes[0]
    assert rig.small.received == 3


async def test_an_outage_is_not_a_score_and_the_job_goes_on_from_it(rig, folder):
    broken = a_backend("small", url=f"http://127.0.0.1:{free_port()}/v1")
    save(folder / "app.yaml", refunding(), a_backend("large", url=rig.urls["large"]), broken)
    with pytest.raises(FatalError, match="the same command goes on"):
        await evaluate(in_process(judge="small", concurrency=1))
    assert rig.model_calls == 2

    save(folder / "app.yaml", refunding(), *rig.fleet())
    report = await evaluate(in_process(judge="small", concurrency=1))
    assert (scores(report), rig.large.received) == ({"en": 1, "de": 1, "ja": 0}, 6)


@pytest.mark.parametrize("through_a_router", [False, True])
async def test_an_answer_that_the_server_always_gives_up_on_fails_its_case_and_not_the_job(
    rig, folder, through_a_router
):
    """llama.cpp does this when it cannot parse its model's tool call."""
    frame = 'data: {"error": {"code": 500, "message": "Failed to parse input at pos 30"}}\n\n'
    rig.tool.script += [web.Response(text=frame, content_type="text/event-stream") for _ in range(2)]
    manifests = (
        refunding() | {"spec": refunding()["spec"] | {"backends": ["large"]}},
        a_backend(url=rig.tool_url),
    )
    save(folder / "app.yaml", *manifests)
    rig.apply(*manifests)
    where = {"server": rig.url} if through_a_router else {"workspace": Workspace.read(["app.yaml"])}
    (case,) = (await evaluate(Options(["suite.yaml"], languages=["en"], **where))).cases
    assert (case.score, case.error_code, len(rig.tool.calls)) == (0, "backend_failed", 2)


@pytest.mark.parametrize("code", [Code.SHUTTING_DOWN, Code.QUALITY_UNVERIFIED, *NOT_GRANTED])
async def test_a_run_that_the_router_will_not_finish_is_not_a_score(rig, folder, monkeypatch, code):
    async def stopping(*_):
        raise RunError(code, "the router will not")

    monkeypatch.setattr(runs, "checked", stopping)
    rig.apply(refunding())
    with pytest.raises(FatalError, match="the router will not"):
        await evaluate(Options(["suite.yaml"], server=rig.url, languages=["en"]))


async def test_kept_runs_are_graded_afresh_and_not_made_again(rig, folder):
    rig.apply(refunding(port := free_port()))
    options = Options(["suite.yaml"], server=rig.url, tools_port=port, resume=folder / "kept")
    await evaluate(options)
    save(folder / "suite.yaml", a_task(checks=[{"of": "reply", "contains": [5]}]))
    report = await evaluate(options)
    assert (scores(report), rig.model_calls) == ({"en": 0, "de": 0, "ja": 1}, 6)
    assert "3 runs were resumed, not made again." in report.notes


async def test_runs_that_lacked_the_suites_tools_are_not_resumed_with_them(rig, folder):
    rig.apply(refunding(port := free_port()))
    options = Options(["suite.yaml"], server=rig.url, languages=["en"], resume=folder / "kept")
    assert scores(await evaluate(options)) == {"en": 0}
    assert scores(await evaluate(replace(options, tools_port=port))) == {"en": 1}


async def test_a_judge_with_another_model_is_asked_again(rig, folder):
    asked = []
    for model in ("one", "one", "two"):
        critic = a_backend("critic", url=rig.tool_url, model=model)
        rig.tool.script[:] = [web.json_response({"choices": [{"message": {"content": "Yes"}}]})]
        save(folder / "app.yaml", refunding(), *rig.fleet(), critic)
        await evaluate(in_process(judge="critic", languages=["en"], resume=folder / "kept"))
        asked.append(len(rig.tool.calls))
    assert asked == [1, 1, 2]


async def test_the_judge_never_changes_a_score(rig, folder):
    plain = await evaluate(in_process(backend="large"))
    assert "Rubrics were not judged; name a backend with --judge." in plain.notes
    rig.small.responder = lambda request: "No."
    judged = await evaluate(in_process(backend="large", judge="small"))
    assert (scores(judged), judged.overall.judge.passed.mean) == (scores(plain), 0)
    assert (judged.overall.judge.agreement.mean, judged.overall.judge.kappa) == (pytest.approx(1 / 3), 0)


async def test_one_backend_can_take_every_step(rig, folder):
    report = await evaluate(
        in_process(backend="small", languages=["ja-jp"], thresholds=Thresholds(min_score=0.5))
    )
    assert (rig.small.received, rig.large.received, report.passed) == (2, 0, False)


async def test_the_self_test_finds_a_suite_at_odds_with_itself(rig, folder):
    assert (await self_test(in_process()))[1] == []
    save(folder / "suite.yaml", a_task(checks=[{"of": "reply", "contains": [5]}]))
    _, faults = await self_test(in_process(languages=["en"]))
    assert [fault.partition("refund/en: ")[2] for fault in faults] == [
        "its reference answers fail: reply: it lacks 5",
        "wrong answer 1 passes",
    ]
    assert rig.model_calls == 0


async def test_profiles_are_measured_from_a_suite_with_its_graders_and_its_kept_answers(rig, folder):
    other = refunding(name="other", language="en", verifiers=["none", "language"])
    save(folder / "app.yaml", refunding(), other, *rig.fleet())
    save(
        folder / "suite.yaml",
        a_task(workflow="support"),
        a_task("again", workflow="other", outputLanguage="en"),
    )
    await evaluate(in_process(backend="large", resume=folder / "kept", concurrency=1))
    before, workspace = rig.large.received, Workspace.read(["app.yaml"])
    report = await measure(workspace, None, "suite.yaml", folder / "kept", Limits(), ["language"], None)
    large, small = report["profiles"]
    rows = {(r["skill"], r.get("language"), r.get("verifier")): r for r in small["spec"]["skills"]}
    assert {key: (row["accuracy"], row["samples"]) for key, row in rows.items() if key[1]} == {
        ("extract", "en", None): (1, 2),
        ("extract", "de", None): (1, 2),
        ("extract", "ja", None): (0, 2),
        ("write", "en", None): (0.75, 4),  # its own, and the three of the step that works in English
        ("write", "en", "language"): (0.6667, 3),
        ("write", "de", None): (0, 1),  # the right sum in the wrong language
        ("write", "ja", None): (1, 1),  # the misread order gave way to its label
    }
    assert rows["write", "en", "language"]["escalationRate"] == 0.3333
    # One of these calls measures a repair of the misread order.
    assert (large["metadata"]["name"], rig.large.received - before) == ("suite-large", 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "suport"}, 'did you mean "support"'),
        ({"backend": "smal"}, 'did you mean "small"'),
        ({"judge": "huge"}, 'no ModelBackend "huge"'),
        ({"languages": ["en", "jp"]}, 'no case in "jp"; its languages are: de, en, ja'),
    ],
)
async def test_a_slip_costs_no_call(rig, folder, options, cause):
    with pytest.raises(FatalError, match=cause):
        await evaluate(in_process(**options))
    assert rig.model_calls == 0


async def test_a_server_that_is_no_router_is_named(rig, folder):
    for url, cause in ((rig.tool_url, "is not a router"), (f"127.0.0.1:{free_port()}", "cannot reach")):
        with pytest.raises(FatalError, match=cause):
            await evaluate(Options(["suite.yaml"], server=url))


async def test_the_bundle_is_served_to_callers_and_not_to_a_page_under_another_name(rig):
    rig.apply(refunding())
    path, page = "/v1/workflows/support/bundle", {"Host": "shop.test", "Sec-Fetch-Site": "same-origin"}
    assert (await rig.request("GET", path)).body["revision"] == rig.catalog.find("support").release.revision
    assert (await rig.request("GET", path, headers=page)).code == "cross_site_request"
