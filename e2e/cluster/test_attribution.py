"""From a wrong answer to the step at fault, through the chart's CronJob."""

from ruamel.yaml import YAML

from e2e.cluster.resources import MESSAGE, Object, a_backend, a_model_call, shunter_object
from e2e.cluster.tenant import Tenant
from testbed.cluster import Host
from testbed.kube import CHART, SYSTEM_NAMESPACE
from testbed.models import RealModels
from testbed.processes import wait_until


def a_workflow(name: str, drafter: str) -> Object:
    """Any model gets the first and the last step right, since their schemas allow one answer."""

    def fixed(step: str, prompt: str) -> Object:
        llm = a_model_call(prompt, backend="small", maxTokens=32)
        return {"name": step, "llm": llm, "outputSchema": {"enum": [step]}}

    draft = a_model_call(
        "Write a poem for a {{ steps.triage.output }}: {{ inputs.message }}", backend=drafter
    )
    steps = [
        fixed("triage", "{{ inputs.message }}"),
        {"name": "draft", "agent": "writer", "llm": draft},
        fixed("sign", "{{ steps.draft.output }}"),
    ]
    outputs = [{"name": "reply", "value": "{{ steps.draft.output }} {{ steps.sign.output }}"}]
    spec = {"backends": ["large", "small"], "capture": {"content": True}, "steps": steps, "outputs": outputs}
    return shunter_object("AgentWorkflow", name, spec)


def install_cron_job(tenant: Tenant) -> None:
    """Outside the release, which would otherwise name a namespace that is gone."""
    repository, tag = tenant.image.split(":")
    text = tenant.kube.helm(
        *("template", "shunter", CHART, f"--namespace={SYSTEM_NAMESPACE}"),
        f"--set-string=image.repository={repository},image.tag={tag},image.pullPolicy=Never",
        f"--set-string=attribution.namespaces[0]={tenant.namespace},attribution.schedule=@yearly",
        "--show-only=templates/attribution.yaml",
    ).stdout
    tenant.apply(*filter(None, YAML(typ="safe").load_all(text)))


def test_the_cron_job_blames_the_step_that_gave_a_wrong_answer(
    tenant: Tenant, real_models: RealModels, host: Host
) -> None:
    tenant.apply(
        a_backend("large", real_models.large, host.from_pods, price=10),
        a_backend("small", real_models.small, host.from_pods, price=1),
        a_workflow("cheap", "small"),
        a_workflow("ideal", "large"),
    )
    install_cron_job(tenant)
    for workflow in ("cheap", "ideal"):
        tenant.until_planned(workflow)
    app = tenant.start_app()
    # The right answer is taken to be the larger model's.
    run, ideal = (app.run(workflow, message=MESSAGE) for workflow in ("cheap", "ideal"))
    assert run["outputs"] != ideal["outputs"]
    app.call(f"/v1/runs/{run['id']}/feedback", {"ok": False, "expected": ideal["outputs"]})

    tenant.kubectl("create", "job", "now", "--from=cronjob/shunter-attribution")

    def outcome() -> set[str]:
        conditions = tenant.get("job", "now")["status"].get("conditions", [])
        return {condition["type"] for condition in conditions} & {"Complete", "Failed"}

    assert wait_until(outcome, "the Job to end", timeout=240) == {"Complete"}
    found = app.call(f"/v1/runs/{run['id']}")["attribution"]
    assert (found["agent"], found["step"], found["confirmed"]) == ("writer", "draft", True)
    shown = tenant.kubectl("exec", app.name, "--container=app", "--", "shunter", "runs", "show", run["id"])
    assert any("draft" in line and "confirmed" in line for line in shown.splitlines()), shown
