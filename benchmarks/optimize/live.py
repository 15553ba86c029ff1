"""The whole loop on real models under llama.cpp: record an agent, optimise it, roll out, and roll back.

Prices are invented, in proportion to the models' sizes. The bad model is the smallest, deployed in the cheap
one's place with a chat template that loses what the user said.
"""

import argparse
import json
import re
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.common import positive, print_table, run
from benchmarks.optimize.agent import Agent, tickets
from shunter.spec.kinds.base import API_VERSION
from testbed import models, processes

SHUNTER = (sys.executable, "-m", "shunter")
MOST_RUNS_TO_NOTICE = 2000

_BROKEN_TEMPLATE = "<|im_start|>system\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Loop:
    def __init__(self, folder: Path, reference: str, steps: int) -> None:
        self.folder, self.port = folder, processes.free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.agent, self.tickets = Agent(f"{self.url}/v1", reference, steps), tickets()
        self.audits_all = False

    def cost_of(self, runs: int) -> float:
        """A ticket's, less any audits."""
        before = self._spent()
        for _ in range(runs):
            self.handle_next()
        return (self._spent() - before) / runs

    def promises(self) -> list[dict[str, Any]]:
        return list(json.loads(self.get("/v1/status")).get("promises", ()))

    def get(self, path: str) -> str:
        try:
            with _direct.open(self.url + path, timeout=60) as reply:
                return str(reply.read().decode())
        except OSError:
            return ""

    def handle_next(self) -> None:
        """If all calls are audited, it waits for that, or tickets would take the audits' processor."""
        before = self._audits()
        self.agent.handle(*next(self.tickets))
        if self.audits_all:  # a broken promise is audited no more
            processes.wait_until(lambda: self._audits() > before or not self.holds(), "an audit")

    def holds(self) -> bool:
        return all(promise["holds"] for promise in self.promises())

    def _audits(self) -> float:
        return self._total({"shunter_audits_total": 1})

    def _spent(self) -> float:
        return self._total({"shunter_cost_total": 1, "shunter_audit_cost_total": -1})

    def _total(self, signs: dict[str, int]) -> float:
        families = text_string_to_metric_families(self.get("/metrics"))
        return sum(signs.get(one.name, 0) * one.value for family in families for one in family.samples)


def measure(reference: str, cheap: str, runs: int, steps: int, limit: float, audit: float) -> dict[str, Any]:
    with TemporaryDirectory() as name, ExitStack() as stack, ExitStack() as cheap_server:
        (folder := Path(name, "manifests")).mkdir()
        servers = {
            "large": stack.enter_context(models.serve(reference)),
            "small": cheap_server.enter_context(models.serve(cheap)),
        }
        (folder / "fleet.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": [*_fleet(servers)]})
        )
        loop = Loop(folder, reference, steps)
        serving = (
            "serve",
            "-f",
            folder,
            "--data",
            Path(name, "data"),
            "--port",
            str(loop.port),
            "--record",
            "content",
        )
        router = stack.enter_context(processes.Daemon(*SHUNTER, *serving, log=Path(name, "serve.log")))
        router.wait_until(lambda: loop.get("/v1/status"), "shunter serve")
        before = loop.cost_of(runs)

        flags = ("--max-disagreement", str(limit), "--percent", "100", "--concurrency", "1", "-o", "json")
        command = ("optimize", "-f", folder, "--server", loop.url, "--out", folder, *flags)
        report = json.loads(processes.run(*SHUNTER, *command, cwd=Path(name)).stdout)
        text, audited = (folder / "app.yaml").read_text(), f"\nspec:\n  audit: {{percent: {audit}}}\n"
        (folder / "app.yaml").write_text(text.replace("\nspec:\n", audited, 1))
        router.wait_until(lambda: _serves(loop, folder), "the proposal to be served")
        loop.audits_all = audit >= 100 and any(step["to"] != step["from"] for step in report["steps"])
        after = loop.cost_of(max(5, runs // 2))
        held = loop.holds()

        cheap_server.close()
        (template := Path(name, "broken.jinja")).write_text(_BROKEN_TEMPLATE)
        stack.enter_context(models.serve(models.SMALL, port=servers["small"].port, template=template))
        moved = [step["name"] for step in report["steps"] if step["to"] != step["from"]]
        noticed = _runs_until_rolled_back(loop, moved) if moved else None
    print_table(
        f"{reference} against {cheap}, on {runs} recorded tickets, at a limit of {limit:g}",
        ["step", "to", "estimate", "upper", "self", "saving", "judge passed"],
        [
            [
                one["name"],
                one["description"],
                *one["disagreement"].values(),
                one["saving"],
                (one["judge"] or {}).get("passed"),
            ]
            for one in report["steps"]
        ],
    )
    return {
        "moved": moved,
        "predicted_saving": report["saving"],
        "measured_saving": 1 - after / before,
        "measuring_in_tickets": report["spent"] / before,
        "held_until_the_swap": held,
        "tickets_to_roll_back": noticed,
    }


def _serves(loop: Loop, folder: Path) -> bool:
    planned = json.loads(processes.run(*SHUNTER, "plan", "-f", folder, "-o", "json").stdout)
    served = json.loads(loop.get("/v1/status"))["workflows"]
    return any(workflow["revision"] in json.dumps(planned) for workflow in served)


def _runs_until_rolled_back(loop: Loop, steps: list[str]) -> int | None:
    """Until the first of them is. A bad model may happen to answer another as the reference does."""
    for count in range(1, MOST_RUNS_TO_NOTICE + 1):
        loop.handle_next()
        if not all(promise["holds"] for promise in loop.promises() if promise["step"] in steps):
            return count
    return None


def _fleet(servers: dict[str, models.ModelServer]) -> Iterator[dict[str, Any]]:
    for name, server in servers.items():
        size = re.search(r"-([\d.]+)([MB])-", server.model)
        assert size is not None
        price = float(size[1]) / (1000 if size[2] == "M" else 1)
        cost = {"inputPerMillionTokens": price, "outputPerMillionTokens": 4 * price}
        spec = {"url": server.base_url, "model": server.model, "engine": "llamacpp", "cost": cost}
        yield {"apiVersion": API_VERSION, "kind": "ModelBackend", "metadata": {"name": name}, "spec": spec}


def main() -> None:
    sizes = ("SmolLM2-1.7B-Instruct", models.LARGE, models.SMALL)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.optimize.live", description=__doc__)
    parser.add_argument("--reference", choices=sizes, default=sizes[0])
    parser.add_argument("--cheap", choices=sizes, default=sizes[1])
    parser.add_argument("--runs", type=positive, default=40, help="tickets to record")
    parser.add_argument("--steps", type=int, choices=(1, 2, 3), default=1, help="of the agent")
    parser.add_argument("--max-disagreement", type=float, default=0.1)
    parser.add_argument("--audit", type=float, default=25, metavar="PERCENT", help="of calls")
    given = parser.parse_args()
    run(
        lambda: measure(
            given.reference, given.cheap, given.runs, given.steps, given.max_disagreement, given.audit
        )
    )


if __name__ == "__main__":
    main()
