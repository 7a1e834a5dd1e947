"""Reads a folder of runs into tables, with a row for each run, timing or file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import pandas as pd

from harness.history.index import OUTCOMES, TIMING_FIELDS, RunSummary, summaries
from harness.history.store import History, PastRun, Query
from harness.results.changes import stack_changes
from harness.shared.fingerprint import Fingerprint

MACHINE = ["backend", "hardware", "stack"]
"""The columns that identify a machine. Each machine's runs are analysed separately."""
RECENT = timedelta(days=8)
"""Long enough to include a weekly run."""


@dataclass(frozen=True)
class Archive:
    summaries: list[RunSummary]
    """Oldest first."""
    runs: pd.DataFrame
    """A row for each summary, in their order."""
    damaged: list[str]
    unstarted: list[PastRun]
    """The runs whose backend did not start, and which so have no summary."""
    upgrades: list[PastRun]
    """Newest first."""

    def rows(self, part: str, columns: Iterable[str]) -> pd.DataFrame:
        """Concatenate one table of every summary, adding each row's run, date and machine."""
        parts = [summary.tables[part] for summary in self.summaries]
        table = pd.DataFrame([row for rows in parts for row in rows], columns=list(columns))
        runs = self.runs.loc[self.runs.index.repeat([len(rows) for rows in parts])]
        runs = runs[["run", "date", *MACHINE]].rename_axis("number").reset_index()
        return pd.concat([runs, table], axis=1)

    def timings(self) -> pd.DataFrame:
        return self.rows("timings", TIMING_FIELDS).astype({"seconds": float, "baseline": float})

    def files(self) -> pd.DataFrame:
        return self.rows("files", ["suite", "file", *OUTCOMES])


def recent(runs: pd.DataFrame) -> "pd.Series[bool]":
    """A mask of the runs that are within RECENT of the newest."""
    return runs["date"].ge(runs["date"].max() - RECENT)


def machine_of(stack: Fingerprint) -> tuple[str, str, str]:
    """The values of MACHINE."""
    return stack.backend, stack.hardware, stack.name + ", x64" * stack.x64


def read_archive(reports: Path, backend: str, since: str, show: Callable[[str], None]) -> Archive:
    """Read a folder's runs, other than pull requests'."""
    store, query = History(reports), Query(backend, since=since, killed_too=True)
    routine = store.find(query)
    found = summaries(store, [past for past in routine if past.head.stack.hardware][::-1], show)
    # The Jenkinsfile keeps upgrades/ beside branches/NAME.
    beside = History(
        *[p.with_name("upgrades") for p in reports.parents if p.name == "branches"][:1]
    )
    others = (
        past for s in (store, beside) for past in s.find(replace(query, purposes=["upgrade"]))
    )
    upgrades = [past for past in others if past.head.request.role != "old"]
    damaged = sorted((store.damaged | beside.damaged).items())
    return Archive(
        found,
        _runs([summary.past for summary in found]),
        [f"Passed over {folder.name}: {why}" for folder, why in damaged],
        [past for past in routine if not past.head.stack.hardware],
        sorted(upgrades, key=lambda past: past.stamp, reverse=True),
    )


def _runs(past_runs: list[PastRun]) -> pd.DataFrame:
    last: dict[tuple[str, ...], Fingerprint] = {}
    rows = []
    for past in past_runs:
        run, stack = past.head, past.head.stack
        machine = machine_of(stack)
        changes = "; ".join(stack_changes(last.get(machine, stack), stack))
        last[machine] = stack
        date, targets = past.stamp.partition(" ")[0], run.series.tier
        whole = run.is_whole and not run.rotates
        rows.append([past.folder.name, date, *machine, targets, whole, run.verdict, changes])
    columns = ["run", "date", *MACHINE, "targets", "whole", "verdict", "changes"]
    runs = pd.DataFrame(rows, columns=columns)
    return runs.assign(date=pd.to_datetime(runs["date"], utc=True, format="ISO8601"))
