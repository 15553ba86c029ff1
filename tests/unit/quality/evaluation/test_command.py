"""`shunter eval` as a user runs it, on simulated backends."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import aiohttp
import pytest
from aiohttp import web

from shunter.engine.workspace import Workspace
from shunter.quality.evaluation.gates import Thresholds
from shunter.quality.evaluation.running.command import Options, evaluate, self_test
from shunter.quality.profiling.calls import Limits
from shunter.quality.profiling.command import measure
from shunter.runtime.errors import FatalError
from testbed.processes import closed_address, free_port
from tests.support.cli import EXAMPLES, save, serving, shunter
from tests.support.factories import a_backend, a_workflow, llm, tool

REPLIES = {
    "en": "We will refund you 36 euros for the broken mugs.",
    "de": "Wir erstatten Ihnen 36 Euro für die zerbrochenen Tassen.",
    "ja": "割れていた分として３６ユーロを返金いたします。",
}
MESSAGES = {"en": "Order 7 is broken", "de": "Bestellung 7 ist kaputt", "ja": "注文７が壊れています"}


def a_task(name="refund", **fields):
    return {
        "task": name,
        "domain": "commerce",
        "tools": {"/orders/7": {"refund": 36}, "/orders/8": {"refund": 5}},
        "expected": {"read": "7"},
        "checks": [{"of": "reply", "contains": [36]}, {"of": "reply", "rubric": "It refunds 36."}],
        "prose": ["reply"],
        "wrong": [{"reply": "5"}],
        "cases": [{"language": t, "message": MESSAGES[t], "reference.reply": REPLIES[t]} for t in MESSAGES],
    } | fields


def refunding(port=None, name="support", **using):
    address = f"127.0.0.1:{port}" if port else closed_address()
    return a_workflow(
        llm("read", "{{ inputs.message }}", "extract"),
        tool("order", f"http://{address}/orders/{{{{ steps.read.output }}}}"),
        llm("reply", "{{ inputs.message }}: {{ steps.order.output.refund }}", using=using),
        name=name,
    )


@pytest.fixture
def folder(rig, tmp_path, monkeypatch):
    """The model misreads the Japanese order number, and answers German in English."""
    monkeypatch.chdir(tmp_path)
    rig.answers |= {MESSAGES["en"]: "7", MESSAGES["de"]: "7", MESSAGES["ja"]: "8"}
    rig.answers |= {f"{MESSAGES[tag]}: 36": REPLIES[tag.replace("de", "en")] for tag in MESSAGES}
    rig.answers[f"{MESSAGES['ja']}: 5"] = "割れていた分として５ユーロを返金いたします。"
    save(tmp_path / "app.yaml", refunding(), *rig.fleet())
    save(tmp_path / "suite.yaml", a_task())
    return tmp_path


def in_process(**options):
    return Options(["suite.yaml"], Workspace.read(["app.yaml"]), **options)


def scores(report):
    return {tag: group.score.mean for tag, group in report.languages.items()}


async def test_it_reports_in_every_form_and_gates_on_a_baseline(rig, folder):
    command = ("eval", "-f", ".", "--suite", "suite.yaml")
    first = await shunter(*command, "--report", "r.json", "--report", "r.xml", "--report", "r.html")
    assert first.code == 0, first.err
    assert re.search(r"ja +0/1 +0\.00 \(0\.00–0\.79 n=1\) +\+1\.00", first.out)
    assert "refund/de: reply: it is in en, not de" in first.out
    assert json.loads((folder / "r.json").read_text())["losses"]["ja"]["steps"] == {"read": 1}
    assert ElementTree.parse(folder / "r.xml").getroot().get("failures") == "2"
    assert "５ユーロ" in (folder / "r.html").read_text()
    assert not (folder / ".shunter").exists()

    rig.answers[MESSAGES["de"]] = "9"
    second = await shunter(*command, "--baseline", "r.json", "-o", "json")
    failed = [gate["name"] for gate in second.json["gates"] if not gate["passed"]]
    assert (second.code, failed) == (3, ["max-drop de", "max-drop all"])
    assert "the suite has no reply for /orders/9" in second.json["notes"][0]


async def test_a_router_gives_the_same_grades_and_takes_the_failures_for_attribution(rig, folder):
    port = free_port()
    save(folder / "app.yaml", refunding(port), *rig.fleet())
    task = a_task()
    task["cases"][2]["expected.reply"] = REPLIES["ja"]
    save(folder / "suite.yaml", task)
    here = await evaluate(in_process())
    async with serving("-f", "app.yaml") as (_, url), aiohttp.ClientSession(url) as http:
        there = await evaluate(Options(["suite.yaml"], server=url, tools_port=port, feedback=True))
        assert (there.languages, there.losses, there.revisions) == (
            here.languages,
            here.losses,
            here.revisions,
        )
        said = {
            c.language: (await (await http.get(f"/v1/runs/{c.run}")).json()).get("feedback")
            for c in there.cases
        }
    assert (said["en"], said["de"]["ok"], said["de"].get("expected")) == (None, False, None)
    assert said["ja"] == {"ok": False, "expected": {"reply": REPLIES["ja"]}}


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
    # The simulator echoes the question, whose last verdict is "no".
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
    assert (large["metadata"]["name"], rig.large.received - before) == ("suite-large", 2)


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


async def test_a_report_never_overwrites_another_file(rig, folder):
    save(folder / "app.json", refunding())
    result = await shunter("eval", "-f", "app.yaml", "--suite", "suite.yaml", "--report", "app.json")
    assert (result.code, rig.model_calls) == (1, 0)
    assert "would be overwritten" in result.err


async def test_a_server_that_is_no_router_is_named(rig, folder):
    for url, cause in ((rig.tool_url, "is not a router"), (f"127.0.0.1:{free_port()}", "cannot reach")):
        with pytest.raises(FatalError, match=cause):
            await evaluate(Options(["suite.yaml"], server=url))


async def test_the_bundle_is_served_to_callers_and_not_to_a_page_under_another_name(rig):
    rig.apply(refunding())
    path, page = "/v1/workflows/support/bundle", {"Host": "shop.test", "Sec-Fetch-Site": "same-origin"}
    assert (await rig.request("GET", path)).body["revision"] == rig.catalog.find("support").release.revision
    assert (await rig.request("GET", path, headers=page)).code == "cross_site_request"


async def test_a_real_model_takes_a_starter_task(real_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    starter, real = EXAMPLES / "starter", real_models.small
    fleet = save(tmp_path / "fleet.yaml", a_backend("small", url=real.base_url, model=real.model))
    workspace = Workspace.read([str(starter / "workflows"), str(fleet)])
    options = Options([str(starter / "suite")], workspace, name="delivery", backend="small", languages=["en"])
    before = real.tokens_processed()
    (case,) = (await evaluate(options)).cases
    assert {check.of for check in case.checks} == {"read.city", "answer.service", "answer.price", "reply"}
    assert case.cost * 1e6 == pytest.approx(real.tokens_processed() - before)
