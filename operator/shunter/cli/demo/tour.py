"""The demo's script. Every run goes over HTTP through the router, and all that it prints is read back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console

from shunter.cli.demo.burst import HOLD_SECONDS, ride_out_burst
from shunter.cli.demo.stage import Stage, staged
from shunter.cli.local.server import LocalServer
from shunter.cli.local.views import show_plan, show_preview, show_run
from shunter.engine.workspace import Workspace
from shunter.load.traffic import Traffic
from shunter.models.http import new_session
from shunter.planner.report import report
from shunter.quality.router import Router
from shunter.runtime.printing import printable

PARCEL = {"message": "Where is my parcel? Shipping is late.", "order_id": "A-1001"}
CHARGE = {"message": "My billing statement shows the same charge twice."}
TIGHT_BUDGET = 0.0004


@dataclass
class Tour:
    console: Console
    stage: Stage
    router: Router
    plans: list[dict[str, Any]] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)
    burst: dict[str, list[dict[str, Any]]] | None = None

    def heading(self, text: str) -> None:
        self.console.print()
        self.console.rule(text, align="left")

    def plan(self) -> None:
        workspace = Workspace.read([str(self.stage.path)])
        self.plans.append(report(workspace.compile(workspace.workflows())[0])["plans"][0])
        show_plan(self.console, self.plans[-1])

    async def run(self, inputs: dict[str, str], outputs: list[str]) -> None:
        self.console.print(f'Asking for {" + ".join(outputs)} of "{inputs["message"]}"\n')
        self.runs.append(await self.ask(inputs, outputs))
        show_run(self.console, self.runs[-1])

    async def ask(
        self, inputs: dict[str, str], outputs: list[str], *, dry_run: bool = False
    ) -> dict[str, Any]:
        body = {"inputs": {"order_id": "A-1002"} | inputs, "outputs": outputs, "dryRun": dry_run}
        return await self.router.send("POST", "/v1/workflows/support/runs", body, None)


async def take_tour(
    console: Console, servers: Sequence[str], models: Sequence[str], api_key: str | None
) -> dict[str, Any]:
    async with staged(servers, models, api_key) as stage:
        server = LocalServer([str(stage.path)])
        server.catalog.traffic = Traffic(hold_seconds=HOLD_SECONDS)
        async with server.serving(0) as url, new_session() as session:
            tour = Tour(console, stage, Router(session, url))
            _introduce(console, stage)
            tour.heading("1. The planner spends the budget where it buys most")
            tour.plan()
            tour.heading("2. Only the steps behind the outputs asked for run")
            await tour.run(PARCEL, ["topic"])
            tour.heading("3. A branch runs only if its condition holds")
            await tour.run(CHARGE, ["reply"])
            console.print()
            await tour.run(PARCEL, ["reply", "summary"])
            console.print("\nA dry run for the reply says what would run, and calls nothing\n")
            forecast = await tour.ask(PARCEL, ["reply"], dry_run=True)
            show_preview(console, forecast)
            objective = dict(stage.workflow["objective"])
            if "maxCost" in stage.workflow["objective"]:
                tour.heading(f"4. Lowering maxCost to {TIGHT_BUDGET} moves steps, with no restart")
                stage.workflow["objective"]["maxCost"] = TIGHT_BUDGET
                stage.save()
                await server.reload()
                tour.plan()
                await tour.run(PARCEL, ["reply"])
            if stage.simulated:  # a burst is not for other people's servers
                tour.heading("5. Back on the first budget, a burst changes the tier, and then it returns")
                stage.workflow["objective"] = objective
                stage.save()
                await server.reload()
                tour.burst = await ride_out_burst(console, lambda: tour.ask(CHARGE, ["reply"]))
    steps = [step["status"] for run in tour.runs for step in run["steps"]]
    spared = sum(status in ("notDemanded", "skipped") for status in steps)
    scope = f"Over the first {len(tour.runs)} runs"
    console.print(f"\n{scope}, {spared} of {len(steps)} steps were not needed and did not run.")
    return {
        "simulated": stage.simulated,
        "plans": tour.plans,
        "runs": tour.runs,
        "dryRun": forecast,
        "burst": tour.burst,
    }


def _introduce(console: Console, stage: Stage) -> None:
    if stage.simulated:
        console.print(
            "The planner and router are real. The two backends are SIMULATED and give scripted answers."
        )
    else:
        for role in stage.workflow["backends"]:
            backend = stage.spec("ModelBackend", role)
            console.print(printable(f"Backend {role} is {backend['model']} at {backend['url']}"))
    console.print("Prices and Profiles are invented for the demo; they were not measured.")
