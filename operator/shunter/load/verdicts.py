"""Pure: from routers' counts to the verdict on each of a workflow's promises.

The controller keeps these statuses for all routers together. A router with no controller keeps its own.
"""

from collections.abc import Iterable, Mapping

from shunter.load.sequential import ODDS_RATIOS, SequentialTest
from shunter.spec.formats.promises import PromiseCounts, Promised
from shunter.spec.kinds.audit import PromiseStatus

Statuses = dict[str, PromiseStatus]  # by step


def carried_over(before: Iterable[PromiseStatus], promises: Mapping[str, Promised]) -> Statuses:
    """A status for each of a bundle's promises. One whose terms have changed starts afresh."""
    known, statuses = {(status.step, status.terms): status for status in before}, {}
    for step, one in promises.items():
        stated = one.promise.model_dump(exclude={"judge"}) | {"step": step, "terms": one.terms}
        status = known.get((step, one.terms)) or PromiseStatus.model_validate(stated)
        statuses[step] = status.model_copy(update={"broken": status.broken or one.broken})
    return statuses


def to_roll_back(before: Iterable[PromiseStatus], promises: Mapping[str, Promised]) -> list[str]:
    """The steps whose promises are known to be broken, and that the bundle does not yet hold back."""
    broken = {(status.step, status.terms) for status in before if status.broken}
    return [step for step, one in promises.items() if not one.broken and (step, one.terms) in broken]


def counted(status: PromiseStatus, counts: PromiseCounts, *, tested: bool = True) -> PromiseStatus:
    """Counts that were made under other terms, or that come after the verdict, change nothing."""
    if status.broken or counts.terms != status.terms:
        return status
    audited = counts.agreed + counts.differed
    changes: dict[str, object] = {
        "audited": status.audited + audited,
        "differing": status.differing + counts.differed,
        "skipped": status.skipped + counts.skipped,
        "canary": status.canary.plus(counts.canary.totals),
        "control": status.control.plus(counts.control.totals),
    }
    if tested and audited:
        test = SequentialTest(status.max_disagreement, status.confidence)
        if len(status.stakes) == len(ODDS_RATIOS):
            test.samples, test.stakes = status.tested, tuple(status.stakes)
        broken = test.add(audited, counts.differed)
        # Winning stakes are of no more use, and can be too large for the API server to give back exactly.
        changes |= {"broken": broken, "tested": test.samples, "stakes": [] if broken else list(test.stakes)}
    return status.model_copy(update=changes)


def untested(status: PromiseStatus) -> PromiseStatus:
    """Its counts, with no verdict and no evidence."""
    return status.model_copy(update={"broken": False, "tested": 0, "stakes": []})


def describe(status: PromiseStatus) -> str:
    return (
        f'step "{status.step}" is back on {status.reference}, as its answers came to differ on more than the '
        f"promised {100 * status.max_disagreement:g}% of calls "
        f"({status.differing} of {status.audited} audited since the promise was made)"
    )
