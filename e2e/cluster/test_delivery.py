"""Plans reach running sidecars from the controller, and outlast it."""

from collections.abc import Iterator
from contextlib import contextmanager

from e2e.cluster.resources import MESSAGE, TIGHT_BUDGET, TOPICS
from e2e.cluster.runs import counting_tokens, tokens_of, where_steps_ran
from e2e.cluster.tenant import Tenant
from testbed.kube import SYSTEM_NAMESPACE, Kube
from testbed.models import RealModels
from testbed.processes import wait_until

ON_A_TIGHT_BUDGET = {"topic": "large", "summary": "small", "reply": "small"}


@contextmanager
def controller_stopped(kube: Kube) -> Iterator[None]:
    deployment = ("deployment/shunter-controller", f"--namespace={SYSTEM_NAMESPACE}")

    def is_gone() -> bool:
        pods = kube.get(SYSTEM_NAMESPACE, "pods")["items"]
        return not any(pod["metadata"]["name"].startswith("shunter-controller-") for pod in pods)

    kube.kubectl("scale", *deployment, "--replicas=0")
    try:
        wait_until(is_gone, "the controller to stop")
        yield
    finally:
        kube.kubectl("scale", *deployment, "--replicas=2")
        kube.kubectl("rollout", "status", *deployment, "--timeout=120s")


def test_tightening_max_cost_moves_a_step_to_the_small_model(
    support: Tenant, real_models: RealModels
) -> None:
    app = support.start_app()
    assert where_steps_ran(app.run("support", message=MESSAGE, answered=TOPICS))["reply"] == "large"

    plan = support.set_max_cost("support", TIGHT_BUDGET)
    app.until_serving("support", plan["revision"])
    with counting_tokens(real_models) as served:
        run = app.run("support", message=MESSAGE, answered=TOPICS)

    assert plan["cost"] <= TIGHT_BUDGET
    assert where_steps_ran(run) == ON_A_TIGHT_BUDGET
    assert served == {"large": tokens_of(run, "topic"), "small": tokens_of(run, "summary", "reply")}
    assert app.sidecar_status()["restartCount"] == 0
    # The edit could also have come, a minute late, through the mounted ConfigMap.
    assert "connected to the controller" in support.kubectl("logs", app.name, "--container=shunter")


def test_sidecars_start_and_serve_the_latest_plan_while_the_controller_is_down(support: Tenant) -> None:
    restarted = support.start_app("restarted")
    revision = support.set_max_cost("support", TIGHT_BUDGET)["revision"]
    restarted.until_serving("support", revision)

    with controller_stopped(support.kube):
        restarted.restart_sidecar()
        for app in (restarted, support.start_app("new")):
            run = app.run("support", message=MESSAGE, answered=TOPICS)
            assert where_steps_ran(run) == ON_A_TIGHT_BUDGET
            assert run["revision"] == revision
