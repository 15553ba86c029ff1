"""Credentials travel from a Secret to the server that wants them, and nowhere else."""

import secrets

from e2e.cluster.resources import a_backend, a_model_call, shunter_object
from e2e.cluster.runs import where_steps_ran
from e2e.cluster.tenant import SIDECAR, Tenant
from testbed.cluster import Host
from testbed.kube import SYSTEM_NAMESPACE
from testbed.models import SMALL, serve


def test_a_key_from_a_secret_reaches_a_backend_and_a_tool(tenant: Tenant, host: Host) -> None:
    key = secrets.token_hex(16)
    reference = {"name": "llama", "key": "api-key"}
    with serve(SMALL, host=host.listen, api_key=key) as server:
        tool = {
            "url": f"http://{host.from_pods}:{server.port}/props",
            "secretHeaders": [{"name": "Authorization", "prefix": "Bearer ", "secretKeyRef": reference}],
        }
        steps = [
            {"name": "keyed", "llm": a_model_call("Say hello.", backend="keyed")},
            {"name": "keyless", "llm": a_model_call("Say hello.", backend="keyless")},
            {"name": "tool", "http": tool},
            {"name": "keyless_tool", "http": {"url": tool["url"]}},
        ]
        outputs = [{"name": step["name"], "value": f"steps.{step['name']}.output"} for step in steps]
        spec = {"backends": ["keyed", "keyless"], "steps": steps, "outputs": outputs}
        tenant.kubectl("create", "secret", "generic", "llama", f"--from-literal=api-key={key}")
        tenant.apply(
            a_backend("keyed", server, host.from_pods, apiKeySecretRef=reference),
            a_backend("keyless", server, host.from_pods),
            shunter_object("AgentWorkflow", "guarded", spec),
        )
        tenant.until_planned("guarded")
        app = tenant.start_app()

        accepted = app.run("guarded", "keyed", "tool")
        refused = [app.run("guarded", output) for output in ("keyless", "keyless_tool")]

    assert where_steps_ran(accepted)["keyed"] == "keyed"
    assert accepted["outputs"]["tool"]["model_alias"] == SMALL
    assert ["401" in run["error"]["message"] for run in refused] == [True, True], refused
    visible = [
        str([accepted, refused]),
        tenant.kubectl("get", "configmaps,pods,events,agentworkflows,modelbackends", "--output=json"),
        tenant.kubectl("logs", app.name, f"--container={SIDECAR}"),
        tenant.kube.kubectl(
            "logs", tenant.kube.leading_controller(), f"--namespace={SYSTEM_NAMESPACE}"
        ).stdout,
    ]
    assert [text for text in visible if key in text] == []
