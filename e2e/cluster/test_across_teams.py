"""One fleet, three teams: grants, quotas, the gateway, a change of leader, and the bill for it all."""

import json
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime

import pytest

from e2e.cluster.callers import calling
from e2e.cluster.database import ask_postgres
from e2e.cluster.release import Release
from e2e.cluster.resources import Object
from e2e.cluster.runs import where_steps_ran
from e2e.cluster.teams import (
    COLLECTOR,
    PRICES,
    REPLY_TOKENS,
    TIGHT_QUOTA,
    Fleet,
    a_workflow_on,
    gateway_of,
    start_fleet,
    the_support_grant,
)
from e2e.cluster.tenant import App, new_tenant
from testbed.kube import SYSTEM_NAMESPACE, Kube
from testbed.processes import run, wait_until

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole fleet

# Makes the same call several times, and prints each status and reply.
_CHAT = """
import http.client, json, ssl, sys, urllib.parse
url, model, count, key, authority = sys.argv[1:]
host = urllib.parse.urlsplit(url).netloc
headers = {"Content-Type": "application/json"} | ({"Authorization": "Bearer " + key} if key else {})
body = {"model": model, "max_tokens": 64, "messages": [{"role": "user", "content": "Say something."}]}
trust = ssl.create_default_context(cadata=authority) if authority else None
for _ in range(int(count)):
    if trust:
        server = http.client.HTTPSConnection(host, timeout=60, context=trust)
    else:
        server = http.client.HTTPConnection(host, timeout=60)
    server.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    reply = server.getresponse()
    print(json.dumps(json.load(reply) | {"http": reply.status}))
"""


@pytest.fixture(scope="module")
def fleet(release: Release, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Fleet]:
    with ExitStack() as stack:
        tenants = [stack.enter_context(new_tenant(release.kube, release.image)) for _ in range(4)]
        yield start_fleet(release, tmp_path_factory.mktemp("fleet"), *tenants)


def inside(app: App, *command: str) -> str:
    return app.tenant.kubectl("exec", app.name, "--container=app", "--", *command)


def chat(
    app: App, model: str, count: int = 1, url: str = "http://127.0.0.1:8700", key: str = "", ca: str = ""
) -> list[Object]:
    printed = inside(app, "python", "-c", _CHAT, url, model, str(count), key, ca)
    return [json.loads(line) for line in printed.splitlines()]


def outcome(reply: Object) -> tuple[int, str | None]:
    return reply["http"], reply.get("error", {}).get("code")


def until_reason(app: App, workflow: str, reason: str) -> None:
    path = '{.status.conditions[?(@.type=="Ready")].reason}'
    app.tenant.kubectl(
        "wait", f"--for=jsonpath={path}={reason}", f"agentworkflow/{workflow}", "--timeout=120s"
    )


def test_teams_run_on_the_owners_backends_with_no_copy_and_no_key(fleet: Fleet) -> None:
    assert where_steps_ran(fleet.search.run("answer")) == {"reply": fleet.name_of("small")}
    assert where_steps_ran(fleet.support.run("answer")) == {"reply": fleet.name_of("large")}
    for app in (fleet.search, fleet.shop, fleet.support):
        assert app.tenant.get("modelbackends,profiles,secrets")["items"] == []


def test_a_team_is_refused_the_large_model_by_every_way_in(fleet: Fleet) -> None:
    app, owner, before = fleet.search, fleet.owner, fleet.tokens_served("large")
    token = owner.kube.token(app.tenant.namespace, "default", f"shunter-gateway/{owner.namespace}")
    gateway = {"url": f"https://{gateway_of(owner)}:8700", "key": token, "ca": fleet.authority.read_text()}

    app.tenant.apply(a_workflow_on(owner, "large", name="greedy"))

    until_reason(app, "greedy", "BackendNotFound")
    assert outcome(*chat(app, fleet.name_of("large"))) == (404, "model_not_found")
    assert outcome(*chat(app, "large", **gateway)) == (403, "backend_withdrawn")
    assert chat(app, "large", url=f"http://large.{owner.namespace}.svc")[0]["http"] == 401
    assert fleet.tokens_served("large") == before


@pytest.mark.parametrize("backend", ["small", "large"], ids=["in its sidecar", "at the gateway"])
def test_a_team_that_meets_its_quota_is_held_back_and_others_are_not(fleet: Fleet, backend: str) -> None:
    model, before = fleet.name_of(backend), sum(fleet.tokens_served(backend))

    replies = chat(fleet.shop, model, count=3 * TIGHT_QUOTA // REPLY_TOKENS)

    assert {outcome(reply) for reply in replies} == {(200, None), (429, "quota_exceeded")}
    one_call = max(reply["usage"]["total_tokens"] for reply in replies if "usage" in reply)
    assert sum(fleet.tokens_served(backend)) - before <= TIGHT_QUOTA + one_call
    assert outcome(*chat(fleet.support, model)) == (200, None)


def test_a_team_that_loses_its_grant_is_stopped_until_it_is_given_back(fleet: Fleet) -> None:
    app = fleet.support
    try:
        fleet.owner.kubectl("delete", "modelgrant", "support")

        until_reason(app, "answer", "BackendNotFound")
        wait_until(
            lambda: app.run("answer").get("error", {}).get("code") == "backend_withdrawn", "a refused run"
        )
        assert fleet.search.run("answer")["status"] == "succeeded"
    finally:
        fleet.owner.apply(the_support_grant(fleet.owner, app.tenant))
    wait_until(lambda: app.run("answer").get("status") == "succeeded", "the grant to be back")
    assert app.sidecar_status()["restartCount"] == 0


def lose_pod(kube: Kube, name: str, on_node: list[str]) -> None:
    """Frozen first: a controller that is only deleted hands over its Lease, and a killed one restarts."""
    (status,) = kube.get(SYSTEM_NAMESPACE, "pod", name)["status"]["containerStatuses"]
    container = status["containerID"].removeprefix("containerd://")
    run(*on_node, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=STOP", container)
    kube.kubectl("delete", "pod", name, f"--namespace={SYSTEM_NAMESPACE}", "--grace-period=1")


def test_another_controller_leads_within_20_s_of_the_leaders_death_and_no_request_fails(
    fleet: Fleet, on_node: list[str]
) -> None:
    kube, apps = fleet.owner.kube, (fleet.search, fleet.support)

    def lease() -> Object:
        return kube.get(SYSTEM_NAMESPACE, "lease", "shunter-controller")["spec"]

    with ExitStack() as stack:
        traffic = [stack.enter_context(calling(app, "answer", 2)) for app in apps]
        for callers in traffic:
            callers.until(bool, "traffic")
        leader = kube.leading_controller()
        lose_pod(kube, leader, on_node)
        last = lease()
        wait_until(lambda: kube.leading_controller() not in ("", leader), "another controller to lead")
        first = lease()
        for app, callers in zip(apps, traffic, strict=True):
            revision = app.tenant.set_max_cost("answer", 1)["revision"]
            callers.until(lambda reply, new=revision: reply["revision"] == new, "the new leader's plan")

    assert last["holderIdentity"].startswith(leader)
    gap = datetime.fromisoformat(first["acquireTime"]) - datetime.fromisoformat(last["renewTime"])
    assert last["leaseDurationSeconds"] <= gap.total_seconds() <= 20
    assert [callers.failures for callers in traffic] == [[], []]


def test_costs_on_postgresql_add_up_to_the_backends_own_counts(fleet: Fleet) -> None:
    """It comes last, so that the sums hold the other tests' calls too, refused ones and all."""
    owner = fleet.owner
    for app in (fleet.search, fleet.shop, fleet.support):
        app.run("answer")
    chat(fleet.search, fleet.name_of("small"))
    account = f"--serviceaccount={owner.namespace}:default"
    owner.kubectl("create", "clusterrolebinding", owner.namespace, "--clusterrole=shunter-view", account)
    token = owner.kube.token(owner.namespace, "default", "shunter")
    command = ["env", f"SHUNTER_API_KEY={token}", f"SHUNTER_CA={fleet.authority.read_text()}", "shunter"]
    command += shlex.split(f"costs --server https://{COLLECTOR}:8080 -A --by namespace --by backend -o json")
    served = {fleet.name_of(backend): fleet.tokens_served(backend) for backend in PRICES}
    total = sum(map(sum, served.values()))

    def stored() -> float:
        return float(ask_postgres(owner, "SELECT coalesce(sum(input_tokens + output_tokens), 0) FROM costs"))

    with suppress(TimeoutError):
        wait_until(lambda: stored() >= total, "every router's report", timeout=90)
    report = json.loads(inside(fleet.search, *command))

    def billed(backend: str) -> tuple[float, float]:
        rows = [row for row in report["rows"] if row["backend"] == backend]
        return sum(row["inputTokens"] for row in rows), sum(row["outputTokens"] for row in rows)

    assert {backend: billed(backend) for backend in served} == served
    assert stored() == total
    price = sum(PRICES[backend] * sum(served[fleet.name_of(backend)]) / 1e6 for backend in PRICES)
    assert report["total"]["cost"] == pytest.approx(price)
    teams = {app.tenant.namespace for app in (fleet.search, fleet.shop, fleet.support)}
    assert {row["namespace"] for row in report["rows"]} == teams
