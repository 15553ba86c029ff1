"""Which hosts may be named, and which addresses are never called. No test here leaves loopback."""

import socket

import pytest
from aiohttp import web
from aiohttp.resolver import DefaultResolver

from shunter.models import http
from shunter.spec.kinds.hosts import AllowedHosts
from shunter.spec.kinds.registry import BACKENDS
from tests.support.cli import save, shunter
from tests.support.factories import a_backend, a_workflow, llm, tool
from tests.support.processes import start_controller  # noqa: F401 - a fixture
from tests.support.tenant import tenant  # noqa: F401 - a fixture

LIST = AllowedHosts.of(["*.{namespace}.svc", "API.example.com:443", "10.1.*", "[fd00::1]"])


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("http://orders/{{ inputs.id }}", True),
        ("http://Orders.shop.svc:8000/v1", True),
        ("http://orders.shop.svc.cluster.local./v1", True),
        ("https://api.example.com?q=1", True),
        ("http://10.1.2.3:8000", True),
        ("http://[fd00::1]:80/v1", True),
        ("http://orders.bank.svc/v1", False),
        ("http://orders.shop/v1", False),
        ("http://orders.shop.svc.example.net/v1", False),
        ("http://example.net/orders.shop.svc", False),
        ("http://example.net\\.orders.shop.svc/", False),
        ("http://api.example.com/", False),
        ("http://10.1.example.net/", False),
        ("http://localhost:8700/", False),
        ("http://2130706433/", False),
        ("http://orders:port/", False),
    ],
)
def test_a_host_is_read_as_the_router_would_read_it(url, allowed):
    assert LIST.allows(url, "shop") is allowed


def test_a_services_short_name_in_the_list_means_that_of_the_objects_namespace():
    urls = "http://orders/", "http://orders.shop.svc/", "http://orders.bank.svc/", "http://orders.example/"
    assert [AllowedHosts.of(["orders"]).allows(url, "shop") for url in urls] == [True, True, False, False]


async def test_validate_names_the_line_of_every_host_that_is_not_allowed(tmp_path):
    checked = llm("a", using={"check": {"http": {"url": "http://tests.example/run"}}})
    tools = [{"name": "t", "mcp": {"url": "http://mcp.example/mcp", "tool": "t"}}]
    workflow = a_workflow(checked, tool("b", "http://orders/1", after=["a"]), backends=["large"], tools=tools)
    path = save(tmp_path / "all.yaml", workflow, a_backend(url="http://model.example/v1"))
    result = await shunter("validate", "-f", path, "--allow-host", "*.{namespace}.svc", "-o", "json")
    lines = path.read_text().splitlines()
    named = [lines[finding["line"] - 1].split("/")[2] for finding in result.json["findings"]]
    assert sorted(named) == ["mcp.example", "model.example", "tests.example"]
    assert (await shunter("validate", "-f", path, "--allow-host", "http://x")).code == 2


async def test_the_controller_hands_out_no_other_host_even_in_an_earlier_plan(tenant, start_controller):  # noqa: F811
    lenient = start_controller("--no-direct-metrics")
    await tenant.publish(a_workflow(tool("a", "http://other.example/"), backends=[]))
    lenient.stop()
    controller = start_controller("--no-direct-metrics", "--allow-host", "*.{namespace}.svc")
    tenant.apply(
        a_backend("inside", url="http://model/v1"), a_backend("outside", url="http://model.example/v1")
    )

    assert "plan" not in (await tenant.until("HostNotAllowed"))["status"]
    await tenant.until("HostNotAllowed", "outside", BACKENDS)
    await tenant.until("Accepted", "inside", BACKENDS)
    reply = controller.ask("/v1/sync", {}, tenant.token()).json
    assert (list(reply["backends"]), "offers" in reply, await tenant.bundle()) == (["inside"], False, None)


@pytest.mark.parametrize("address", ["169.254.7.7", "::ffff:169.254.7.7"])
async def test_a_name_that_resolves_to_a_link_local_address_gets_no_socket(rig, monkeypatch, address):
    async def resolve(self, host, port=0, family=0):
        kind = socket.AF_INET6 if ":" in address else socket.AF_INET
        return [{"hostname": host, "host": address, "port": port, "family": kind, "proto": 0, "flags": 0}]

    class NoSockets:
        """Were the guard to fail, nothing could be sent all the same."""

        @staticmethod
        def socket(*_):
            raise AssertionError("a socket was asked for")

    monkeypatch.setattr(DefaultResolver, "resolve", resolve)
    monkeypatch.setattr(http, "socket", NoSockets)
    rig.apply(a_workflow(tool("a", "http://stub.invalid/", retry={"attempts": 1})))
    assert "link-local" in (await rig.run()).message


async def test_a_redirect_is_not_followed_by_a_tool_or_a_model_call(rig):
    elsewhere = {"Location": f"{rig.urls['small']}/chat/completions"}
    rig.tool.script += [web.Response(status=307, headers=elsewhere) for _ in range(3)]
    rig.urls["large"] = rig.tool_url
    for step in (tool("a", rig.tool_url), llm("a", using={"backend": "large"})):
        rig.apply(a_workflow(step))
        assert "redirects are not followed" in (await rig.run()).message
    passed = await rig.request("POST", "/v1/chat/completions", json={"model": "large", "messages": []})
    assert (passed.status, len(rig.tool.calls), rig.small.received) == (502, 3, 0)
