"""Thresholds, and the comparison with an earlier report. A limit that cannot be checked has not been met."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

from shunter.quality.evaluation.intervals import paired
from shunter.quality.evaluation.results import ALL, FORMAT, UNSTATED, Estimate, Gate, Report
from shunter.quality.evaluation.summary import by_language
from shunter.runtime.errors import FatalError
from shunter.spec import data
from shunter.spec.manifests.sources import read_text

DEFAULT_MAX_DROP = 0.02
MAX_REPORT_BYTES = 512 * 2**20
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Thresholds:
    min_score: float | None = None
    min_consistency: float | None = None
    max_loss: float | None = None
    max_drop: float = DEFAULT_MAX_DROP
    baseline: Report | None = None


def read_report(path: str) -> Report:
    try:
        content = data.loads(read_text(path, MAX_REPORT_BYTES).encode())
        if content["kind"] == Report.model_fields["kind"].default and content["format"] != FORMAT:
            raise FatalError(f"{path}: it has format {content['format']} and this release reads {FORMAT}")
        return Report.model_validate(content)
    except (ValueError, LookupError, TypeError):
        raise FatalError(f"{path}: it is not a JSON report of shunter eval") from None


def gated(report: Report, limits: Thresholds) -> Report:
    groups, gates, notes = report.languages, list[Gate](), list(report.notes)
    if limits.min_score is not None:
        gates += _held(
            "min-score", "the score", {t: g.score for t, g in groups.items()}, limits.min_score, -1
        )
    if limits.min_consistency is not None:
        rates = {tag: c.rate for tag, group in groups.items() if (c := group.consistency).rate or c.unknown}
        gates += _held("min-consistency", "language consistency", rates, limits.min_consistency, -1)
    if limits.max_loss is not None:
        unscored = dict.fromkeys(tag for tag, group in groups.items() if tag != UNSTATED and not group.score)
        losses = unscored | {tag: loss.total for tag, loss in report.losses.items()}
        gates += _held("max-loss", "the loss against English", losses, limits.max_loss, 1)
    changes = {}
    if baseline := limits.baseline:
        changes = _changes(report, baseline)
        drops = {tag: change.model_copy(update={"mean": 0 - change.mean}) for tag, change in changes.items()}
        gates += _held("max-drop", "the drop since the baseline", drops, limits.max_drop, 1)
        now, before = (
            {case.id for case in each.cases if case.score is not None} for each in (report, baseline)
        )
        if now != before:
            notes.append(
                f"Only the {len(now & before)} cases in both reports were compared: "
                f"{len(now - before)} are new, and {len(before - now)} are gone."
            )
    passed = all(gate.passed for gate in gates)
    return report.model_copy(update={"gates": gates, "changes": changes, "notes": notes, "passed": passed})


def _held(
    name: str, what: str, figures: Mapping[str, Estimate | None], limit: float, way: int
) -> Iterator[Gate]:
    """`way` is 1 for a ceiling and -1 for a floor."""
    if not figures:
        yield Gate(name=name, passed=False, message=f"no case shows {what}")
    for tag, figure in figures.items():
        passed = figure is not None and way * (figure.mean - limit) <= _ROUNDING
        value = "unknown" if figure is None else f"{figure.mean:.3f}"
        message = f"{what} is {value}, and the {'most' if way > 0 else 'least'} allowed is {limit:g}"
        yield Gate(name=f"{name} {tag}", passed=passed, message=message)


def _changes(report: Report, baseline: Report) -> dict[str, Estimate]:
    before = {case.id: case.score for case in baseline.cases}
    changes, by_item = {}, defaultdict(list)
    for tag, cases in by_language(report.cases).items():
        moves = []
        for case in cases:
            if case.score is not None and (earlier := before.get(case.id)) is not None:
                moves.append(case.score - earlier)
                by_item[case.item].append(moves[-1])
        if moves:
            changes[tag] = paired(moves)
    if len(changes) > 1:
        changes[ALL] = paired([fmean(moves) for moves in by_item.values()])
    return changes
