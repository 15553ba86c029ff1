"""Whose grants count, and whom an edit wakes."""

from itertools import count

import pytest

from shunter.controller.cache import Cache
from shunter.controller.views import Views
from shunter.controller.wakes import Wakes
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS
from tests.support.factories import a_backend, a_profile, a_workflow
from tests.support.teams import a_grant, a_teams_workflow, owners, placed

KINDS = {"ModelBackend": BACKENDS, "ModelGrant": GRANTS, "Profile": PROFILES, "AgentWorkflow": WORKFLOWS}


class Cluster:
    def __init__(self, *objects, fleet_owners=()):
        self.cache = Cache(lambda *change: self.woken.update(self.wakes.after(*change)))
        self.views, self.versions = Views(self.cache, fleet_owners), count(1)
        self.wakes = Wakes(self.cache, self.views, lambda key: None)
        self.apply(*objects)

    def apply(self, *objects, **metadata):
        """Gives the workflows that it woke."""
        self.woken = set()
        for one in objects:
            version = next(self.versions)
            stamps = {"resourceVersion": str(version), "generation": version} | metadata
            self.cache.put(KINDS[one["kind"]], one | {"metadata": one["metadata"] | stamps})
        return {f"{key.namespace}/{key.name}" for key in self.woken if key.kind == WORKFLOWS}


@pytest.mark.parametrize(("fleet_owners", "limit"), [((), None), (["models"], 2)])
def test_only_a_named_owner_limits_a_teams_gpus(fleet_owners, limit):
    cluster = Cluster(*owners(a_grant(limits={"gpus": 2})), fleet_owners=fleet_owners)
    assert cluster.views.gpu_limit("team") == limit


def test_a_team_cannot_limit_the_owners_gpus_or_raise_its_own():
    theirs = placed("other", a_grant("a", to=["models", "team"], limits={"gpus": 99}))
    views = Cluster(*owners(a_grant(limits={"gpus": 2})), *theirs, fleet_owners=["models"]).views
    assert views.gpu_limit("models") is None
    assert views.gpu_limit("team") == 2


def test_with_named_owners_no_other_namespace_grants_anything():
    assert Cluster(*owners(a_grant()), fleet_owners=["platform"]).views.of("team").usable == []


def test_an_owners_profile_wakes_only_the_workflows_that_name_its_backend():
    only_small = a_teams_workflow(name="small", backends=["models/small"])
    cluster = Cluster(
        *owners(a_grant()), *placed("team", a_teams_workflow(), only_small, a_workflow(name="own"))
    )
    assert cluster.apply(*placed("models", a_profile("large"))) == {"team/support"}


def test_a_backend_whose_deletion_waits_on_a_finalizer_is_withdrawn():
    cluster = Cluster(*owners(a_grant()))
    assert cluster.views.of("team").may_use("models/large")
    cluster.apply(*placed("models", a_backend()), deletionTimestamp="2026-01-01T00:00:00Z")
    assert not cluster.views.of("team").may_use("models/large")


def test_an_owners_bad_edit_withdraws_nothing():
    cluster = Cluster(*owners(a_grant()))
    cluster.apply(*placed("models", a_backend(extraBody={"model": "other"})))
    assert cluster.views.of("team").may_use("models/large")
