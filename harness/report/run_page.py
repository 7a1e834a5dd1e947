"""Writes a run's HTML page and its Markdown reports."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args
from urllib.parse import quote

from harness.analysis.causes import Cause, find_causes
from harness.analysis.errors import plain_headline
from harness.analysis.grouping import group_by_error
from harness.report.facts import figures
from harness.report.render import STYLE, write_markdown, write_page
from harness.results.run import (
    FAILING,
    FAILING_OR_FLAKY,
    Benchmark,
    Case,
    Run,
    read_log,
    read_run_file,
)
from harness.results.ticket_links import TicketLink, load_links
from harness.shared.ids import file_of
from harness.shared.messages import Outcome
from harness.util.errors import InputError
from harness.util.formatting import duration
from harness.util.text import shorten

NAME = "report.html"
# What a page lists, so that it stays quick to open. results.json has the rest.
MAX_CAUSES = 100
MAX_GROUPS = 40
MAX_LISTED = 20
MAX_SLOWEST = 15
LOG_BYTES = 6000
DIFF_BYTES = 20_000

_TICKS = (0.01, 0.1, 0.5, 0.8, 0.95, 1, 1.05, 1.25, 2, 10, 100)


class Axis:
    """Maps ratios to percent of a chart's width: linear near 1, and compressed far from it."""

    def __init__(self, benchmarks: list[Benchmark]) -> None:
        shown = list(map(figures, benchmarks))
        ratios = [b.ratio for b in shown if b.ratio] + [1 + b.threshold for b in shown]
        self._low = self._scaled(min([*ratios, 0.85])) - 0.4
        self._high = self._scaled(max([*ratios, 1.25])) + 0.4
        self.ticks = [(self.at(x), _tick_label(x)) for x in _TICKS if 3 < self.at(x) < 97]

    @staticmethod
    def _scaled(ratio: float) -> float:
        return math.asinh(math.log(max(ratio, 1e-12)) / 0.05)

    def at(self, ratio: float) -> float:
        share = (self._scaled(ratio) - self._low) / (self._high - self._low)
        return round(100 * min(max(share, 0), 1), 1)


def _tick_label(ratio: float) -> str:
    return f"{ratio - 1:+.0%}".replace("+0%", "0") if 0.5 < ratio < 2 else f"{ratio:g}x"


def write_report(run: Run, folder: Path) -> list[Path]:
    """Write the page and the Markdown reports into the run's folder, and return their paths."""
    causes = find_causes(run, folder)
    try:
        links, damage = load_links(folder), ""
    except InputError as error:
        links, damage = [], str(error)
    failures = [cause for cause in causes if cause.cases]
    ticketed = {case.id for cause in failures for case in cause.cases}
    faulty = [case for case in run.cases if case.outcome in FAILING_OR_FLAKY]
    cases = [case for case in run.cases if not case.waiting]
    write_page(
        folder / NAME,
        "report.html",
        run=run,
        notes=[*run.all_notes, *filter(None, [damage])],
        failures=[
            (cause, shorten(read_log(cause.cases[0], folder), LOG_BYTES), _tickets(cause, links))
            for cause in failures[:MAX_CAUSES]
        ],
        hidden_causes=failures[MAX_CAUSES:],
        other_failures=_grouped(case for case in faulty if case.id not in ticketed),
        slow_tickets={b.id: _tickets(c, links) for c in causes for b in c.benchmarks},
        parent=[ticket_link(link) for link in links if link.kind == "driver"],
        diff_of=lambda cause: shorten(read_run_file(cause.hlo_diff, folder), DIFF_BYTES),
        axis=Axis(run.benchmarks),
        idle={
            outcome: _grouped(case for case in cases if case.outcome == outcome)
            for outcome in ("not-run", "skipped", "known-failure")
        },
        existing=_grouped(case for case in cases if case.outcome == "existing"),
        slowest=_slowest(cases),
        suites=_counts((case.suite, case) for case in cases),
        files=_counts((file_of(case.id), case) for case in cases),
        local=local_url,
        max_groups=MAX_GROUPS,
        max_listed=MAX_LISTED,
    )
    groups = group_by_error(c for c in run.cases if c.outcome in FAILING and not c.inherited)
    documents = ["summary.md", "sign-off.md"] if run.upgrade else ["summary.md"]
    for name in documents:
        write_markdown(folder / name, run=run, failures=list(groups.values()))
    return [folder / name for name in (NAME, STYLE, *documents)]


def _tickets(cause: Cause, links: list[TicketLink]) -> list[tuple[str, str]]:
    """The name and URL of the cause's ticket, or else of the overflow ticket."""
    own = [link for link in links if link.cause == cause.key or _holds(link, cause)]
    shared = [link for link in links if link.kind == "overflow"]
    return [ticket_link(link) for link in own or shared]


def _holds(link: TicketLink, cause: Cause) -> bool:
    """Whether the cause was merged into this ticket."""
    return link.kind == cause.kind and cause.ids[0] in link.cases


def ticket_link(link: TicketLink) -> tuple[str, str]:
    if link.key:
        return link.key, link.url if re.match(r"https?://", link.url, re.I) else ""
    return ("ticket", local_url(link.file)) if link.file else ("ticket not sent yet", "")


def local_url(path: str) -> str:
    """The relative URL of a file in the run's folder, or '' if the path leads outside it."""
    inside = all(part not in ("", "..") for part in path.split("/"))
    return quote(path, errors="backslashreplace") if inside else ""


def _grouped(cases: Iterable[Case]) -> list[tuple[str, list[Case]]]:
    """Group cases by error, or known failures by reason. Each group comes with its headline."""
    labelled = (
        replace(c, message=c.note) if c.outcome == "known-failure" and c.note else c for c in cases
    )
    return [
        (plain_headline(group[0].message)[:300], group)
        for group in group_by_error(labelled).values()
    ]


def _slowest(cases: list[Case]) -> list[tuple[str, ...]]:
    """A table of the tests that took longest, headings first."""
    total = sum(case.duration for case in cases)
    longest = heapq.nlargest(MAX_SLOWEST, cases, key=lambda case: case.duration)
    rows = [
        (duration(c.duration), f"{c.duration / total:.0%}", c.id) for c in longest if c.duration
    ]
    return [("Time", "Of all tests' time", "Test"), *rows]


def _counts(cases: Iterable[tuple[str, Case]]) -> list[tuple[str, ...]]:
    """A table of outcome counts for each name, headings first, without empty columns."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, case in cases:
        counts[name][case.outcome] += 1
    seen = [name for name in get_args(Outcome) if any(row[name] for row in counts.values())]
    rows = [
        (*(f"{row[o]:,}" if row[o] else "" for o in seen), name) for name, row in counts.items()
    ]
    return [(*seen, ""), *rows]
