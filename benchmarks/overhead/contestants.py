"""Starts each server of the benchmark as a process of its own, on loopback."""

import json
import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.overhead.load import API_KEY, Server
from benchmarks.overhead.shape import GRAPH, LAST, MATCHED_STEPS, MODEL, instructions, prompt
from shunter.engine.workspace import Workspace
from testbed.cache import cached
from testbed.processes import Daemon, free_port, run

PEERS = ("litellm[proxy]", "vllm-router")
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_TELEMETRY": "False",
}


@dataclass(frozen=True)
class Stage:
    folder: Path
    stack: ExitStack

    def backend(self) -> Server:
        return self.module("backend", "overhead.backend")

    def floor(self, backend: Server) -> Server:
        return self.module("floor", "overhead.floor", backend.url)

    def shunter(self, backend: Server, resources: list[dict[str, Any]] | None = None, *flags: str) -> Server:
        """The sidecar's own command, booted from mounted bundles. `backend` is also its collector."""
        root = Path(tempfile.mkdtemp(dir=self.folder))
        manifests = root / "manifests.json"
        manifests.write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": resources or _resources(backend.url)})
        )
        (root / "bundles").mkdir(parents=True)
        (root / "token").mkdir()
        (root / "token" / "token").write_text("any")
        workspace = Workspace.read([str(manifests)])
        for compiled in workspace.compile(workspace.workflows()):
            (root / "bundles" / f"{compiled.release.bundle.name}.json").write_text(compiled.release.text)
        port, probes = free_port(), ("--probe-host", "127.0.0.1", "--probe-port", free_port())
        command = (sys.executable, "-m", "shunter", "router", "--root", root, "--port", port, *probes)
        return self._start("Shunter", port, *command, "--collector", backend.url, *flags)

    def matching(self, backend: Server) -> Server:
        """A router whose workflow claims untagged calls for many steps."""
        matches = ({"system": instructions(at, "{{ today }}")} for at in range(MATCHED_STEPS))
        steps = [
            {"name": f"s{at}", "llm": {"skill": "write", "match": one}} for at, one in enumerate(matches)
        ]
        yard = resource(
            "AgentWorkflow", "yard", steps=steps, backends=["large", "small"], objective={"deadline": "60s"}
        )
        return self.shunter(backend, [*_resources(backend.url), yard])

    def langgraph(self, backend: Server) -> Server:
        return self.module("LangGraph", "overhead.chain", backend.url)

    def litellm(self, backend: Server, provider: str = "openai") -> Server:
        """With the provider whose API is called, so that it has nothing to translate."""
        base = backend.url + ("/v1" if provider == "openai" else "")
        route = {"model": f"{provider}/{MODEL}", "api_base": base, "api_key": "none"}
        config, port = self.folder / f"{provider}.yaml", free_port()
        models = [{"model_name": MODEL, "litellm_params": route}]
        config.write_text(json.dumps({"model_list": models, "general_settings": {"master_key": API_KEY}}))
        flags = ("--config", config, "--host", "127.0.0.1", "--port", port, "--telemetry", "False")
        return self._start("LiteLLM", port, _peer("litellm"), *flags)

    def vllm_router(self, backend: Server) -> Server:
        port = free_port()
        flags = ("--worker-urls", backend.url, "--host", "127.0.0.1", "--port", port, "--log-level", "error")
        metrics = ("--prometheus-host", "127.0.0.1", "--prometheus-port", free_port())
        return self._start("vllm-router", port, _peer("vllm-router"), *flags, *metrics)

    def module(self, name: str, module: str, *arguments: str) -> Server:
        port = free_port()
        return self._start(name, port, sys.executable, "-m", f"benchmarks.{module}", port, *arguments)

    def _start(self, name: str, port: int, *command: object) -> Server:
        daemon = Daemon(
            *map(str, command), log=self.folder / f"{name}-{port}.log", env=os.environ | _NO_TELEMETRY
        )
        self.stack.enter_context(daemon)
        daemon.wait_until(lambda: _listens(port), name, timeout=240)
        return Server(name, f"http://127.0.0.1:{port}", daemon.pid)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _peer(program: str) -> Path:
    def install(folder: Path) -> None:
        print(f"Installing {' and '.join(PEERS)} into {folder}", file=sys.stderr)
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin" / "pip", "install", "--quiet", *PEERS)

    return cached("peers", PEERS, install) / "bin" / program


def resource(kind: str, name: str, **spec: Any) -> dict[str, Any]:
    return {"apiVersion": "shunter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _resources(url: str) -> list[dict[str, Any]]:
    """Two profiled backends and a deadline, so that every call takes the whole planned path."""
    found = []
    for name, accuracy, price in (("large", 0.9, 1.0), ("small", 0.8, 0.1)):
        cost = {"inputPerMillionTokens": price, "outputPerMillionTokens": price}
        skill = {"skill": "write", "accuracy": accuracy, "samples": 400, "inputTokens": 20, "outputTokens": 7}
        speed = {"firstTokenSeconds": 0.05, "tokensPerSecond": 100}
        model = MODEL if name == "large" else name
        found += [
            resource(
                "ModelBackend", name, url=f"{url}/v1", model=model, cost=cost, concurrencyPerReplica=256
            ),
            resource("Profile", name, backend=name, speed=speed, skills=[skill]),
        ]
    steps = []
    for name, parents in GRAPH.items():
        said = [f"{{{{ steps.{parent}.output }}}}" for parent in parents]
        steps.append(
            {"name": name, "llm": {"skill": "write", "prompt": prompt(name, "{{ inputs.question }}", said)}}
        )
    shared = {"backends": ["large", "small"], "objective": {"deadline": "60s"}}
    outputs = [{"name": LAST, "value": f"steps.{LAST}.output"}]
    return [
        *found,
        resource("AgentWorkflow", "graph", steps=steps, outputs=outputs, **shared),
        resource("AgentWorkflow", "own", steps=[{"name": "reply", "llm": {"skill": "write"}}], **shared),
    ]
