import asyncio
import os
from asyncio.subprocess import PIPE, STDOUT

import pytest
from ruamel.yaml import YAML

from tests.support.cli import EXAMPLES, SHUNTER, save, shunter
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm, tool
from tests.support.waiting import eventually

ONE = a_workflow(llm("a", "{{ inputs.n }}"), objective={"optimize": "Cost", "minQuality": 0.8})
JOB = YAML(typ="safe").load(EXAMPLES / "profile-job.yaml")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lay_out(folder, rig, workflow=ONE, **backend):
    """The simulators echo, so each is right about all but the first."""
    fleet = [a_backend(n, price, url=rig.urls[n], **backend) for n, price in (("large", 10), ("small", 1))]
    save(folder / "app.yaml", workflow, *fleet)
    rows = "".join(f"{n},{n or 'zero'},no\n" for n in range(25))
    (folder / "examples.csv").write_text("n,expected,language\n" + rows)
    return "profile", "-f", folder, "--examples", folder / "examples.csv"


async def test_one_command_gives_profiles_that_change_the_plan(rig, tmp_path):
    command = (*lay_out(tmp_path, rig), "--out", "profiles.yaml", "--verifier", "none")
    first = await shunter(*command, "--max-calls", "20", "-o", "json")
    assert (first.code, first.json["complete"], first.json["calls"]) == (0, False, 20)
    second = await shunter(*command)
    assert (second.code, second.out, rig.model_calls) == (0, "", 50)
    assert "# answers: 25/25" in second.err
    assert "20 more were resumed" in second.err
    assert not (tmp_path / ".shunter").exists()
    plan = (await shunter("plan", "-f", tmp_path, "-o", "json")).json["workflows"][0]["plans"][0]
    assert (plan["steps"]["a"]["backend"], plan["reasons"]["a"]["samples"]) == ("small", 25)


async def test_a_signal_ends_it_and_the_same_command_goes_on(rig, tmp_path):
    steps = llm("b", "{{ inputs.n }}"), tool("t", rig.tool_url + "/hold", after=["b"])
    command = lay_out(tmp_path, rig, a_workflow(*steps, llm("a", "{{ inputs.n }}", after=["t"])))
    command = (*command, "--verifier", "none")
    process = await asyncio.create_subprocess_exec(SHUNTER, *command, "--concurrency", "1", stderr=PIPE)
    await eventually(lambda: rig.tool.calls)
    process.terminate()
    assert (
        b"interrupted; the answers so far are kept" in (await process.communicate())[1],
        process.returncode,
    ) == (True, 1)
    rig.tool.release.set()
    report = (await shunter(*command, "-o", "json")).json
    assert (report["complete"], report["resumedCalls"], rig.model_calls) == (True, 1, 50)


async def test_out_overwrites_nothing_but_profiles(rig, tmp_path):
    result = await shunter(*lay_out(tmp_path, rig), "--out", "app.yaml")
    assert (result.code, "holds more than Profiles" in result.err, rig.model_calls) == (1, True, 0)


async def test_a_capped_job_keeps_fuller_figures_and_a_finished_one_replaces_them(rig, tmp_path):
    command, out = (*lay_out(tmp_path, rig), "--out", "out.yaml", "--verifier", "none"), tmp_path / "out.yaml"
    save(out, a_profile("large", a_row("write", 0.5)))
    before, capped = out.read_text(), await shunter(*command, "--max-calls", "4")
    assert (capped.code, "out.yaml is left as it was" in capped.err, out.read_text()) == (0, True, before)
    await shunter(*command)
    assert "samples: 25" in out.read_text()


async def test_out_keeps_another_workflow_s_figures(rig, tmp_path):
    other = a_profile("large")
    other["spec"]["steps"] = [{"workflow": "billing", "step": "a", "impact": 0.5, "samples": 50}]
    save(tmp_path / "out.yaml", other)
    result = await shunter(*lay_out(tmp_path, rig), "--out", "out.yaml")
    assert (result.code, 'holds figures for "billing"' in result.err, rig.model_calls) == (1, True, 0)


async def test_the_jobs_command_logs_nothing_but_profiles(rig, tmp_path):
    (container,) = JOB["spec"]["template"]["spec"]["containers"]
    (variable,) = container["env"]
    secret = {key: variable["valueFrom"]["secretKeyRef"][key] for key in ("name", "key")}
    for name in ("large", "small"):
        await rig.simulate(name, api_key="a-long-secret")
    (data := tmp_path / "input" / "..data").mkdir(parents=True)  # as the kubelet mounts a ConfigMap
    lay_out(data, rig, apiKeySecretRef=secret)
    for file in data.iterdir():
        (data.parent / file.name).symlink_to(file)
    args = [arg.replace("=/", f"={tmp_path}/") for arg in container["args"]]
    env = os.environ | {variable["name"]: "a-long-secret"}
    process = await asyncio.create_subprocess_exec(SHUNTER, *args, stdout=PIPE, stderr=STDOUT, env=env)
    log = (await process.communicate())[0].decode()
    assert process.returncode == 0, log
    assert "a-long-secret" not in log + (tmp_path / "state" / "replies.jsonl").read_text()
    plans = (await shunter("plan", "-f", data.parent, "-f", "-", "-o", "json", stdin=log)).json
    assert plans["workflows"][0]["plans"][0]["steps"]["a"]["backend"] == "small"


def test_the_job_is_valid_under_the_restricted_security_profile(control_plane, namespace):
    control_plane.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
    file = EXAMPLES / "profile-job.yaml"
    result = control_plane.kubectl("-n", namespace, "create", "--dry-run=server", "-f", file)
    assert (result.stdout.split()[:2], result.stderr) == (["job.batch/profile", "created"], "")


async def test_the_triage_example_has_enough_cases_for_the_planner(rig, tmp_path):
    fleet = [a_backend(name, url=url) for name, url in rig.urls.items()]
    workflow = YAML(typ="safe").load(EXAMPLES / "triage" / "workflow.yaml")
    del workflow["spec"]["steps"][1]["outputSchema"]["pattern"]  # which the simulator cannot meet
    files = "-f", save(tmp_path / "app.yaml", workflow, *fleet)
    result = await shunter(
        "profile", *files, "--examples", EXAMPLES / "triage" / "examples.csv", "-o", "json"
    )
    rows = [row for row in result.json["profiles"][0]["spec"]["skills"] if "verifier" not in row]
    assert {row["skill"]: row["samples"] for row in rows} == {"classify": 36, "extract": 22}
    assert (await shunter("validate", "-f", EXAMPLES / "triage")).code == 0


async def test_real_models_are_profiled_and_planned_by_their_figures(real_models, tmp_path):
    """They are too small for their accuracy to be asserted, so only the mechanics are."""
    patient = {"engine": "llamacpp", "timeouts": {"firstToken": "4m"}}
    servers = {"large": real_models.large, "small": real_models.small}
    fleet = [a_backend(name, url=at.base_url, model=at.model, **patient) for name, at in servers.items()]
    using = {"system": "Copy.", "maxTokens": 1, "temperature": 0}
    save(tmp_path / "app.yaml", a_workflow(llm("a", "{{ inputs.n }}", using=using, impact=1)), *fleet)
    (tmp_path / "n.csv").write_text("n,expected\n" + "".join(f"{n},{n}\n" for n in "abcdefghijklmnopqrst"))
    before = real_models.small.tokens_processed()
    flags = "--verifier", "none", "--out", "profiles.yaml", "-o", "json"
    report = (await shunter("profile", "-f", ".", "--examples", "n.csv", *flags)).json
    specs = {profile["spec"]["backend"]: profile["spec"] for profile in report["profiles"]}
    (row,) = specs["small"]["skills"]
    counted = (real_models.small.tokens_processed() - before) / 20
    assert (row["model"], row["inputTokens"] + row["outputTokens"]) == (
        servers["small"].model,
        pytest.approx(counted, abs=1.1),
    )
    assert specs["small"]["speed"]["firstTokenSeconds"] > 0
    plan = (await shunter("plan", "-f", ".", "-o", "json")).json["workflows"][0]["plans"][0]
    assert plan["reasons"]["a"]["samples"] == 20
    assert [note for note in plan["notes"] if "within noise" not in note] == []
