"""Allowed hosts, in `shunter validate` and in the controller."""

from shunter.spec.kinds.registry import BACKENDS
from tests.support.cli import save, shunter
from tests.support.factories import a_backend, a_workflow, llm, tool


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


async def test_the_controller_hands_out_no_other_host_even_in_an_earlier_plan(tenant, start_controller):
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
