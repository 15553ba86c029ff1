"""Which hosts may be named, and which addresses are never called. No test here leaves loopback."""

import socket

import pytest
from aiohttp import web
from aiohttp.resolver import DefaultResolver

from shunter.models import http
from shunter.spec.kinds.hosts import AllowedHosts
from tests.support.factories import a_workflow, llm, tool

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
