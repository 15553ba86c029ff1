"""Draws panels over one time axis, or dots, as an SVG that needs no script, font or other file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, TOP = 960, 56, 190, 58
PANEL, GAP = 104, 44
_SPAN = WIDTH - LEFT - RIGHT
_LEGEND_ROWS = 7
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


@dataclass(frozen=True)
class Series:
    label: str | None
    colour: str
    values: Sequence[float | None]  # one for each equal slice of the time; None leaves a gap
    dashed: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    series: Sequence[Series]
    shares: bool = False  # values run from 0 to 1
    stacked: bool = False


def _opening(title: str, height: int) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" '
        'font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="11" fill="#333">',
        f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="#fff"/>',
        _text(LEFT, 24, title, 'font-size="15" font-weight="bold"'),
    ]


def draw(title: str, seconds: float, panels: Sequence[Panel]) -> str:
    parts = _opening(title, TOP + len(panels) * (PANEL + GAP) - 8)
    for at, panel in enumerate(panels):
        parts += [
            f'<g transform="translate({LEFT} {TOP + at * (PANEL + GAP)})">',
            *_panel(panel, seconds),
            "</g>",
        ]
    return "\n".join([*parts, "</svg>\n"])


def _panel(panel: Panel, seconds: float) -> Iterator[str]:
    highest = max((value or 0 for series in panel.series for value in series.values), default=0)
    top = 1.0 if panel.shares else _round_up(highest)
    yield _text(0, -8, panel.title, 'font-size="12" font-weight="bold"')
    for share in (0, 0.5, 1):
        y = PANEL * (1 - share)
        yield f'<path d="M0 {y:g}H{_SPAN}" stroke="#ddd"/>'
        yield _text(-6, y + 4, f"{share:.0%}" if panel.shares else f"{top * share:,g}", 'text-anchor="end"')
    step = next((step for step in _TIME_STEPS if seconds / step <= 10), _TIME_STEPS[-1])
    size, unit = (3600, "h") if step >= 3600 else (60, "min") if step >= 60 else (1, "s")
    for at in range(0, int(seconds) + 1, step):
        yield _text(
            at / seconds * _SPAN, PANEL + 14, f"{at // size} {unit}", 'text-anchor="middle" fill="#777"'
        )
    yield from _areas(panel.series) if panel.stacked else (_line(series, top) for series in panel.series)
    labelled = [(series.label, series.colour) for series in panel.series if series.label]
    for row, (label, colour) in enumerate(labelled):
        if row == _LEGEND_ROWS - 1 and len(labelled) > _LEGEND_ROWS:
            yield _text(_SPAN + 30, row * 15 + 9, f"and {len(labelled) - row} more")
            break
        yield f'<rect x="{_SPAN + 14}" y="{row * 15}" width="10" height="10" fill="{colour}"/>'
        yield _text(_SPAN + 30, row * 15 + 9, label if len(label) <= 24 else f"{label[:11]}…{label[-12:]}")


def _line(series: Series, top: float) -> str:
    width, moves, previous = _SPAN / len(series.values), [], None
    for at, value in enumerate(series.values):
        if value is not None:
            y = PANEL * (1 - value / top)
            moves.append(
                f"M{at * width:.1f} {y:.1f}" if previous is None else f"V{y:.1f}" * (value != previous)
            )
            if at + 1 == len(series.values) or series.values[at + 1] != value:
                moves.append(f"H{(at + 1) * width:.1f}")
        previous = value
    dashes = ' stroke-dasharray="4 3"' * series.dashed
    return f'<path d="{"".join(moves)}" fill="none" stroke="{series.colour}" stroke-width="1.4"{dashes}/>'


def _areas(stack: Sequence[Series]) -> Iterator[str]:
    floors = [0.0] * len(stack[0].values) if stack else []
    for series in stack:
        width, boxes = _SPAN / len(floors), []
        for at, value in enumerate(series.values):
            if value:
                y = PANEL * (1 - floors[at])
                boxes.append(
                    f"M{at * width:.1f} {y:.1f}v{-PANEL * value:.1f}H{(at + 1) * width:.1f}V{y:.1f}z"
                )
                floors[at] += value
        yield f'<path d="{"".join(boxes)}" fill="{series.colour}" shape-rendering="crispEdges"/>'


def _round_up(value: float) -> float:
    if value < 2:
        return 2.0
    scale = 10.0 ** math.floor(math.log10(value))
    return next(scale * step for step in (1.2, 1.6, 2, 4, 6, 8, 10, 12) if scale * step > value)


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'


@dataclass(frozen=True)
class Dot:
    x: int
    share: float
    filled: bool
    label: str
    chosen: bool = False  # its label is printed, and the others' show on hovering


def scatter(title: str, unit: str, dots: Sequence[Dot]) -> str:
    """Shares against a count. Both axes cover only the dots' range."""
    height, left, right = 3 * PANEL, min(dot.x for dot in dots) - 1, max(dot.x for dot in dots) + 1
    low, high = min(dot.share for dot in dots), max(dot.share for dot in dots)
    low, high = max(0.0, math.floor(low * 50 - 0.2) / 50), min(1.0, math.ceil(high * 50 + 0.2) / 50)
    parts = [f'<g transform="translate({LEFT} {TOP})">']
    for share in (0, 0.25, 0.5, 0.75, 1):
        y = height * (1 - share)
        parts.append(f'<path d="M0 {y:g}H{_SPAN}" stroke="#ddd"/>')
        parts.append(_text(-6, y + 4, f"{low + share * (high - low):.1%}", 'text-anchor="end"'))
    for count in range(max(0, left), right + 1, math.ceil((right - left) / 10)):
        x = (count - left) / (right - left) * _SPAN
        parts.append(_text(x, height + 16, f"{count} {unit}", 'text-anchor="middle" fill="#777"'))
    for dot in sorted(dots, key=lambda dot: dot.chosen):
        x, y = (dot.x - left) / (right - left) * _SPAN, height * (high - dot.share) / (high - low)
        colour = "#d55e00" if dot.chosen else "#0072b2"
        parts.append(
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" stroke="{colour}" stroke-width="1.5" '
            f'fill="{colour if dot.filled else "#fff"}"><title>{escape(dot.label)}</title></circle>'
        )
        parts += [_text(x + 9, y + 16, dot.label, f'fill="{colour}"')] * dot.chosen
    return "\n".join([*_opening(title, TOP + height + GAP), *parts, "</g></svg>\n"])
