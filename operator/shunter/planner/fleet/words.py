"""Why a fleet gets its replicas. It names no workflow, which may be another team's."""

from shunter.planner.fleet.problem import FleetProblem, Sizing


def explained(problem: FleetProblem, sizing: Sizing, fleet: str) -> str:
    supply, count = problem.supplies[fleet], sizing.replicas[fleet]
    gpus = sum(problem.supplies[name].gpus * replicas for name, replicas in sizing.replicas.items())
    if sizing.peak[fleet] > 1e-6:
        busy, peak = sizing.busy[fleet], sizing.peak[fleet]
        use = f"workflows are to fill {busy:.1f} of its slots, and {peak:.1f} in bursts"
    elif sizing.losses:
        use = "no workflow gains enough from it"
    else:
        use = "no workflow with a maxQualityLoss has traffic"
    clauses = [f"the fleet's plan, of {gpus} GPUs in all, gives it {count}: {use}"]
    if supply.other >= 0.05:
        clauses.append(f"other callers fill {supply.other:.1f} slots")
    if short := len(sizing.short):
        clauses.append(
            f"{short} of {len(sizing.losses)} workflows pass their maxQualityLoss, for lack of replicas"
        )
    elif sizing.losses:
        clauses.append(f"no workflow loses over {max(0.0, *sizing.losses.values()):.3f} of quality")
    return "; ".join(clauses)
