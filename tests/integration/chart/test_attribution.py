import json

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from shunter.cli.main import app
from testbed.kube import CHART
from testbed.processes import run


def render(helm, release="shunter", **values):
    command = (
        helm,
        "template",
        release,
        CHART,
        "--namespace=system",
        "--set=crds.install=false",
        "--values=-",
    )
    return run(*command, input=json.dumps(values), check=False)


def cron_jobs(result):
    return [item for item in YAML(typ="safe").load_all(result.stdout) if item and item["kind"] == "CronJob"]


def test_each_listed_namespace_gets_a_job_whose_arguments_the_command_takes(helm):
    assert cron_jobs(render(helm)) == []
    judge = {"backend": "large", "stepByStep": True, "evaluators": False}
    values = {"namespaces": ["a", "123"], "totalCalls": 2_000_000, "judge": judge}
    jobs = cron_jobs(render(helm, "x" * 53, attribution=values))
    assert [job["metadata"]["namespace"] for job in jobs] == ["a", "123"]
    assert len(jobs[0]["metadata"]["name"]) <= 52
    name, *args = jobs[0]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"]
    given = get_command(app).commands[name].make_context(name, args).params
    wanted = {
        "pending": True,
        "total_calls": 2_000_000,
        "model": "large",
        "step_by_step": True,
        "evaluators": False,
    }
    assert wanted.items() <= given.items()


@pytest.mark.parametrize(
    ("namespace", "more", "words"),
    [
        ("system", {}, "no sidecar is injected"),
        ("a", {"collector": {"enabled": False}}, "needs collector.enabled"),
    ],
)
def test_a_job_that_could_not_work_is_refused(helm, namespace, more, words):
    assert words in render(helm, attribution={"namespaces": [namespace]}, **more).stderr
