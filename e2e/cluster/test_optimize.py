"""The chart's CronJob for `shunter optimize`: its token, its sidecar, its volumes and its ConfigMap."""

import shlex

from ruamel.yaml import YAML

from e2e.cluster.resources import MESSAGE, a_backend, a_model_call, shunter_object
from e2e.cluster.tenant import Tenant, call_sidecar
from testbed.cluster import Host
from testbed.kube import CHART, SYSTEM_NAMESPACE
from testbed.models import RealModels
from testbed.processes import wait_until

RUNS = 12  # the fewest that are measured


def install_cron_job(tenant: Tenant) -> None:
    """Outside the release, which would otherwise name a namespace that is gone."""
    repository, tag = tenant.image.split(":")
    text = tenant.kube.helm(
        *("template", "shunter", CHART, f"--namespace={SYSTEM_NAMESPACE}"),
        f"--set-string=image.repository={repository},image.tag={tag},image.pullPolicy=Never",
        f"--set-string=optimize.namespaces[0]={tenant.namespace},optimize.schedule=@yearly",
        "--set=optimize.maxCost=1,optimize.maxDisagreement=0.9",
        "--show-only=templates/optimize.yaml",
    ).stdout
    tenant.apply(*filter(None, YAML(typ="safe").load_all(text)))


def test_the_cron_job_leaves_a_proposal_and_changes_no_workflow(
    tenant: Tenant, real_models: RealModels, host: Host
) -> None:
    # The schema allows one answer, so the two backends agree.
    llm = a_model_call("{{ inputs.message }}", maxTokens=32)
    spec = {
        "backends": ["large", "small"],
        "capture": {"content": True},
        "steps": [{"name": "sort", "llm": llm, "outputSchema": {"enum": ["shipping"]}}],
        "outputs": [{"name": "topic", "value": "steps.sort.output"}],
    }
    tenant.apply(
        a_backend("large", real_models.small, host.from_pods, price=10),
        a_backend("small", real_models.small, host.from_pods, price=1),
        shunter_object("AgentWorkflow", "desk", spec),
    )
    install_cron_job(tenant)
    tenant.until_planned("desk")
    app = tenant.start_app()
    bodies = ({"inputs": {"message": f"{MESSAGE} {number}"}} for number in range(RUNS))
    script = "; ".join(shlex.join(call_sidecar("/v1/workflows/desk/runs", body)) for body in bodies)
    tenant.kubectl("exec", app.name, "--container=app", "--", "sh", "-ec", script)
    assert len(app.call("/v1/runs")["runs"]) == RUNS  # a read also sends the spool

    tenant.kubectl("create", "job", "now", "--from=cronjob/shunter-optimize")

    def outcome() -> set[str]:
        conditions = tenant.get("job", "now")["status"].get("conditions", [])
        return {condition["type"] for condition in conditions} & {"Complete", "Failed"}

    assert wait_until(outcome, "the Job to end", timeout=240) == {"Complete"}
    left = tenant.get("configmap", "shunter-proposal")["data"]
    assert f"| desk/sort | {RUNS} | large | small |" in left["report.md"]
    assert "promise:" in left["proposal.yaml"]
    assert MESSAGE not in str(left) + tenant.kubectl("logs", "job/now", "--container=optimize")
    assert tenant.get("agentworkflow", "desk")["metadata"]["generation"] == 1
