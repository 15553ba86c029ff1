"""The controller and the router as real processes on loopback, and the fixtures that start them."""

import json
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shunter.runtime.tls import trust
from shunter.spec.formats.delivery import config_map_name
from testbed.kube import SYSTEM_NAMESPACE
from testbed.processes import free_port, run, wait_until
from testbed.releases import WORKING_TREE

CONTROLLER_ACCOUNT = SYSTEM_NAMESPACE, "shunter-controller"


@cache
def _without_proxy(context):
    secure = [] if context is True else [urllib.request.HTTPSHandler(context=context)]
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), *secure)


@dataclass
class Answer:
    status: int  # 0 if nothing listens
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Process:
    """Started by entering it. It can be stopped and started again, on the same port."""

    probe = "/readyz"

    def __init__(self, log, *args, release=WORKING_TREE, port=None):
        self.port = port = port or free_port()
        self.url = f"{'https' if '--tls' in args else 'http'}://127.0.0.1:{port}"
        self._log = log
        # On Linux it also ends if the test run is killed outright.
        tether = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        self._command = [*tether, *release.command(), *map(str, args), "--port", str(port)]

    def start(self):
        with self._log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            wait_until(lambda: not self.running or self.ask(self.probe).status == 200, self.probe)
            assert self.running, self.log
        except BaseException:
            self.kill()
            raise

    def stop(self):
        """Sends SIGTERM, and gives the exit status. It gets no longer than a pod would."""
        self._process.terminate()
        return self._process.wait(30)

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        self._process.kill()
        self._process.wait()

    @property
    def running(self):
        return self._process.poll() is None

    @property
    def log(self):
        return self._log.read_text()

    def children(self):
        """Their command lines, by process id."""
        rows = (row.split(None, 2) for row in run("ps", "-Aww", "-o", "ppid=,pid=,args=").stdout.splitlines())
        return {int(pid): args for parent, pid, args in rows if int(parent) == self._process.pid}

    def ask(self, path, body=None, token=None):
        headers = {"Content-Type": "application/json"}
        if token is not None:
            headers["Authorization"] = f"Bearer {token}"
        data = None if body is None else json.dumps(body).encode()
        try:
            with _without_proxy(trust()).open(
                urllib.request.Request(self.url + path, data, headers), timeout=60
            ) as ok:
                return Answer(ok.status, ok.read().decode())
        except urllib.error.HTTPError as error:
            with error:
                return Answer(error.code, error.read().decode())
        except OSError as error:
            return Answer(0, str(error))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log)  # pytest shows it beside a failure


class ControllerProcess(Process):
    """Has the rights of the chart's ServiceAccount. By default it never resyncs, so watches must work."""

    def __init__(self, plane, folder, *flags, resync_seconds=3600, **options):
        super().__init__(
            folder / "controller.log",
            *("controller", "--kubeconfig", plane.kubeconfig_for(*CONTROLLER_ACCOUNT)),
            *("--host", "127.0.0.1", "--solvers", 1, "--resync-seconds", resync_seconds, *flags),
            **options,
        )


class RouterProcess(Process):
    """`root` stands for the sidecar's volumes."""

    probe = "/healthz"

    def __init__(self, root, *flags, **options):
        self.root = root
        for name in ("bundles", "token"):
            (root / name).mkdir(parents=True, exist_ok=True)
        probes = "--probe-host", "127.0.0.1", "--probe-port", 0
        super().__init__(root / "router.log", "router", "--root", root, *probes, *flags, **options)

    def mount(self, name, text):
        mount(self.root / "bundles", name, text)

    def run(self, name="support", **body):
        return self.ask(f"/v1/workflows/{name}/runs", {"inputs": {}} | body)

    def outputs(self, name="support"):
        return self.run(name).json.get("outputs")


def mount(folder, name, text):
    """Swaps a bundle in at once, as the kubelet does. A `text` of None removes it."""
    path, draft = folder / f"{config_map_name(name)}.json", folder / "draft"
    if text is None:
        path.unlink()
    else:
        draft.write_text(text)
        draft.replace(path)


@pytest.fixture(scope="module")
def controller(installed_chart, tmp_path_factory):
    """Cluster-wide and shared by a module, so that module cannot also use `start_controller`."""
    folder = tmp_path_factory.mktemp("controller")
    # It sees every test's backends, and some of those have made-up hosts.
    with ControllerProcess(installed_chart, folder, "--no-direct-metrics") as process:
        yield process


@pytest.fixture
def start_controller(installed_chart, namespace, tmp_path):
    """Starts a controller of the test's own, for its namespace alone."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            ControllerProcess(installed_chart, tmp_path, "--namespace", namespace, *flags, **options)
        )


@pytest.fixture
def start_router(tmp_path_factory):
    """Starts a router, with `mounted` bundles by workflow, and polling `controller` with `token`."""
    with ExitStack() as stack:

        def start(*flags, controller=None, token="", mounted=None, **options):
            link = ("--controller-url", controller.url) if controller else ()
            router = RouterProcess(tmp_path_factory.mktemp("router"), *link, *flags, **options)
            (router.root / "token" / "token").write_text(token)
            for name, text in (mounted or {}).items():
                router.mount(name, text)
            return stack.enter_context(router)

        yield start
