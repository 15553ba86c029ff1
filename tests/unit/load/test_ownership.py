"""Reserved URLs, and a namespace's share of the GPU budget. No host here is ever dialled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.load.budget import GpuRequest, share, within
from shunter.load.ownership import Reservations
from shunter.load.scaling import Recommendation, Replicas
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from tests.support.factories import a_backend
from tests.support.teams import placed


def reserved(url, by="models", fleet_owners=()):
    (backend,) = placed(by, a_backend(url=url, exclusive=True))
    return Reservations.of([parse_resource(ModelBackend, backend)], fleet_owners)


SPELLINGS = [
    "large.models",
    "large.models.svc",
    "large.models.svc.cluster.local",
    "large.models.svc.cluster.local.",
    "LARGE.Models.SVC",
    "large-0.large.models",
    "large-0.large.models.svc.other.domain",
    "\uff4carge.models",
]


@pytest.mark.parametrize("host", SPELLINGS)
@pytest.mark.parametrize("own", ["large", "large.models", "large.models.svc.cluster.local"])
def test_a_service_is_reserved_under_every_name_and_port(own, host):
    assert reserved(f"http://{own}:8000/v1").refuse(f"https://{host}:9/other", "team")


@pytest.mark.parametrize("host", ["large", "large.team", "small.models", "large.models.example.test"])
def test_another_service_is_not(host):
    assert not reserved("http://large:8000/v1").refuse(f"http://{host}:8000/v1", "team")


def test_the_owner_may_name_its_own_service_again():
    assert not reserved("http://large/v1").refuse("http://large.models.svc/v1", "models")


@pytest.mark.parametrize(
    "url", ["http://large.models/v1", "https://api.example.test/v1", "http://192.0.2.1/v1"]
)
def test_a_team_cannot_reserve_what_is_not_its_own(url):
    assert not reserved(url, by="team").refuse(url, "other")


def test_a_fleets_owner_can_reserve_a_host_outside():
    reservations = reserved("https://api.example.test/v1", fleet_owners=["models"])
    assert reservations.refuse("https://API.example.test.:443/v2", "team")


def a_claim(wanted, *, has=0, least=0, gpus=1):
    recommendation = Recommendation(wanted, "demand", wanted, wanted, may_shrink=False)
    return GpuRequest(recommendation, Replicas(desired=has, ready=has), least, gpus)


def test_a_teams_min_replicas_gives_way_to_its_share():
    team, owner = a_claim(8, has=8, least=8), a_claim(6, least=1)
    assert [grant.replicas for grant in share(8, [team, owner])] == [8, 0]
    assert share(8, [*within(2, [team]), owner])[0].replicas == 2
    shrunk = a_claim(8, has=2, least=8)
    assert [grant.replicas for grant in share(8, [*within(2, [shrunk]), owner])] == [2, 6]


COUNTS = st.integers(0, 6)
CLAIMS = st.builds(
    lambda least, more, has, gpus: a_claim(least + more, has=has, least=least, gpus=gpus),
    *(COUNTS, COUNTS, COUNTS, st.integers(0, 4)),
)


@given(st.integers(0, 20), st.lists(CLAIMS, max_size=4), st.none() | st.integers(0, 40))
def test_no_namespace_is_granted_more_than_its_share(limit, claims, budget):
    grants = share(budget, within(limit, claims))
    assert sum(grant.replicas * claim.gpus for grant, claim in zip(grants, claims, strict=True)) <= limit
