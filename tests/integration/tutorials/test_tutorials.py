"""Each tutorial's own commands print what it shows. Only ports, addresses and what needs pods are changed."""

import os

from shunter.spec.formats.delivery import TOKEN_AUDIENCE
from testbed.processes import free_port
from testbed.tools import tool
from tests.support.processes import ControllerProcess, Process
from tests.support.tutorial import follow, free_ports


def test_make_an_existing_agent_cheaper(tmp_path):
    repeating = ["python agent.py 40", "touch broken", "python agent.py 20"]
    follow("cheaper-agent.md", tmp_path, replacing=free_ports(8001, 8002, 8700), repeating=repeating)


def test_write_a_first_workflow(tmp_path):
    follow("first-workflow.md", tmp_path, replacing=free_ports(8001, 8002, 8700))


class Model(Process):
    probe = "/health"

    def __init__(self, name, folder):
        super().__init__(folder / f"{name}.log", "simulator", "--model", name)


def test_offer_a_fleet_to_several_teams(installed_chart, start_router, tmp_path):
    port = free_port()

    def start_sidecar():
        token = installed_chart.token("helpdesk", "default", TOKEN_AUDIENCE)
        start_router(controller=controller, token=token, port=port)

    # It sees every test's backends, and some of those have made-up hosts.
    controller = ControllerProcess(
        installed_chart, tmp_path, "--no-direct-metrics", "--fleet-owner", "platform"
    )
    with controller, Model("large", tmp_path) as large, Model("small", tmp_path) as small:
        follow(
            "shared-fleet.md",
            tmp_path,
            replacing={
                "http://large.platform.svc:8000": large.url,
                "http://small.platform.svc:8000": small.url,
                "8700": port,
            },
            repeating=["ask\n", "shunter status --server"],
            standing_in={
                "helm install": lambda: None,
                "port-forward": start_sidecar,
                "helm uninstall": lambda: None,
            },
            env={
                "KUBECONFIG": str(installed_chart.kubeconfig),
                "KUBECACHEDIR": str(tmp_path / "kubectl-cache"),
                "PATH": f"{tool('kubectl').parent}{os.pathsep}{os.environ['PATH']}",
            },
        )
