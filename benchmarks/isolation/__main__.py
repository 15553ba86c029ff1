"""A steady light caller beside each kind of heavy one, at the router's limits and at a tenth of them."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvloop

from benchmarks import common
from benchmarks.isolation.heavy import ANSWERED, FAILED
from benchmarks.isolation.kinds import KINDS
from benchmarks.isolation.trial import Bench, Effort, Trial
from benchmarks.overhead.contestants import Stage

FLOOR_SECONDS, FLOOR_MIB = 0.05, 10  # below these, a tenth's cost is mostly noise

_HEADINGS = (
    "Kind",
    "Size",
    "Stall, ms",
    "Light failed",
    "CPU, s",
    "Added MiB",
    "Peak MiB",
    "Growth",
    "Heavy",
)


def main() -> None:
    parser = common.new_parser("isolation", __doc__, "not used: this benchmark needs no data")
    parser.add_argument("--only", action="append", choices=KINDS, metavar="KIND", help=", ".join(KINDS))
    flags = parser.parse_args()
    effort = Effort(hold_seconds=15, patience_seconds=120) if flags.full else Effort()
    common.run(lambda: measure(effort, flags.only or KINDS))


def measure(effort: Effort, kinds: Iterable[str]) -> dict[str, Any]:
    found: dict[str, list[Trial]] = {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stage = Stage(Path(folder), stack)
        quick, busy = stage.backend(), stage.module("busy", "isolation.backend")
        for name in kinds:
            with tempfile.TemporaryDirectory() as own, ExitStack() as running:
                bench = Bench(Stage(Path(own), running), KINDS[name], quick, busy, effort)
                found[name] = uvloop.run(bench.trials())
    title = (
        f"A router is killed past {effort.cap_mib:g} MiB, or after {effort.patience_seconds:g} s of a load"
    )
    common.print_table(title, _HEADINGS, (row for name in found for row in _rows(name, found[name])))
    trials = [trial for pair in found.values() for trial in pair]
    outcomes = sum((trial.outcomes for trial in trials), Counter[str]())
    return {
        "worst_stall_ms": max(trial.stall_ms for trial in trials),
        "light_failed": sum(trial.light_failed for trial in trials),
        "growth_10x": max(filter(None, map(growth, found.values())), default=None),
        "peak_rss_mib": max(trial.peak_mib for trial in trials),
        "heavy_answered": outcomes[ANSWERED],
        "heavy_refused": outcomes.total() - outcomes[ANSWERED] - outcomes[FAILED],
        "heavy_failed": outcomes[FAILED],
        "routers_killed": sum(bool(trial.killed) for trial in trials),
    }


def growth(trials: Sequence[Trial]) -> float | None:
    if len(trials) < 2:
        return None
    tenth, full = trials
    return max(
        full.cpu_seconds / max(tenth.cpu_seconds, FLOOR_SECONDS),
        full.added_mib / max(tenth.added_mib, FLOOR_MIB),
    )


def _rows(name: str, trials: Sequence[Trial]) -> Iterable[Sequence[object]]:
    for size, grown, trial in zip(("tenth", "full"), (None, growth(trials)), trials, strict=False):
        said = ", ".join(
            f"{count} {outcome}" if outcome in (ANSWERED, FAILED) else f"{count} refused ({outcome})"
            for outcome, count in sorted(trial.outcomes.items())
        )
        costs = (trial.cpu_seconds, trial.added_mib, trial.peak_mib, grown)
        ending = f"; killed, {trial.killed}" if trial.killed else ""
        yield name, size, trial.stall_ms, trial.light_failed, *costs, said + ending


if __name__ == "__main__":
    main()
