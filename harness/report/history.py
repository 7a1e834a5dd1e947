"""The tables of `harness history`, as rows of text for the terminal and the page."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from harness.history.archive import MACHINE
from harness.history.tables import HistoryTables
from harness.report.coverage import describe_coverage
from harness.report.history_status import machine_name
from harness.report.terminal import table
from harness.util.formatting import change, count, duration, interval, times

MAX_ROWS = 25

Rows = list[tuple[str, ...]]


def machines(history: HistoryTables) -> Iterator[tuple[str, HistoryTables]]:
    """Split the tables by machine (backend, hardware and stack), and yield each with its title."""
    groups = history.runs.groupby(MACHINE)
    for machine, _ in groups:
        parts: dict[str, Any] = {
            name: value[(value[MACHINE] == list(machine)).all(axis=1)]
            for name, value in vars(history).items()
            if name not in ("over", "files") and len(groups) > 1
        }
        yield machine_name(machine), HistoryTables(**vars(history) | parts)


def number(value: Any) -> float | None:
    """A float from a DataFrame, or None for NaN."""
    return None if math.isnan(value) else float(value)


def flag_of(trend: Any) -> str:
    return f"STEP at {trend.step_at}" if trend.flag == "step" else str(trend.flag.upper())


def trend_name(trend: Any) -> str:
    return str(trend.id) + (f" (on {count(trend.cores, 'core')})" if trend.cores else "")


def flagged_first(history: HistoryTables) -> list[Any]:
    return sorted(history.trends.itertuples(), key=lambda trend: not trend.flag)


def trend_rows(history: HistoryTables) -> Rows:
    heads = "flag", "runs", "latest", "baseline", "moved", f"over {history.over}", "benchmark"
    rows: Rows = [heads]
    return rows + [
        (
            flag_of(row),
            str(row.runs),
            duration(row.seconds),
            duration(number(row.baseline)),
            change(number(row.moved)),
            times(number(row.speed_up)),
            trend_name(row),
        )
        for row in flagged_first(history)
    ]


def node_rows(nodes: Iterable[Any]) -> Rows:
    return [("flag", "runs", "against the others", "interval", "node", "device")] + [
        (
            row.flag.upper(),
            str(row.runs),
            change(row.ratio),
            interval(row.low, row.high) if number(row.low) else "too few runs",
            row.node,
            row.device,
        )
        for row in sorted(nodes, key=lambda row: (not row.flag, -row.ratio))
    ]


def test_rows(history: HistoryTables, limit: int) -> Rows:
    rows: Any = history.tests.head(limit).itertuples()
    return [("now", "first failing", "last good", "failed", "flaky", "test")] + [
        (
            row.now,
            row.first_failing,
            row.last_good,
            f"{row.failures} of {row.runs}",
            f"{row.flake_rate:.1%}" if row.flakes else "-",
            row.id,
        )
        for row in rows
    ]


def count_rows(counts: Any, last: str) -> Rows:
    """A table of outcome counts. `last` is the column that names each row: suite or file."""
    return [("passed", "gained", "skipped", "known failures", "failing", "targets", last)] + [
        (
            f"{row['passed']:,}",
            f"{row['gained']:+,}" if row["gained"] else "-",
            f"{row['skipped']:,}",
            f"{row['known-failure']:,}",
            f"{row['failed'] + row['crashed'] + row['timeout']:,}",
            row["targets"][:40],
            row[last],
        )
        for row in counts.to_dict("records")
    ]


def suite_rows(history: HistoryTables) -> Rows:
    counts = history.latest_files.groupby(["targets", "suite"]).sum(numeric_only=True)
    return count_rows(counts.reset_index(), "suite")


def primitive_coverage(history: HistoryTables) -> dict[str, list[str]]:
    rows = zip(history.primitives["primitive"], history.primitives["dtypes"], strict=True)
    return {name: dtypes.split() for name, dtypes in rows}


def history_lines(history: HistoryTables) -> Iterator[str]:
    for title, part in machines(history):
        first, last = (f"{date:%Y-%m-%d}" for date in part.runs["date"].iloc[[0, -1]])
        yield f"{title}: {count(len(part.runs), 'run')}, {first} to {last}"
        suites = suite_rows(part)
        for heading, rows, total in (
            ("Benchmarks", trend_rows(part), len(part.trends)),
            ("Nodes", node_rows(part.nodes.itertuples()), len(part.nodes)),
            ("Tests", test_rows(part, MAX_ROWS), len(part.tests)),
            ("Coverage", suites, len(suites) - 1),
        ):
            if total:
                yield from ("", heading, *table(rows[: MAX_ROWS + 1]))
            if total > MAX_ROWS:
                yield f"  ... and {total - MAX_ROWS:,} more, in the page and the CSV files"
        if primitives := primitive_coverage(part):
            yield f"  {describe_coverage(primitives)}"
        yield ""
