"""The page and the CSV files of `harness history`."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup

from harness.history.store import PastRun
from harness.history.tables import HistoryTables
from harness.history.tiers import TierRuns
from harness.report import history as tables
from harness.report.csv_files import write_csv
from harness.report.history_status import Headline, day_of, place_of
from harness.report.render import write_page
from harness.report.run_page import local_url, ticket_link
from harness.results.run import FAILING
from harness.results.ticket_links import TicketLink
from harness.util.formatting import count, duration

WIDTH, HEIGHT = 320, 100
MAX_CHARTS = 240
MAX_TESTS = 200
MAX_TIERS = 20
MAX_MARKS = 12
"""With more changes of the stack than this, as under a daily plugin, only a driver's are marked."""


@dataclass(frozen=True)
class Chart:
    """A line chart in SVG coordinates. `levels` label the y axis; `marks` are stack changes."""

    title: str
    lines: list[tuple[str, str]]
    dots: list[tuple[int, int]]
    levels: list[tuple[int, str]]
    marks: list[tuple[int, str]]
    crowded: bool
    days: tuple[str, str]


class _Plotter:
    """Makes charts that share one machine's time axis and its marks for stack changes."""

    def __init__(self, runs: pd.DataFrame) -> None:
        first, last = runs["date"].iloc[0], runs["date"].iloc[-1]
        self._days = f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"
        span = max(last - first, pd.Timedelta(seconds=1))
        xs = ((runs["date"] - first) / span * WIDTH).round().astype(int)
        self._x = dict(zip(runs["run"], xs, strict=True))
        changed = runs[runs["changes"] != ""]
        if len(changed) > MAX_MARKS:
            changed = changed[changed["new_driver_or_jax"]]
        self._crowded = len(changed) > MAX_MARKS
        self._marks = [
            (self._x[run], f"{run}: {changes[:200]}")
            for run, changes in zip(changed["run"], changed["changes"], strict=True)
        ][-5 * MAX_MARKS :]

    def chart(
        self, title: str, runs: Any, lines: dict[str, Any], label: Callable[[float], str]
    ) -> Chart:
        """Plot each of `lines` over `runs`. The first also gets dots if it has few points."""
        xs = np.array([self._x[run] for run in runs.tolist()])
        values = {kind: np.asarray(line, dtype=float) for kind, line in lines.items()}
        low, high = (float(end(list(values.values()))) for end in (np.nanmin, np.nanmax))
        scale = HEIGHT / (high - low) if high > low else 0.0
        drawn = []
        for kind, line in values.items():
            known = ~np.isnan(line)
            ys = (HEIGHT - (line[known] - low) * scale).round().astype(int)
            drawn.append((kind, _simplify(xs[known], ys)))
        return Chart(
            title,
            [(kind, Markup(" ".join(f"{x},{y}" for x, y in points))) for kind, points in drawn],
            drawn[0][1] if len(xs) <= 40 else [],
            [(HEIGHT, label(low)), *([(0, label(high))] if scale else [])],
            self._marks,
            self._crowded,
            self._days,
        )


def _simplify(xs: Any, ys: Any) -> list[tuple[int, int]]:
    """A line's points, without those in the middle of a horizontal stretch."""
    keep = np.ones(len(ys), bool)
    keep[1:-1] = (ys[1:-1] != ys[:-2]) | (ys[1:-1] != ys[2:])
    return list(zip(xs[keep].tolist(), ys[keep].tolist(), strict=True))


def write_history(
    history: HistoryTables, status: Headline, damaged: list[str], folder: Path
) -> Path:
    """Write the page and the CSV files into `folder`, and return the page's path."""
    for name in vars(history).keys() - {"over", "latest_files"}:
        table = getattr(history, name).drop(
            columns=["number", "new_driver_or_jax"], errors="ignore"
        )
        write_csv(folder / f"{name.replace('_', '-')}.csv", table)
    machines = [_machine(title, part) for title, part in tables.machines(history)]
    page = folder / "index.html"
    write_page(
        page,
        "history.html",
        status=status,
        grid=_grid(status.tiers),
        backends=sorted({tier.machine[0] for tier in status.tiers}),
        link=functools.partial(_link, folder),
        ticket=functools.partial(_ticket_link, folder),
        day_of=day_of,
        place_of=place_of,
        machines=machines,
        damaged=damaged,
        over=history.over,
        size=(WIDTH, HEIGHT),
        tables=tables,
    )
    return page


def _grid(tiers: list[TierRuns]) -> dict[str, dict[str, list[TierRuns]]]:
    """The tiers that ran last, in order of name, and in each the runs of each backend."""
    newest = sorted(tiers, key=lambda tier: tier.runs[0].stamp, reverse=True)
    names = list(dict.fromkeys(tier.tier for tier in newest))[:MAX_TIERS]
    grid: dict[str, dict[str, list[TierRuns]]] = {name: defaultdict(list) for name in sorted(names)}
    for tier in newest:
        if tier.tier in grid:
            grid[tier.tier][tier.machine[0]].append(tier)
    return grid


def _link(page_folder: Path, past: PastRun, name: str = "report.html") -> str:
    """The relative URL of a run's file, or '' if it has no such file."""
    if not local_url(name) or not os.path.isfile(past.folder / name):  # noqa: PTH113 (long names)
        return ""
    return quote(os.fsencode(os.path.relpath(past.folder / name, page_folder.absolute())))


def _ticket_link(page_folder: Path, link: TicketLink, past: PastRun) -> tuple[str, str]:
    """A ticket's name and URL: in Jira, or else as a file in the run's folder."""
    name, address = ticket_link(link)
    return name, address if link.key else _link(page_folder, past, link.file)


def _machine(title: str, part: HistoryTables) -> dict[str, Any]:
    plotter, runs = _Plotter(part.runs), part.runs
    changed = runs[runs["changes"] != ""][::-1]
    counts = [
        (len(runs), "run"),
        ((part.trends["flag"] != "").sum(), "slowed benchmark"),
        ((part.nodes["flag"] != "").sum(), "slow device"),
        (part.tests["now"].isin(FAILING).sum(), "failing test"),
        ((part.tests["flakes"] > 0).sum(), "flaky test"),
    ]
    kinds = ("passed", "skipped", "known-failure")
    return {
        "title": title,
        "summary": ", ".join(count(int(number), noun) for number, noun in counts if number),
        "trends": _trends(part, plotter),
        "hidden_trends": len(part.trends) - MAX_CHARTS,
        "nodes": tables.node_rows(part.nodes.itertuples()),
        "tests": tables.test_rows(part, MAX_TESTS),
        "hidden_tests": len(part.tests) - MAX_TESTS,
        "changes": [("run", "what changed"), *zip(changed["run"], changed["changes"], strict=True)],
        "coverage": [
            plotter.chart(
                f"{suite} in {targets}", rows["run"], {k: rows[k] for k in kinds}, "{:,.0f}".format
            )
            for (targets, suite), rows in part.suites.groupby(["targets", "suite"])
        ][:MAX_CHARTS],
        "suites": tables.suite_rows(part),
        "files": tables.count_rows(part.latest_files.sort_values("gained", kind="stable"), "file"),
        "primitives": tables.primitive_coverage(part),
    }


def _trends(part: HistoryTables, plotter: _Plotter) -> list[tuple[Any, Chart, tables.Rows]]:
    """Each benchmark's row of the trends table, its chart, and its table of nodes."""
    timings = part.timings.groupby(["id", "cores"]).indices
    runs, seconds, thresholds = (
        part.timings[c].to_numpy() for c in ("run", "seconds", "threshold")
    )
    baselines = part.timings.groupby(["id", "cores"])["baseline"].ffill().to_numpy()
    nodes: dict[tuple[Any, Any], list[Any]] = defaultdict(list)
    for node in part.benchmark_nodes.itertuples():
        nodes[node.id, node.cores].append(node)
    found = []
    for trend in tables.flagged_first(part)[:MAX_CHARTS]:
        key = trend.id, trend.cores
        rows = timings[key]
        lines = {"time": seconds[rows], "baseline": baselines[rows]}
        lines["limit"] = baselines[rows] * (1 + thresholds[rows])
        chart = plotter.chart(tables.trend_name(trend), runs[rows], lines, duration)
        found.append((trend, chart, tables.node_rows(nodes[key])))
    return found
