"""The pure parts of reading workloads, standing back from a rival, and sparing the status."""

import random

import pytest

from shunter.controller.digest import Digest, Report
from shunter.controller.status import Finding
from shunter.controller.workloads import place_of
from shunter.load.conflict_backoff import ConflictBackoff
from shunter.load.fleets import Address
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.status import Reason
from tests.support.factories import a_backend

SERVICE = {"spec": {"ports": [{"name": "admin", "port": 81}, {"name": "api", "port": 80}]}}


def a_slice(family, *endpoints):
    return {
        "addressType": family,
        "ports": [{"name": "admin", "port": 9000}, {"name": "api", "port": 8000}],
        "endpoints": [
            {"addresses": [ip], "targetRef": {"name": pod}, "conditions": {"ready": ready}}
            for ip, pod, ready in endpoints
        ],
    }


SLICES = [
    a_slice("IPv6", ("2001:db8::1", "a", True), ("2001:db8::3", "c", True)),
    a_slice("IPv4", ("192.0.2.1", "a", True), ("192.0.2.2", "b", False)),
]


@pytest.mark.parametrize(
    ("url", "service", "slices", "servers", "behind_each"),
    [
        ("http://qwen/v1", SERVICE, SLICES, ("192.0.2.1:8000", "[2001:db8::3]:8000"), 1),
        ("https://qwen:80/v1", SERVICE, SLICES, ("qwen.default.svc:80",), 2),
        ("http://qwen/v1", {"spec": {"type": "ExternalName"}}, [], ("qwen.default.svc:80",), 1),
        ("http://qwen/v1", None, [], (), 1),
        ("https://models.example/v1", None, [], ("models.example:443",), 1),
    ],
)
def test_a_url_leads_to_its_service_s_ready_pods_where_it_can(url, service, slices, servers, behind_each):
    place = place_of(Address.of(parse_resource(ModelBackend, a_backend(url=url))), service, slices)
    assert (place.servers, place.behind_each) == (servers, behind_each)


def overrule(backoff, now):
    backoff.wrote(3)
    backoff.saw(1, "argocd", now)
    return backoff.standing_back(now)


def test_being_overruled_now_and_then_is_no_fight():
    backoff = ConflictBackoff()
    assert not any(overrule(backoff, hour * 3600) for hour in range(5))


def test_a_fight_pauses_writes_and_one_more_reset_doubles_the_pause():
    backoff = ConflictBackoff()
    assert [overrule(backoff, 0), overrule(backoff, 5)] == [False, True]
    assert [backoff.standing_back(604), backoff.standing_back(605)] == [True, False]
    assert overrule(backoff, 610)
    assert [backoff.standing_back(1809), backoff.standing_back(1810)] == [True, False]


def a_report(running, known=True):
    reason = Reason.MEASURED if known else Reason.METRICS_UNAVAILABLE
    return Report((Finding("LoadKnown", known, reason, ""),), "Direct", {"running": running})


def test_noisy_steady_load_and_a_lost_reading_cause_no_write():
    digest, dice = Digest(a_report(20)), random.Random(0)
    reports = (a_report(dice.randint(15, 25), known=now % 50 != 49) for now in range(3600))
    assert not any(digest.offer(report, now) for now, report in enumerate(reports))


def test_wild_load_is_written_at_intervals_and_ends_on_the_truth():
    digest = Digest()
    writes = [now for now in range(700) if digest.offer(a_report(100 * (now // 20 % 2) * (now < 600)), now)]
    assert 10 < len(writes) <= 600 / 15
    assert digest.published == a_report(0)
