"""How the terminal, the page and the sign-off show the outputs that were compared."""

import math
from collections.abc import Iterator, Sequence

from harness.results.run import Case, Run
from harness.shared import apps
from harness.shared.outputs import UNBOUNDED, Output

HEADINGS = ("verdict", "difference", "spread", "output", "")
PLOT_POWERS = (-16, 1)
"""The powers of ten at the foot and at the top of a plot."""


def compared(run: Run) -> list[Case]:
    """Each application that was compared, and each benchmark whose result is not identical."""
    return [
        case
        for case in run.cases
        if any(case.suite.startswith(apps.PREFIX) or o.verdict != "identical" for o in case.outputs)
    ]


def title(case: Case) -> str:
    name = case.suite if case.id == apps.case_id(case.suite) else case.id
    return f"Results of {name}, against {case.oracle}"


def row(output: Output) -> tuple[str, ...]:
    figures = (_figure(output.difference), _figure(output.spread))
    return output.verdict.replace("-", " "), *figures, output.name, output.note


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return "infinite" if value >= UNBOUNDED else f"{value:.2g}"


def steps(values: Sequence[float], width: int, height: int) -> str:
    """The points of an SVG polyline: a level for each value, on a logarithmic scale."""

    def points() -> Iterator[str]:
        low, high = PLOT_POWERS
        for place, value in enumerate(values):
            power = min(max(math.log10(value) if value else low, low), high)
            y = height * (high - power) / (high - low)
            yield from (f"{width * x / len(values):.0f},{y:.1f}" for x in (place, place + 1))

    return " ".join(points())
