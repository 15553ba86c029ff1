"""How the load monitor groups backends and routers' reports."""

from shunter.controller.monitoring import monitor as monitoring
from shunter.load.fleets import group
from shunter.spec.formats.load import Usage
from tests.support.monitoring import backend, following


def test_a_fleet_is_a_url_and_a_model_or_a_workload_and_its_neighbour_leads_it():
    scaling = {"targetRef": {"name": "qwen"}, "maxReplicas": 2}
    fleets = group(
        [
            backend("guest", "shop", url="http://QWEN.models.svc.cluster.local:80/v1/", scaling=scaling),
            backend("short", "bank", url="http://qwen.models/v1"),
            backend("host", "models", url="http://qwen/v1", scaling=scaling),
            backend("adapter", "models", url="http://qwen/v1", model="lora", scaling=scaling),
            backend("namesake", "bank", url="http://qwen/v1"),
            backend("other-model", "bank", url="http://qwen/v1", model="other"),
        ]
    )
    assert [[member.name for member in members] for members in fleets.values()] == [
        ["host", "adapter", "guest", "short"],
        ["namesake"],
        ["other-model"],
    ]


async def test_namespaces_see_each_other_s_calls_to_a_shared_fleet_and_nothing_else():
    async with following(backend("a", "shop"), backend("b", "bank")) as monitor:
        assert len(monitor.fleets) == 1
        monitor.exchange("shop", "router", {"a": Usage(in_flight=5)}, 0)
        snapshot = monitor.exchange("bank", "router", {"b": Usage(in_flight=2), "a": Usage(in_flight=90)}, 1)
        assert {name: view.outstanding for name, view in snapshot.backends.items()} == {"b": 5}
        assert monitor.fleet_of("shop", "a").fleet_load.demand(1) == 7


async def test_a_namespace_s_routers_are_bounded_and_silent_ones_make_room(monkeypatch):
    monkeypatch.setattr(monitoring, "MAX_ROUTERS", 3)
    async with following(backend()) as monitor:
        fleet_load = monitor.fleet_of("default", "large").fleet_load
        for router in range(10):
            monitor.exchange("default", str(router), {"large": Usage(served=1)}, 0)
        assert fleet_load.demand(1) == 3
        monitor.exchange("default", "9", {"large": Usage(served=1)}, 10)
        assert fleet_load.demand(11) == 1
