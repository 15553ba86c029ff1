"""People and their roles, against a real API server and the chart's own RBAC."""

import asyncio
import json

import aiohttp
import pytest
from typer.testing import CliRunner

from shunter.cli.main import app
from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import wait_until
from tests.support.collector import Caller, CollectorProcess, a_run, a_step, a_sum, batch_of

SECRET = "the-secret-of-the-proxy"
BLAME = {"method": "judge", "step": "a", "reason": "private", "evidence": [{"step": "a", "quote": "private"}]}


def can(plane, user, action):
    return (
        plane.kubectl("auth", "can-i", *action.split(), f"--as={user}", check=False).stdout.strip() == "yes"
    )


@pytest.fixture(scope="module")
def teams(installed_chart):
    """In the first, each role is bound to an account and a group of its name. The second has a gateway."""
    plane = installed_chart
    team, other = plane.create_namespace(), plane.create_namespace()
    for role in ("view", "edit", "admin"):
        plane.kubectl("create", "serviceaccount", role, "-n", team)
        subjects = f"--serviceaccount={team}:{role}", f"--group=sso:{role}", f"--user={role}"
        plane.kubectl("create", "rolebinding", role, "-n", team, f"--clusterrole={role}", *subjects)
    for account in ("reports", "gateway"):
        plane.kubectl("create", "serviceaccount", account, "-n", other)
    plane.kubectl(
        "create",
        "clusterrolebinding",
        other,
        "--clusterrole=shunter-view",
        f"--serviceaccount={other}:reports",
    )
    rules = [{"apiGroups": ["shunter.dev"], "resources": ["costs"], "verbs": ["create"]}]
    plane.apply(
        team,
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "Role",
            "metadata": {"name": "charge"},
            "rules": rules,
        },
    )
    plane.kubectl(
        "create", "rolebinding", "charge", "-n", team, "--role=charge", f"--serviceaccount={other}:gateway"
    )
    wait_until(lambda: can(plane, "admin", f"list agentworkflows -n {team}"), "the roles to be aggregated")
    return team, other


@pytest.fixture(scope="module")
def collector(installed_chart, tmp_path_factory):
    folder = tmp_path_factory.mktemp("collector")
    (folder / "secret").write_text(f"{SECRET}\n")
    flags = (
        "--kubeconfig",
        installed_chart.kubeconfig_for(SYSTEM_NAMESPACE, "shunter-collector"),
        "--access-reviews",
    )
    proxy = (
        "--proxy-secret",
        folder / "secret",
        "--proxy-groups-header",
        "X-Forwarded-Groups",
        "--proxy-prefix",
        "sso:",
    )
    with CollectorProcess(folder, folder / "runs.sqlite", *flags, *proxy) as process:
        yield process


@pytest.fixture
async def caller(installed_chart, collector, teams):
    """Makes callers. Each team has the run `r1` and one call."""
    async with aiohttp.ClientSession() as http:

        def caller(namespace=None, account="default", audience=None):
            return Caller(
                http, collector.url, namespace and installed_chart.token(namespace, account, audience)
            )

        for team in teams:
            router = caller(team, audience="shunter")
            await router.send(
                a_run(steps=[a_step(content={"output": "private"})], content={"inputs": "private"})
            )
            await router.ok("POST", "/v1/runs/r1/feedback", json={"ok": False, "expected": {"a": "private"}})
            await router.ok("PUT", "/v1/runs/r1/attribution", json=BLAME)
            await router.report(a_sum())
        yield caller


@pytest.mark.parametrize(
    ("user", "action", "allowed"),
    [
        ("view", "watch modelbackends", True),
        ("view", "create agentworkflows", False),
        ("edit", "patch profiles", True),
        ("edit", "list modelgrants.shunter.dev", True),
        ("edit", "create modelgrants.shunter.dev", False),
        ("admin", "create modelgrants.shunter.dev", True),
        ("admin", "delete agentworkflows", True),
        ("admin", "patch agentworkflows --subresource=status", False),
    ],
)
def test_the_usual_roles_cover_shunters_kinds(installed_chart, teams, user, action, allowed):
    assert can(installed_chart, user, f"{action} -n {teams[0]}") is allowed


async def test_a_viewer_reads_runs_without_content_and_changes_nothing(caller, teams):
    viewer = caller(teams[0], "view").within(teams[0])
    assert "r1" in await viewer.ids()
    run = await viewer.get("/v1/runs/r1")
    assert run["attribution"]["step"] == "a"
    assert "private" not in json.dumps(run)
    for route in (
        "DELETE /v1/runs/r1",
        "POST /v1/runs/r1/feedback",
        "PUT /v1/runs/r1/attribution",
        "POST /v1/attribution/leases",
        "POST /v1/costs",
    ):
        assert (await viewer.request(*route.split(), json={})).code == "forbidden", route


async def test_an_editor_reads_content_and_deletes_but_sends_no_run(caller, teams):
    await caller(teams[0], audience="shunter").send(a_run("r2"))
    editor = caller(teams[0], "edit").within(teams[0])
    assert (await editor.get("/v1/runs/r1"))["content"]["inputs"] == "private"
    assert (await editor.request("DELETE", "/v1/runs/r2")).status == 200
    assert (await editor.request("POST", "/v1/trajectories", data=batch_of(a_run("r3")))).status == 403


async def test_a_role_in_one_namespace_shows_no_other(caller, teams):
    admin = caller(teams[0], "admin")
    assert (
        "may not list runs.shunter.dev" in (await admin.within(teams[1]).request("GET", "/v1/runs")).message
    )
    assert (await admin.within("*").request("GET", "/v1/costs")).status == 403
    assert (await admin.request("GET", "/v1/runs")).code == "namespace_required"


async def test_a_token_for_the_cluster_has_no_right_that_is_not_bound_to_it(caller, teams):
    assert (await caller(teams[0]).within(teams[0]).request("GET", "/v1/runs")).status == 403
    assert (await caller(teams[0], audience="another").request("GET", "/v1/runs")).status == 401


async def test_a_viewer_of_the_cluster_sees_every_teams_costs(caller, teams, installed_chart, collector):
    env = {"SHUNTER_API_KEY": installed_chart.token(teams[1], "reports", "shunter")}
    args = ["costs", "-A", "--server", collector.url, "-o", "json"]
    result = await asyncio.to_thread(CliRunner().invoke, app, args, env=env)
    assert {row["namespace"] for row in json.loads(result.output)["rows"]} == set(teams)


async def test_a_viewer_lists_a_teams_runs_with_the_command(caller, teams, installed_chart, collector):
    env = {"SHUNTER_API_KEY": installed_chart.token(teams[0], "view")}
    args = ["runs", "-n", teams[0], "--server", collector.url, "-o", "json"]
    result = await asyncio.to_thread(CliRunner().invoke, app, args, env=env)
    assert [row["id"] for row in json.loads(result.output)["runs"]] == ["r1"]


async def test_a_sidecars_calls_go_by_its_account_and_a_gateways_to_those_it_may_charge(caller, teams):
    sums = a_sum(5, namespace=teams[0], caller="app"), a_sum(7, namespace="default", caller="app")
    await caller(teams[1], "gateway", "shunter").report(*sums, sender="gateway")
    assert await caller(teams[0], audience="shunter").calls("caller") == {"default": 1, "app": 5}
    assert await caller(teams[1], audience="shunter").calls("caller") == {"default": 1, "default/app": 7}


@pytest.mark.parametrize(
    ("secret", "groups", "status"),
    [
        (SECRET, "staff, view", 200),
        (SECRET, "staff", 403),
        ("not-the-secret-of-the-proxy", "view", 401),
        (None, "view", 401),
    ],
)
async def test_identity_headers_are_believed_only_from_the_proxy(collector, teams, secret, groups, status):
    headers = {"X-Forwarded-User": "someone", "X-Forwarded-Groups": groups}
    headers |= {"Shunter-Proxy-Secret": secret} if secret else {}
    async with aiohttp.ClientSession() as http:
        person = Caller(http, collector.url, None, headers).within(teams[0])
        assert (await person.request("GET", "/v1/runs")).status == status
