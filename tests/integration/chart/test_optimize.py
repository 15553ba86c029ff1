"""The CronJob that optimises a namespace: as rendered, as admitted, and its command with its own rights."""

import asyncio
import json
import shlex

import pytest
from ruamel.yaml import YAML
from typer.main import get_command
from typer.testing import CliRunner

from shunter.cli.main import app
from shunter.controller.injector.mounts import named_gateways
from shunter.engine.workspace import Workspace
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.workflow import Capture
from testbed.kube import CHART
from testbed.processes import run
from tests.support.cli import save, shunter
from tests.support.factories import a_backend, a_workflow, llm
from tests.support.rig import a_rig

ACCOUNT, PROPOSAL = "shunter-optimize", "shunter-proposal"


def pod_of(objects):
    (job,) = (one for one in objects.values() if one["kind"] == "CronJob")
    return job["spec"]["jobTemplate"]["spec"]["template"]["spec"]


def test_it_is_off_by_default(render):
    assert not [name for _, name in render() if name in (ACCOUNT, PROPOSAL)]


def test_the_command_takes_the_jobs_arguments(render):
    values = {"namespaces": ["123"], "backends": ["small", "models/tiny"], "judge": "judges/large"}
    flag = "--set=optimize.maxCost=0.25,optimize.maxDisagreement=0.1"  # these arrive as text
    objects = render(flag, release="x" * 53, values={"optimize": values})
    name, *args = pod_of(objects)["containers"][0]["args"]
    given = get_command(app).commands[name].make_context(name, args).params
    wanted = {"namespace": "123", "max_cost": 0.25, "max_disagreement": 0.1, "judge": "judges/large"}
    assert wanted.items() <= given.items()
    assert list(given["backends"]) == ["small", "models/tiny"]
    assert ("ConfigMap", given["config_map"]) in objects
    assert all(len(name) <= 52 for kind, name in objects if kind == "CronJob")


def test_its_sidecar_gets_a_token_for_the_gateway_of_each_owner_that_is_named(render):
    values = {"namespaces": ["shop"], "maxCost": 1, "backends": ["a/x", "own", "a/y"], "judge": "b/z"}
    template = render(values={"optimize": values})["CronJob", ACCOUNT]["spec"]["jobTemplate"]["spec"][
        "template"
    ]
    assert named_gateways(template["metadata"]["annotations"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("optimize.maxCost=null", "needs optimize.maxCost"),
        ("optimize.maxCost=0.0", "needs optimize.maxCost"),
        ("optimize.maxCost=lots", "maxCost"),
        ("optimize.namespaces={kube-system}", "no sidecar is injected"),
        ("collector.enabled=false", "needs collector.enabled"),
        ("watchNamespace=other", "is not the watchNamespace"),
    ],
)
def test_a_job_that_could_not_work_or_has_no_cap_is_refused(helm, flags, words):
    base = "--set=optimize.namespaces={shop},optimize.maxCost=1"
    assert words in run(helm, "template", "shunter", CHART, base, f"--set={flags}", check=False).stderr


@pytest.fixture
def job(installed_chart, namespace, render):
    """Its objects are applied outside the release, and its schedule never comes."""
    values = {"namespaces": [namespace], "maxCost": 1, "maxDisagreement": 0.2, "schedule": "0 0 31 2 *"}
    objects = render("--show-only=templates/optimize.yaml", values={"optimize": values})
    installed_chart.apply(namespace, *objects.values())
    return pod_of(objects)


def test_its_pod_passes_the_restricted_profile(installed_chart, namespace, job):
    installed_chart.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": job}
    flags = ("--namespace", namespace, "--dry-run=server", "--filename=-")
    assert installed_chart.kubectl("create", *flags, input=json.dumps(pod), check=False).stderr == ""


def test_it_may_write_only_its_config_map(installed_chart, namespace, job):
    user = f"--as=system:serviceaccount:{namespace}:{ACCOUNT}"

    def may(action):
        flags = (f"--namespace={namespace}", *action.split(), user)
        return installed_chart.kubectl("auth", "can-i", *flags, check=False).stdout.strip() == "yes"

    others = ["patch agentworkflows", "create profiles", "create configmaps", "patch configmaps/other"]
    others += ["get secrets", "list agentworkflows --namespace=default"]
    assert list(filter(may, [f"patch configmaps/{PROPOSAL}", *others])) == [f"patch configmaps/{PROPOSAL}"]


async def test_its_command_leaves_a_proposal_that_can_be_applied(
    installed_chart, namespace, job, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    workflow = a_workflow(llm("sort", "ticket {{ inputs.text }}"), capture={"content": True})
    workflow["metadata"]["labels"] = {"team": "desk"}
    async with a_rig(collector=True, recording=Recording(Capture(content=True))) as rig:
        rig.large.responder = rig.small.responder = lambda request: "billing"
        objects = [a_backend("large", 10, url=rig.urls["large"]), a_backend("small", url=rig.urls["small"])]
        workspace = Workspace.read([str(save(tmp_path / "served.yaml", *objects, workflow))])
        rig.catalog.declare({one.name: Endpoint.of(one.spec) for one in workspace.manifests.backends})
        rig.catalog.put(workspace.load(workspace.workflows())[0])
        refused = a_backend("refused", 0.1, url=rig.urls["small"])
        await asyncio.to_thread(installed_chart.apply, namespace, *objects, refused, workflow)
        for number in range(30):
            await rig.run({"text": f"private-{number}"})
        kubeconfig = installed_chart.kubeconfig_for(namespace, ACCOUNT)
        result = await shunter(*job["containers"][0]["args"], "--server", rig.url, "--kubeconfig", kubeconfig)
    assert result.code == 0, result.err
    assert "refused was not tried: the router does not serve it" in result.out
    for line in (line for line in result.out.splitlines() if "get configmap" in line):
        _, *args, _, file = shlex.split(line)
        (tmp_path / file).write_text(installed_chart.kubectl(*args).stdout)
    proposal, report = ((tmp_path / name).read_text() for name in ("proposal.yaml", "report.md"))
    assert "private-" not in proposal + report + result.out + result.err
    assert "| support/sort | 30 | large | small |" in report
    *_, proposed = YAML(typ="safe").load_all(proposal)
    assert proposed["metadata"] == {"name": "support", "namespace": namespace, "labels": {"team": "desk"}}
    assert "status" not in proposed
    writes = installed_chart.writes_by(namespace, ACCOUNT)
    assert {(one["verb"], one["objectRef"]["name"]) for one in writes} == {("patch", PROPOSAL)}
    installed_chart.kubectl("apply", "--filename", tmp_path / "proposal.yaml")
    applied = installed_chart.get(namespace, "agentworkflow", "support")
    assert applied["spec"]["steps"][0]["llm"]["promise"]["reference"] == "large"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "give either it or --cluster"),
        (("-f", "fleet.yaml", "--config-map", "proposal"), "it needs --cluster"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(flags, words):
    assert words in CliRunner().invoke(app, ["optimize", "--out", "unused", *flags]).output
