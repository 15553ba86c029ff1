"""The sidecar's probes in a pod that a mesh has already changed."""

import sys

import pytest

from shunter.controller.injector.mounts import Mounts
from shunter.controller.injector.sidecar import Settings, build_sidecar
from shunter.spec.formats.delivery import PROBE_PORT
from testbed.processes import run


def sidecar_of(**pod):
    return build_sidecar(pod, Mounts((), False, (), ()), Settings("shunter")).container


@pytest.mark.parametrize("place", ["containers", "initContainers"])
def test_in_a_mesh_no_probe_crosses_the_pods_network(place):
    assert "httpGet" not in str(sidecar_of(**{place: [{"name": "istio-proxy"}]}))
    assert "httpGet" in sidecar_of(**{place: [{"name": "app"}]})["livenessProbe"]


def test_those_probes_pass_and_fail_as_the_router_does(start_router):
    sidecar, router = sidecar_of(containers=[{"name": "istio-proxy"}]), start_router("--workflows=missing")

    def passes(probe):
        _, *args = sidecar[probe]["exec"]["command"]
        args[args.index(str(PROBE_PORT))] = router.url.rpartition(":")[2]
        return run(sys.executable, *args, check=False).returncode == 0

    assert (passes("livenessProbe"), passes("startupProbe")) == (True, False)
    router.kill()
    assert not passes("livenessProbe")
