"""What a release wrote to disk, opened by today's code."""

from types import SimpleNamespace

import pytest

from e2e.compatibility.helpers import a_desk, lost, pointed_at, serving, shunter
from testbed.processes import wait_until
from testbed.releases import WORKING_TREE
from tests.support.cli import save
from tests.support.collector import TOKENS, CollectorProcess
from tests.support.factories import a_backend, a_workflow, compiled, llm
from tests.support.processes import RouterProcess


@pytest.fixture(scope="module")
def upgraded(old, model, tmp_path_factory):
    """`shunter serve` on the release's database, which has a good run, a wrong one and a failed one."""
    folder = tmp_path_factory.mktemp("upgraded")
    flags = "-f", a_desk(model, folder)
    with serving(old, folder, *flags) as router:
        good, wrong, failed = (
            router.ask("/v1/workflows/support/runs", {"inputs": {"message": "注文７"}, "outputs": [output]})
            for output in ("reply", "reply", "order")
        )
        assert (good.status, failed.json["status"]) == (200, "failed")
        verdict = {"ok": False, "expected": {"reply": "42"}}
        assert router.ask(f"/v1/runs/{wrong.json['id']}/feedback", verdict).status == 200
        shunter(old, "blame", failed.json["id"], "--server", router.url)
        paths = ["/v1/runs", "/v1/failures", f"/v1/runs/{good.json['id']}/bundle"]
        paths += [f"/v1/runs/{reply.json['id']}" for reply in (good, wrong, failed)]
        before = {path: router.ask(path).json for path in paths}
        assert [path for path, body in before.items() if "error" in body and "id" not in body] == []
        assert router.stop() == 0
    with serving(WORKING_TREE, folder, *flags) as router:
        yield SimpleNamespace(router=router, before=before, good=good.json["id"])


def test_its_runs_are_read_whole(upgraded):
    assert len(upgraded.before["/v1/runs"]["runs"]) >= 3
    assert lost(upgraded.before, {path: upgraded.router.ask(path).json for path in upgraded.before}) == []


def test_its_runs_can_be_replayed(upgraded, model):
    calls = model.calls()
    replay = shunter(WORKING_TREE, "runs", "replay", upgraded.good, "--server", upgraded.router.url)
    assert (replay["status"], model.calls()) == ("succeeded", calls + 2)


def test_its_spool_is_sent_by_the_new_router(old, tmp_path):
    collector = CollectorProcess(tmp_path, tmp_path / "runs.sqlite")
    before, now = (
        RouterProcess(tmp_path / "root", "--collector", collector.url, release=release)
        for release in (old, WORKING_TREE)
    )
    (before.root / "token" / "token").write_text(TOKENS["red"])
    echo = a_workflow({"name": "a", "value": "inputs.text"}, capture={"content": True})
    before.mount("support", compiled(echo).release.text)
    with before:
        texts = {before.run(inputs={"text": text}).json["id"]: text for text in ("one", "zwei", "三")}
        assert before.stop() == 0
    with collector, now:
        wait_until(lambda: len(now.ask("/v1/runs").json.get("runs", ())) == 3, "the spooled runs", 30)
        assert {
            run: now.ask(f"/v1/runs/{run}").json["steps"][0]["content"]["output"] for run in texts
        } == texts


def resumed(old, model, folder, *command):
    """The release's report, today's from the release's journal, and the model calls that each made."""
    reports, calls = [], []
    for release in (old, WORKING_TREE):
        start = model.calls()
        reports.append(shunter(release, *command, "--resume", "journal", cwd=folder))
        calls.append(model.calls() - start)
    assert calls[0] > 0
    return *reports, calls[1]


def test_its_profile_journal_resumes_with_no_model_call(old, model, tmp_path):
    triage = old.source / "examples" / "triage"
    (tmp_path / "fleet.yaml").write_text(pointed_at(model, triage / "fleet.yaml"))
    # The simulator cannot invent text for a pattern.
    workflow = (triage / "workflow.yaml").read_text().replace("pattern:", "examples: [Oslo], pattern:")
    (tmp_path / "workflow.yaml").write_text(workflow)
    files = "-f", "fleet.yaml", "-f", "workflow.yaml", "--examples", triage / "examples.csv"
    before, now, calls = resumed(old, model, tmp_path, "profile", *files)
    assert calls == 0
    skills = ([profile["spec"]["skills"] for profile in report["profiles"]] for report in (before, now))
    assert lost(*skills) == []


def test_its_eval_journal_resumes_with_no_model_call(old, model, tmp_path):
    backend = a_backend(url=f"{model.url}/v1", model="simulated")
    steps = llm("topic", "{{ inputs.message }}"), llm("reply", "{{ steps.topic.output }}")
    save(tmp_path / "app.yaml", a_workflow(*steps, backends=["large"]), backend)
    checks = [{"of": "reply", "contains": ["order"]}, {"of": "reply", "rubric": "It is polite."}]
    cases = [{"language": "en", "message": "My order is late"}, {"language": "ja", "message": "遅いです"}]
    save(tmp_path / "suite.yaml", {"task": "late", "checks": checks, "cases": cases})
    before, now, calls = resumed(
        old, model, tmp_path, "eval", "-f", "app.yaml", "--suite", "suite.yaml", "--judge", "large"
    )
    assert calls == 0
    assert lost(before["overall"], now["overall"]) == []
