"""The demo's story: record an agent, optimise it, roll that out, and roll back when the cheap model fails.

All that it prints is read back from the router or comes from `shunter optimize`. No part waits on a clock.
"""

import asyncio
import io
import json
import shutil
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console

from shunter.cli.demo import agent
from shunter.cli.demo.stage import manifests
from shunter.cli.inspection.views import show_promises, show_sides
from shunter.cli.local.server import LocalServer
from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.quality.optimizing.command import optimize
from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.settings import Settings
from shunter.quality.optimizing.views import saving, terminal, words
from shunter.quality.router import Router
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.simulation.mock import settings as simulated
from shunter.simulation.mock.server import Simulator
from shunter.spec.formats.promises import PromiseState
from shunter.spec.formats.recording import Recording
from shunter.spec.formats.status import STATUS_PATH, Overview
from shunter.spec.kinds.workflow import Capture

RECORDED_RUNS, ROLLED_OUT_RUNS, RUNS_AFTER = 100, 60, 20
PERCENT = 50
AT_ONCE = 10
MOST_BAD_RUNS = 3000  # the audit draws by chance, and usually needs under a tenth of these


@dataclass
class Story:
    console: Console
    folder: Path  # that the router serves
    server: LocalServer
    router: Router
    small: Simulator
    runs: int = 0

    def heading(self, text: str) -> None:
        self.console.print()
        self.console.rule(text, align="left")

    async def traffic(self, runs: int) -> None:
        application = agent.Agent(self.router.session, f"{self.router.url}/v1")
        for _ in range(runs // AT_ONCE):
            await asyncio.gather(*map(application.handle, range(self.runs, self.runs + AT_ONCE)))
            self.runs += AT_ONCE

    async def promises(self) -> list[PromiseState]:
        await self.server.catalog.keep_promises()  # as it does twice a second, so that no count lags
        return (await self.router.read(Overview, "GET", STATUS_PATH)).promises

    async def record(self) -> None:
        self.heading("Record: only the agent's base URL changes")
        self.console.print("$ shunter serve -f fleet --record content\n", style="bold")
        await self.traffic(RECORDED_RUNS)
        self.console.print(
            f"The agent handled {self.runs} tickets. For each it asked large to classify it, to call a tool "
            "that finds the order, and to work out a refund. Its system prompts vary, and no call has a tag."
        )

    async def optimise(self, out: Path, *, kept: bool) -> Report:
        self.heading("Optimise: one command finds the steps, and tries them on the cheaper model")
        self.console.print(f"$ shunter optimize -f fleet --out proposal --percent {PERCENT}\n", style="bold")
        settings = Settings(out, percent=PERCENT, concurrency=8, resume=self.folder / "answers.jsonl")
        # A terminal gets bars that vanish. Lines of progress would stay, and bury the story.
        with redirect_stderr(sys.stderr if sys.stderr.isatty() else io.StringIO()):
            found = await optimize(Workspace.read([str(self.folder)]), self.router, settings)
        for number in (signal.SIGINT, signal.SIGTERM):  # the job took these, and the demo goes on
            asyncio.get_running_loop().remove_signal_handler(number)
        terminal.show_report(self.console, report := saving.with_reports(found, out))
        if kept:
            terminal.show_files(self.console, report)
        else:
            self.console.print("It wrote manifests and report.html; `shunter demo --out DIR` keeps them.")
        return report

    async def roll_out(self, report: Report) -> list[PromiseState]:
        self.heading(f"Roll out: {PERCENT}% of runs are the canary, and the rest are the control")
        self.console.print("$ cp proposal/*.yaml fleet && shunter status --server ...\n", style="bold")
        for file in saving.manifests_of(report):
            shutil.copy(file, self.folder)
        await self.server.reload()
        await self.traffic(ROLLED_OUT_RUNS)
        show_sides(self.console, promises := await self.promises())
        canary = sum(one.canary.cost_per_call or 0 for one in promises)
        control = sum(one.control.cost_per_call or 0 for one in promises)
        self.console.print(f"Measured live, a canary run cost {words.percent(1 - canary / control)} less.")
        return promises

    async def fail(self, report: Report) -> dict[str, Any]:
        self.heading("Roll back: the small model is swapped for a bad one, and Shunter is not told")
        self.small.responder, start = agent.bad_model, self.runs
        moved = {step.name for step in report.steps if step.to == "small"}
        while any(one.holds and one.step in moved for one in await self.promises()):
            if self.runs - start >= MOST_BAD_RUNS:
                raise FatalError(f"the audit had not caught the bad model after {MOST_BAD_RUNS} runs")
            await self.traffic(AT_ONCE)
        await self.server.catalog.keep_promises()  # a verdict shows a moment before its plan is served
        needed, received = self.runs - start, self.small.received
        await self.traffic(RUNS_AFTER)
        after = self.small.received - received
        show_promises(self.console, promises := await self.promises())
        self.console.print(
            f"The router audits a sample of live calls against large. Within {needed} runs it had put those "
            f"steps back on large by itself. In the next {RUNS_AFTER} runs, small got {after} calls."
        )
        return {"runs": needed, "smallCallsAfter": after, "promises": _as_json(promises)}


async def tell_story(console: Console, out: Path | None) -> dict[str, Any]:
    console.print(
        "The router, the recorder and the commands are real. The two models are SIMULATED: their answers "
        "are scripted and their prices invented, so the figures say nothing of real ones."
    )
    async with _staged(console) as story:
        await story.record()
        report = await story.optimise(out or story.folder.with_name("proposal"), kept=out is not None)
        rollout = await story.roll_out(report)
        rollback = await story.fail(report)
        story.heading("The rest of Shunter: a workflow that the router runs itself")
    kept = report if out else report.model_copy(update={"files": []})
    return {"report": kept.model_dump(mode="json"), "rollout": _as_json(rollout), "rollback": rollback}


def _as_json(promises: list[PromiseState]) -> list[dict[str, Any]]:
    return [one.model_dump(mode="json") for one in promises]


@asynccontextmanager
async def _staged(console: Console) -> AsyncIterator[Story]:
    scripts = {"large": agent.large_model, "small": agent.small_model}
    models = {name: Simulator(simulated.Settings(model=name), script) for name, script in scripts.items()}
    fleet = [one for one in manifests() if one["kind"] == "ModelBackend"]
    async with AsyncExitStack() as stack:
        for backend in fleet:
            app = models[backend["metadata"]["name"]].app()
            port = await stack.enter_async_context(listening(app, "127.0.0.1", 0))
            backend["spec"]["url"] = f"http://127.0.0.1:{port}/v1"
        (folder := Path(stack.enter_context(TemporaryDirectory()), "fleet")).mkdir()
        (folder / "fleet.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": fleet}))
        server = LocalServer([str(folder)], recording=Recording(Capture(content=True)))
        url = await stack.enter_async_context(server.serving(0))
        router = Router(await stack.enter_async_context(new_session()), url)
        yield Story(console, folder, server, router, models["small"])
