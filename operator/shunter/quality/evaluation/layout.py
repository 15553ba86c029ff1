"""A report's tables, as the terminal and the page both show them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shunter.quality.evaluation.results import ALL, ELSEWHERE, UNSTATED, Estimate, Group, Report


@dataclass(frozen=True)
class Cell:
    text: str = "-"
    detail: str = ""
    heat: float | None = None  # from 0, which is good, to 1
    anchor: str = ""  # of a case on the page


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: dict[str, list[Cell]]  # by the first column


def tables(report: Report) -> Iterator[Table]:
    everything = {ALL: report.overall} if len(report.languages) > 1 else {}
    yield _by_language(report, report.languages | everything)
    if list(report.domains) != [UNSTATED]:
        totals = {name: group.score for name, group in report.domains.items() if group.score}
        yield _scores("Score by domain", report.domain_scores | ({ALL: totals} if everything else {}), totals)
    if report.steps:
        by_step = report.step_scores | ({ALL: report.steps} if everything else {})
        yield _scores("Score by step, where it was reached", by_step, report.steps)
    shares = {tag: loss.steps for tag, loss in report.losses.items() if loss.paired}
    if steps := [name for name in (*report.steps, ELSEWHERE) if any(name in own for own in shares.values())]:
        rows = {
            tag: [Cell(f"{own.get(name, 0):+z.2f}", heat=max(0, own.get(name, 0))) for name in steps]
            for tag, own in shares.items()
        }
        yield Table("Loss against English, by the step at which it arises", ["language", *steps], rows)


def _by_language(report: Report, groups: Mapping[str, Group]) -> Table:
    columns = {
        "passed": {tag: Cell(f"{group.passed}/{group.cases}") for tag, group in groups.items()},
        "score": {tag: _share(group.score) for tag, group in groups.items()},
        "loss against English": {tag: _difference(loss.total, 1) for tag, loss in report.losses.items()},
        "since baseline": {tag: _difference(change, -1) for tag, change in report.changes.items()},
        "right/wrong/unknown language": {
            tag: Cell(f"{c.right}/{c.wrong}/{c.unknown}", heat=1 - c.rate.mean if c.rate else None)
            for tag, group in groups.items()
            if (c := group.consistency).right or c.wrong or c.unknown
        },
        "judge passed": {tag: _share(group.judge.passed) for tag, group in groups.items() if group.judge},
    }
    shown = {heading: cells for heading, cells in columns.items() if cells}
    rows = {tag: [cells.get(tag, Cell()) for cells in shown.values()] for tag in groups}
    return Table("By language, with 95% intervals", ["language", *shown], rows)


def summary_lines(report: Report) -> Iterator[str]:
    if len(layers := report.overall.layers) > 1:
        scores = (f"{name} {score.mean:.2f} on {score.samples} cases" for name, score in layers.items())
        yield f"Where runs succeeded, the layers scored: {', '.join(scores)}."
    if judge := report.overall.judge:
        same, kappa = judge.agreement, "undefined" if judge.kappa is None else f"{judge.kappa:.2f}"
        agreed = (
            f"agrees with the checks on {same.mean:.0%} of {same.samples} cases" if same else "decided none"
        )
        yield f"The judge {agreed} (kappa {kappa}), and left {judge.undecided} undecided."


def _scores(title: str, scores: Mapping[str, Mapping[str, Estimate]], columns: Mapping[str, object]) -> Table:
    rows = {tag: [_share(own.get(name)) for name in columns] for tag, own in scores.items()}
    return Table(title, ["language", *columns], rows)


def _share(figure: Estimate | None) -> Cell:
    if figure is None:
        return Cell()
    return Cell(
        f"{figure.mean:.2f}", f"{figure.low:.2f}–{figure.high:.2f} n={figure.samples}", 1 - figure.mean
    )


def _difference(figure: Estimate, bad: int) -> Cell:
    return Cell(
        f"{figure.mean:+z.2f}", f"{figure.low:+z.2f} to {figure.high:+z.2f}", max(0, bad * figure.mean)
    )
