"""Figures count only for the model that they were measured on, and only while they are young."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from shunter.controller.history import History
from shunter.planner.withdrawal import held_to
from shunter.spec.formats.floors import unverified_floor
from shunter.spec.formats.history import packed
from shunter.spec.kinds.workflow import KEPT_PLANS
from shunter.spec.manifests.reader import ManifestError
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm
from tests.support.teams import release_of, view_of, workspace_of

FLOORED = a_workflow(llm("reply"), backends=["large"], objective={"minQuality": 0.8})


def measured(**row):
    return a_profile("large", a_row("write", 0.9, **row))


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).date().isoformat()


@pytest.mark.parametrize(
    ("backend", "row", "vouched"),
    [
        ({}, {"model": "large"}, True),
        ({"model": "newer"}, {"model": "large"}, False),
        ({"revision": "2"}, {"model": "large"}, False),
        ({"revision": "2"}, {"model": "large@1"}, False),
        ({"revision": "2"}, {"model": "large@2"}, True),
        ({"maxProfileAge": "720h"}, {"measuredAt": days_ago(20)}, True),
        ({"maxProfileAge": "720h"}, {"measuredAt": days_ago(40)}, False),
        ({"maxProfileAge": "720h"}, {"measuredAt": "last spring"}, False),
        ({"maxProfileAge": "720h"}, {}, False),
        ({}, {"measuredAt": days_ago(4000)}, True),
    ],
)
def test_a_floor_is_vouched_for_only_by_current_figures(backend, row, vouched):
    bundle = release_of(a_backend(**backend), measured(**row), FLOORED).bundle
    assert (unverified_floor(bundle) is None) == vouched


@pytest.mark.parametrize(("days_later", "vouched"), [(5, True), (15, False)])
def test_a_kept_plan_ages_with_its_own_figures_though_there_are_newer_ones(days_later, vouched):
    backend = a_backend(maxProfileAge="720h")
    bundle = release_of(backend, measured(measuredAt=days_ago(20)), FLOORED).bundle
    view = view_of(backend, measured(measuredAt=days_ago(0)))
    held = held_to(bundle, view, time.time() + days_later * 86400)
    assert (unverified_floor(held) is None) == vouched
    assert held_to(held, view, time.time()) == bundle


@pytest.mark.parametrize(("days", "vouched"), [(20, True), (40, False)])
def test_a_plan_from_before_the_age_was_limited_is_judged_by_todays_profiles(days, vouched):
    profile = measured(measuredAt=days_ago(days))
    profile["spec"]["skills"].append(a_row("unused", 0.9, measuredAt=days_ago(999)))
    bundle = release_of(a_backend(), profile, FLOORED).bundle
    held = held_to(bundle, view_of(a_backend(maxProfileAge="720h"), profile), time.time())
    assert (unverified_floor(held) is None) == vouched


def test_validate_notes_an_unverified_floor_and_fails_on_it_when_strict():
    workspace = workspace_of(a_backend(), FLOORED)
    assert "minQuality 0.8 cannot be vouched for" in workspace.validate()[0]
    with pytest.raises(ManifestError, match="cannot be vouched for"):
        workspace.validate(strict=True)


def test_strict_validation_points_to_the_date_that_is_too_old():
    workspace = workspace_of(a_backend(maxProfileAge="24h"), measured(measuredAt=days_ago(9)))
    with pytest.raises(ManifestError, match="older than the maxProfileAge of large"):
        workspace.validate(strict=True)


def test_refusing_needs_a_floor():
    with pytest.raises(ManifestError, match="needs a minQuality"):
        workspace_of(a_workflow(objective={"whenUnverified": "Refuse"}))


@pytest.fixture(scope="module")
def releases():
    return [release_of(a_backend(price=at), measured(), FLOORED) for at in range(KEPT_PLANS + 2)]


def history_of(releases, pinned=None):
    history = History()
    for generation, release in enumerate(releases):
        history.add(release, generation, "now", pinned)
    return history


def test_only_the_last_few_plans_are_kept(releases):
    kept = [entry["revision"] for entry in history_of(releases).entries]
    assert kept == [release.revision for release in reversed(releases[-KEPT_PLANS:])]


def test_the_pinned_plan_is_never_dropped(releases):
    assert history_of(releases, releases[0].revision).find(releases[0].revision) == (releases[0], 0)


def test_a_plan_that_was_swapped_in_the_config_map_is_not_found(releases):
    first, other = releases[:2]
    for stored in (packed(other), "not base64", ""):
        history = History.restored(history_of([first]).entries, {first.revision: stored})
        assert history.find(first.revision) is None
