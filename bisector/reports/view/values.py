"""Present measured values and their steps, in words and as a chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten

from bisector.findings import Finding, Measured, Stage, Step
from bisector.text import one_line, short

WIDTH, HEIGHT = 760, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 730, 30, 210
_MOST_ROWS = 16


def value_text(value: float | str, unit: str | None, digits: int = 4) -> str:
    if isinstance(value, str):
        return value
    if unit == "B":
        return f"{value / 2**20:,.1f} MB"
    return f"{value:.3g} s" if unit == "s" else f"{value:.{digits}g}"


def digits_for(finding: Finding) -> int:
    """Return how many digits it takes to tell the two sides of every step apart."""
    sides = [(s.before, s.after) for s in finding.steps]
    apart = (
        n for n in range(4, 18) if all(len({value_text(v, None, n) for v in s}) > 1 for s in sides)
    )
    return next(apart, 17)


def change_text(step: Step) -> str:
    if isinstance(step.before, str) or isinstance(step.after, str) or not step.before:
        return ""
    change = (step.after - step.before) / abs(step.before)
    return f"{change:+,.0%}" if abs(change) >= 0.02 else f"{100 * change:+.2g}%"


def step_facts(finding: Finding) -> Iterator[tuple[str, str]]:
    digits = digits_for(finding)
    for step in finding.steps:
        place = f"{short(step.last_good)} -> {short(step.first_bad)}"
        if finding.measure == "output":
            yield "step", place
            for before, after in zip(
                *(str(s).split("\n") for s in (step.before, step.after)), strict=False
            ):
                yield from (("was", before or "(no such line)"), ("now", after or "(no such line)"))
            continue
        before, after = (value_text(v, finding.unit, digits) for v in (step.before, step.after))
        share = "" if step.share is None else f"{step.share:.0%} of the whole change"
        sizes = ", ".join(filter(None, [change_text(step), share]))
        text = f"{place}: {before} -> {after}"
        yield "step", f"{text} ({sizes})" if sizes else text


def table(finding: Finding) -> list[str]:
    """Tabulate the values of the stage that has the steps, or else of the first that has any."""
    sides = {label for step in finding.steps for label in (step.last_good, step.first_bad)}
    stages = [m for s in finding.stages if (m := [c for c in s.candidates if c.measured])]
    rows = max(stages, key=lambda own: sides <= {row.label for row in own}, default=[])
    stride, digits = len(rows) // _MOST_ROWS + 1, digits_for(finding)
    cells = [("", finding.measure or "", "interval", "trials", "")]
    for at, row in enumerate(rows):
        if (own := row.measured) and (at % stride == 0 or row.label in sides or row is rows[-1]):
            value, low, high = (
                value_text(v, finding.unit, digits) for v in (own.value, own.low, own.high)
            )
            steps = [f"step {change_text(s)}" for s in finding.steps if s.first_bad == row.label]
            interval = f"{low} to {high}" if low != high else ""
            cells.append(
                (one_line(short(row.label)), value, interval, str(own.trials), "".join(steps))
            )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return lines if rows else []


@dataclass(frozen=True)
class ChartPoint:
    x: float
    y: float
    low: float
    high: float
    label: str  # empty where its neighbour's would cover it
    text: str
    off_scale: str = ""


@dataclass(frozen=True)
class Chart:
    points: list[ChartPoint]
    ticks: list[tuple[float, str]]
    steps: list[tuple[float, str]]
    box = _LEFT, _TOP, _RIGHT, _BOTTOM
    size = WIDTH, HEIGHT


def chart(finding: Finding, stage: Stage) -> Chart | None:
    measured = {at: c.measured for at, c in enumerate(stage.candidates) if c.measured}
    numbers = [v for m in measured.values() for v in (m.low, m.high) if not isinstance(v, str)]
    if not numbers:
        return None
    low, high = min(numbers), max(numbers)
    # Times and sizes start from zero, so that the heights show their ratio.
    margin = (high - low) / 10 or abs(high) / 10 or 1
    low, high = 0 if finding.unit else low - margin, high + margin
    places = {c.label: at for at, c in enumerate(stage.candidates)}
    digits = digits_for(finding)

    def x(at: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (at + 0.5) / len(stage.candidates), 1)

    def y(value: float | str) -> float:
        share = 1 if isinstance(value, str) else (value - low) / ((high - low) or 1)
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    steps = [s for s in finding.steps if {s.last_good, s.first_bad} <= places.keys()]
    # A later stage looks inside a step, and the step's mark would not fall where its own change is.
    spans = {s: sorted((places[s.last_good], places[s.first_bad])) for s in steps}
    steps = [s for s, (start, end) in spans.items() if not any(start < at < end for at in measured)]
    labelled: list[int] = []
    for at in [*(places[side] for s in steps for side in (s.first_bad, s.last_good)), *measured]:
        if all(abs(x(at) - x(other)) > 18 for other in labelled):
            labelled.append(at)

    def point(at: int, own: Measured) -> ChartPoint:
        label = stage.candidates[at].label
        value, start, end = (
            value_text(v, finding.unit, digits) for v in (own.value, own.low, own.high)
        )
        text = f"{label}: {value} ({start} to {end}, {own.trials} trials)"
        odd = own.value if isinstance(own.value, str) else ""
        brief = shorten(label, 14, placeholder=" …") if " " in label else short(label)
        return ChartPoint(
            x(at), y(own.value), y(own.low), y(own.high), brief if at in labelled else "", text, odd
        )

    heights = [low + (high - low) * n / 4 for n in range(5)]
    return Chart(
        [point(at, own) for at, own in measured.items()],
        [(y(value), value_text(value, finding.unit, min(digits, 8))) for value in heights],
        [
            (x((places[s.last_good] + places[s.first_bad]) / 2), change_text(s) or "step")
            for s in steps
        ],
    )
