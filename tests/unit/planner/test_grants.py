"""What a team may plan with, and what it never learns."""

import pytest

from shunter.engine.workspace import Workspace
from shunter.planner.granted import granted_manifests
from shunter.planner.withdrawal import held_to
from shunter.spec.formats.floors import unverified_floor
from shunter.spec.manifests.reader import ManifestError
from tests.support.cli import EXAMPLES, save
from tests.support.factories import a_backend, a_fleet, a_profile, a_row, a_workflow, llm
from tests.support.teams import a_grant, a_teams_workflow, owners, placed, release_of, view_of, workspace_of

KEY = {"name": "owners-secret", "key": "key"}
SECRETS = [
    {"apiKeySecretRef": KEY},
    {"secretHeaders": [{"name": "api-key", "secretKeyRef": KEY}]},
    {"tls": {"caSecretRef": KEY}},
]


def refusal(*objects):
    with pytest.raises(ManifestError) as raised:
        release_of(*objects)
    return [finding.message for finding in raised.value.findings]


def a_namespace(**labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team", "labels": labels}}


def test_a_team_is_planned_with_the_owners_prices_and_profiles():
    objective = {"maxCost": 0.012}
    granted = release_of(*owners(a_grant()), a_teams_workflow(objective=objective)).bundle.main_plan
    copied = release_of(*a_fleet(), a_workflow(objective=objective)).bundle.main_plan
    assert granted.steps == {"topic": "models/small", "reply": "models/large"}
    assert (granted.quality, granted.cost) == (copied.quality, copied.cost)


def test_a_step_can_be_pinned_or_promised_to_a_granted_backend():
    steps = (
        llm("a", using={"backend": "models/small"}),
        llm("b", "{{ steps.a.output }}", using={"promise": {"reference": "models/large"}}),
    )
    plan = release_of(*owners(a_grant()), a_teams_workflow(*steps)).bundle.main_plan
    assert plan.steps == {"a": "models/small", "b": "models/large"}


def test_an_owner_may_name_its_own_backends_in_full_with_no_grant():
    plan = release_of(*a_fleet(), a_teams_workflow(owner="team")).bundle.main_plan
    assert plan.quality == release_of(*a_fleet(), a_workflow()).bundle.main_plan.quality


def test_a_refusal_is_the_same_whether_or_not_the_backend_exists():
    workflow, small = a_teams_workflow(), placed("models", a_backend("small"))
    only_small = placed("models", a_grant(backends=["small"]))
    exists = refusal(*owners(), *only_small, workflow)
    assert exists == refusal(*small, *only_small, workflow)
    assert exists == refusal(*small, *placed("models", a_grant()), workflow)


def test_a_misspelling_is_never_corrected_to_a_backend_that_was_not_granted():
    (message,) = refusal(*owners(a_grant(to=["other"])), a_teams_workflow(backends=["models/larg"]))
    assert "models/large" not in message


@pytest.mark.parametrize(
    ("selector", "covered"),
    [
        ({}, True),
        ({"matchLabels": {"tier": "gold"}}, True),
        ({"matchLabels": {"tier": "gold", "zone": "a"}}, False),
        ({"matchLabels": {"kubernetes.io/metadata.name": "team"}}, True),
        ({"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]}, True),
        ({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]}, False),
        ({"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["a"]}]}, True),
        ({"matchExpressions": [{"key": "zone", "operator": "Exists"}]}, False),
        ({"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}, False),
    ],
)
def test_a_selector_reads_labels_as_kubernetes_does(selector, covered):
    assert view_of(*owners(a_grant(to=selector)), a_namespace(tier="gold")).may_use("models/large") == covered


def test_grants_add_up_and_one_that_names_the_namespace_sets_the_limits():
    everyone = a_grant("all", to={}, limits={"maxPriority": 5})
    exception = a_grant("vip", backends=["large"], limits={"maxPriority": 50})
    endpoints = view_of(*owners(everyone, exception)).endpoints
    assert endpoints["models/large"].priority_for(1000) == 50
    assert endpoints["models/small"].priority_for(1000) == 5


def test_a_grant_cannot_be_passed_on():
    passed_on = placed("middle", a_grant(backends=["large"]))
    assert view_of(*owners(a_grant(to=["middle"])), *passed_on).backends == {}


def test_each_limit_is_a_feature_so_that_an_older_router_refuses_the_bundle():
    limits = {"maxPriority": 5, "tokensPerMinute": 9, "spend": {"limit": 1}}
    features = release_of(*owners(a_grant(limits=limits)), a_teams_workflow()).bundle.features
    assert {"grant", "max_priority", "token_quota", "spend_quota"} <= set(features)


@pytest.mark.parametrize("secret", SECRETS)
def test_a_backend_with_a_secret_needs_a_gateway(secret):
    fleet = placed("models", a_backend("large", **secret), a_backend("small"), a_grant())
    (message,) = refusal(*fleet, a_teams_workflow())
    assert "needs a gateway" in message


@pytest.mark.parametrize("secret", SECRETS)
def test_through_a_gateway_a_bundle_has_its_url_and_nothing_private(secret):
    large = a_backend("large", url="http://hidden.invalid/v1", headers={"x-org": "hidden"}, **secret)
    fleet = placed("models", large, a_backend("small"), a_grant(gateway={"url": "http://gateway:8700/v1"}))
    release = release_of(*fleet, a_teams_workflow())
    assert release.bundle.backends["models/large"].url == "http://gateway.models.svc:8700/v1"
    assert "owners-secret" not in release.text
    assert "hidden" not in release.text


@pytest.mark.parametrize(
    ("url", "seen"),
    [
        ("http://large:8000/v1", "http://large.models.svc:8000/v1"),
        ("http://large", "http://large.models.svc"),
        ("http://large.serving/v1", "http://large.serving/v1"),
        ("http://localhost:1/v1", "http://localhost:1/v1"),
    ],
)
def test_a_bare_service_name_still_means_the_owners_service(url, seen):
    assert view_of(*owners(a_grant(), large=url)).endpoints["models/large"].url == seen


@pytest.mark.parametrize(("samples", "backend"), [(30, "models/small"), (5, "models/large")])
def test_a_teams_own_rows_come_first_unless_they_are_thin(samples, backend):
    own = a_profile("models/large", a_row("write", 0.2, samples=samples), name="ours")
    plan = release_of(*owners(a_grant()), own, a_teams_workflow(llm("reply"))).bundle.main_plan
    assert plan.steps == {"reply": backend}


def test_a_teams_stale_rows_give_way_to_the_owners():
    own = a_profile("models/large", a_row("write", 0.2, model="older"), name="ours")
    plan = release_of(*owners(a_grant()), own, a_teams_workflow(llm("reply"))).bundle.main_plan
    assert plan.quality == pytest.approx(0.95)


@pytest.mark.parametrize(("granted", "partners"), [(["large", "small"], ["models/large"]), (["small"], [])])
def test_an_owners_verified_rows_reach_only_teams_that_may_use_the_partner(granted, partners):
    row = a_row("write", 0.9, verifier="judge", partners=[{"backend": "large"}])
    view = view_of(*owners(a_grant(backends=granted), a_profile("small", row, name="judged")))
    assert [one.backend for p in view.profiles for row in p.spec.skills for one in row.partners] == partners


def test_the_owners_figures_for_its_own_workflows_are_not_lent():
    profile = a_profile("large", name="steps")
    profile["spec"]["steps"] = [{"workflow": "support", "step": "topic", "impact": 0.1}]
    assert [row for one in view_of(*owners(a_grant(), profile)).profiles for row in one.spec.steps] == []


def test_a_kept_plan_loses_the_address_of_a_withdrawn_backend():
    bundle = release_of(*owners(a_grant()), a_teams_workflow()).bundle
    held = held_to(bundle, view_of(*owners(a_grant(backends=["small"]))))
    assert held.withdrawn == ["models/large"]
    assert held.backends["models/large"].url == ""


def test_a_kept_plan_gets_a_backend_back_with_its_grant():
    bundle = release_of(*owners(a_grant()), a_teams_workflow()).bundle
    assert held_to(held_to(bundle, view_of(*owners())), view_of(*owners(a_grant()))) == bundle


def test_a_kept_plan_takes_the_owners_new_limits():
    bundle = release_of(*owners(a_grant()), a_teams_workflow()).bundle
    held = held_to(bundle, view_of(*owners(a_grant(limits={"maxPriority": 2}))))
    assert held.backends["models/large"].priority_for(10) == 2


def test_a_kept_plan_loses_a_copy_though_the_backend_now_points_elsewhere():
    url = "http://large.models:8000/v1"
    bundle = release_of(*a_fleet(large=url), a_workflow()).bundle
    view = view_of(*a_fleet(), *placed("models", a_backend(url=url, exclusive=True)))
    assert held_to(bundle, view).withdrawn == ["large"]


def test_a_kept_plans_floor_is_unverified_while_its_model_is_another():
    bundle = release_of(*a_fleet(), a_workflow(objective={"minQuality": 0.5})).bundle
    held = held_to(bundle, view_of(a_backend("large", revision="2"), *a_fleet()[1:]))
    assert '"reply" on large' in unverified_floor(held)
    assert unverified_floor(held_to(held, view_of(*a_fleet()))) is None


@pytest.mark.parametrize("terms", [{}, {"gateway": {"url": "https://gateway:8700/v1"}}])
def test_the_manifests_of_what_was_granted_give_the_plan_that_the_owners_do(terms):
    grants = a_grant("all", limits={"maxPriority": 3}, **terms), a_grant("a", ["small"])
    objects, workflow = owners(*grants), a_teams_workflow(objective={"minQuality": 0.8})
    standing_in = granted_manifests(view_of(*objects))
    assert release_of(*standing_in, workflow).revision == release_of(*objects, workflow).revision


def test_the_manifests_of_what_was_granted_say_nothing_else_of_the_owner():
    private = {"apiKeySecretRef": KEY, "headers": {"x-plan": "owners-secret"}}
    grant = a_grant(backends=["large"], to=["team", "owners-secret"], gateway={"url": "http://gateway/v1"})
    large = a_backend(url="http://owners-secret/v1", **private)
    large["metadata"]["annotations"] = {"note": "owners-secret"}
    view = view_of(*placed("models", large, grant, a_backend("owners-secret"), a_profile("owners-secret")))
    shown = list(granted_manifests(view))
    assert [one["kind"] for one in shown] == ["ModelBackend", "ModelGrant"]
    assert "owners-secret" not in str(shown)


def test_a_teams_files_validate_without_the_owners_unless_strictly():
    workspace = workspace_of(a_backend("own"), a_teams_workflow())
    assert "no ModelBackend of namespace models given" in workspace.validate()[0]
    with pytest.raises(ManifestError, match="not checked"):
        workspace.validate(strict=True)


def test_a_workflow_with_no_namespace_is_not_taken_for_the_owners(tmp_path):
    workspace = Workspace.read([str(save(tmp_path / "all.yaml", *owners(), a_teams_workflow()))])
    with pytest.raises(ManifestError, match="no ModelGrant gives namespace default"):
        workspace.validate()


def test_validate_tells_an_owner_of_a_grant_that_names_no_backend():
    with pytest.raises(ManifestError, match='no valid ModelBackend "larg"'):
        workspace_of(*a_fleet(), a_grant(backends=["larg"])).validate()


def test_the_example_gives_each_team_what_it_was_granted():
    workspace = Workspace.read([str(EXAMPLES / "teams")])
    workspace.validate(strict=True)
    plans = {
        one.release.bundle.namespace: one.release.bundle for one in workspace.compile(workspace.workflows())
    }
    assert plans["support"].main_plan.steps == {"topic": "models/small", "reply": "models/large"}
    assert list(plans["search"].backends) == ["models/small"]
