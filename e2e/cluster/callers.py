"""Steady traffic from inside an application's pod to its sidecar. No request is ever sent twice."""

import json
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from e2e.cluster.resources import Object
from e2e.cluster.tenant import App
from testbed.processes import wait_until
from testbed.tools import tool

# Each line of input is a new rate, and the end of input ends it. So do 15 minutes, or 2,000 requests.
_SENDER = """
import http.client, json, sys, threading, time
rate, ended, printing = float(input()), threading.Event(), threading.Lock()

def listen():
    global rate
    for line in sys.stdin:
        rate = float(line)
    ended.set()

def call():
    try:
        sidecar = http.client.HTTPConnection("127.0.0.1", 8700, timeout=120)
        sidecar.request("POST", sys.argv[1], "{}", {"Content-Type": "application/json"})
        reply = json.load(sidecar.getresponse())
    except Exception as error:
        reply = {"error": repr(error)}
    with printing:
        print(json.dumps(reply), flush=True)

threading.Thread(target=listen, daemon=True).start()
deadline = time.monotonic() + 900
for _ in range(2000):
    threading.Thread(target=call).start()
    if ended.wait(1 / rate) or time.monotonic() > deadline:
        break
"""


class Callers:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.runs: list[Object] = []
        self._process = process

    def send(self, per_second: float) -> None:
        print(per_second, file=self._process.stdin, flush=True)

    def until(self, test: Callable[[Object], bool], what: str, in_a_row: int = 1) -> Object:
        """Wait for that many new replies in a row to pass `test`, and return the last."""
        start = len(self.runs)

        def found() -> Object | None:
            assert self.failures == []
            streak = 0
            for run in self.runs[start:]:
                streak = streak + 1 if test(run) else 0
                if streak == in_a_row:
                    return run
            return None

        return wait_until(found, what)

    @property
    def failures(self) -> list[Object]:
        return [run for run in self.runs if run.get("status") != "succeeded"]

    def collect(self) -> None:
        for line in self._process.stdout:
            self.runs.append(json.loads(line))


@contextmanager
def calling(app: App, workflow: str, per_second: float) -> Iterator[Callers]:
    """After the block, every request that was sent has its reply in `runs`."""
    command = [tool("kubectl"), f"--kubeconfig={app.tenant.kube.kubeconfig}", "-n", app.tenant.namespace]
    command += ["exec", "--stdin", app.name, "--container=app", "--"]
    command += ["python", "-c", _SENDER, f"/v1/workflows/{workflow}/runs"]
    # On a busy machine one ping may time out, after which kubectl's WebSocket takes no more writes.
    env = os.environ | {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as process:
        callers = Callers(process)
        reader = threading.Thread(target=callers.collect)
        reader.start()
        try:
            callers.send(per_second)
            yield callers
        finally:
            process.stdin.close()
            reader.join()
    assert process.returncode == 0
