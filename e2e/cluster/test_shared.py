"""A namespace with no sidecar: a shared router, and the doctor's view of it."""

import json
import subprocess

from e2e.cluster.fleet import a_model_server, a_served_backend
from e2e.cluster.resources import an_idle_pod
from e2e.cluster.shared import KEY, URL, start_shared_router
from e2e.cluster.tenant import Tenant
from testbed.processes import run, wait_until
from testbed.tools import tool
from tests.support.cli import SHUNTER

# Three callers stream without pause on kept connections, until its input ends or 300 streams each have.
# A stream's headers may go out before a drain, too early to say that its connection will close. So, as SDKs
# do, a caller connects again if a kept connection fails before any reply. A cut stream still counts.
_STREAMS = """
import http.client, json, sys, threading
ended, results = threading.Event(), []
body = json.dumps({"model": "slow", "stream": True, "messages": [{"role": "user", "content": "hi"}]})

def ask(router):
    is_kept = router.sock is not None
    try:
        router.request("POST", "/v1/chat/completions", body, {"Authorization": "Bearer " + sys.argv[2]})
        return router.getresponse()
    except (BrokenPipeError, ConnectionResetError):
        if not is_kept:
            raise
        router.close()
        return ask(router)

def caller():
    router = http.client.HTTPConnection(sys.argv[1], timeout=120)
    for _ in range(300):
        try:
            text = ask(router).read().decode()
        except Exception as error:
            text = repr(error)
            router.close()
        results.append("whole" if text.endswith("data: [DONE]\\n\\n") else text[-200:])
        if len(results) == 1:
            print("streaming", flush=True)
        if ended.is_set():
            return

threads = [threading.Thread(target=caller) for _ in range(3)]
[thread.start() for thread in threads]
sys.stdin.read()
ended.set()
[thread.join() for thread in threads]
print(json.dumps(results))
"""


def test_streams_survive_a_rollout_of_the_shared_router_and_the_doctor_finds_all_well(tenant: Tenant) -> None:
    client = an_idle_pod("client", tenant.image)
    client["metadata"]["labels"] = {}
    tenant.apply(*a_model_server("slow", tenant.image, 1, tokens_per_second=4, reply_tokens=28), client)
    tenant.apply(a_served_backend("slow", metrics={"source": "Direct"}, contextTokens=1024))
    start_shared_router(tenant)
    tenant.kubectl("rollout", "status", "deployment", "--timeout=180s")
    tenant.kubectl("wait", "--for=condition=Ready", "pod/client", "--timeout=120s")
    tenant.kubectl("wait", "--for=condition=LoadKnown", "modelbackend/slow", "--timeout=120s")

    def routers() -> set[str]:
        pods = tenant.get("pods", "--selector=app.kubernetes.io/component=router")["items"]
        return {pod["metadata"]["name"] for pod in pods}

    def answer_without_key() -> str:
        code = f"import http.client as h; c = h.HTTPConnection('{URL}'); c.request('GET', '/v1/models'); "
        command = "exec", "client", "--", "python", "-c", code + "print(c.getresponse().status)"
        return tenant.kube.kubectl("-n", tenant.namespace, *command, check=False).stdout.strip()

    assert wait_until(answer_without_key, "the Service to route") == "401"
    flags = f"--kubeconfig={tenant.kube.kubeconfig}", f"--namespace={tenant.namespace}"
    command = [tool("kubectl"), *flags, "exec", "--stdin", "client", "--", "python", "-c", _STREAMS, URL, KEY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as streams:
        assert streams.stdout.readline() == "streaming\n"
        old = routers()
        tenant.kubectl("rollout", "restart", "deployment/shunter-router")
        checks = json.loads(run(SHUNTER, "doctor", *flags, "--format=json").stdout)["checks"]
        wait_until(lambda: not old & routers(), "the old routers to leave", timeout=240)
        results = json.loads(streams.communicate()[0])

    assert len(old) == 2
    assert set(results) == {"whole"}
    outcomes = {check["check"]: check["outcome"] for check in checks}
    assert {outcomes[name] for name in ("webhook", "metrics", "reach", "model", "structuredOutput")} == {"ok"}
