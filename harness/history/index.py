"""A SQLite index of what `harness history` needs from each run, to save parsing a year of them.

It is a cache, on the local disk because SQLite's locks fail on shared mounts. A run is indexed
again when its results.json changes, and the whole file is rebuilt when it is damaged.
"""

import json
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from harness.analysis.errors import plain_headline
from harness.backends import backend_of
from harness.gate.statistics import typical
from harness.history.store import PastRun
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import FAILING, FAILING_OR_FLAKY, Benchmark, Case, Run, process_seconds
from harness.results.unfinished import load_finished_or_killed
from harness.shared.ids import file_of
from harness.util.cache import default_cache
from harness.util.formatting import change

T = TypeVar("T")

_NAME = "history-4.sqlite"  # the number rises when the schema or a summary changes
# Paths and test ids are blobs, since they need not be valid Unicode.
_SCHEMA = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, folder BLOB UNIQUE, version, summary);
CREATE TABLE IF NOT EXISTS tests (id INTEGER PRIMARY KEY, name BLOB UNIQUE, ever_failed);
CREATE TABLE IF NOT EXISTS outcomes (
    run INTEGER REFERENCES runs ON DELETE CASCADE, test INTEGER, outcome, PRIMARY KEY (run, test)
) WITHOUT ROWID;
"""
_ADD_TEST = """
INSERT INTO tests (name, ever_failed) VALUES (?, ?)
ON CONFLICT (name) DO UPDATE SET ever_failed = 1 WHERE excluded.ever_failed
"""
_OUTCOMES = """
SELECT (SELECT name FROM tests WHERE id = test), outcome, json_group_array(chosen.key)
FROM json_each(?) AS chosen CROSS JOIN outcomes ON run = chosen.value
WHERE test IN (SELECT id FROM tests WHERE ever_failed OR is_wanted(name))
GROUP BY test, outcome
"""


class Fault(NamedTuple):
    """What one run says of a failing test, or of a benchmark that regressed."""

    text: str
    ratio: float = 0.0
    """How many times slower. 0 for a test."""
    advisory: bool = False
    cause: str = ""
    script: str = ""


@dataclass(frozen=True)
class RunSummary:
    past: PastRun
    row: int
    """Its id in the index."""
    timings: list[dict[str, Any]]
    files: list[dict[str, Any]]
    """For each test file, its suite and the count of each outcome."""
    existing: dict[str, str]
    """For the error of each finding that the baseline's stack shares, one case's id."""
    primitives: dict[str, list[str]]
    faults: dict[str, Fault]


class Index:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)
        with database:
            for row, folder in database.execute("SELECT id, folder FROM runs").fetchall():
                if not Path(os.fsdecode(folder)).is_dir():
                    database.execute("DELETE FROM runs WHERE id = ?", [row])

    def summary(self, past: PastRun) -> RunSummary:
        """Raises InputError or OSError if the run has to be read, and is damaged."""
        file = past.folder / (RESULTS if (past.folder / RESULTS).exists() else JOURNAL)
        key = bytes(past.folder.resolve()), f"{file.stat().st_size} {file.stat().st_mtime_ns}"
        query = "SELECT id, summary FROM runs WHERE folder = ? AND version = ?"
        if not self._database.execute(query, key).fetchone():
            self._add(*key, load_finished_or_killed(past.folder))
        row, text = self._database.execute(query, key).fetchone()
        parts = json.loads(text)
        parts["faults"] = {name: Fault(*values) for name, values in parts["faults"].items()}
        return RunSummary(past, row, **parts)

    def outcomes(self, runs: list[RunSummary], text: str) -> dict[str, dict[str, list[int]]]:
        """By test and outcome, the places in `runs` at which the test had that outcome.

        It covers the tests that have failed in any indexed run, and those whose ids hold `text`.
        """

        def is_wanted(name: bytes) -> bool:
            return bool(text) and text.lower() in name.decode(errors="surrogatepass").lower()

        self._database.create_function("is_wanted", 1, is_wanted)
        rows = self._database.execute(_OUTCOMES, [json.dumps([run.row for run in runs])])
        found: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for name, outcome, places in rows:
            found[name.decode(errors="surrogatepass")][outcome] = json.loads(places)
        return found

    def _add(self, folder: bytes, version: str, run: Run) -> None:
        # Neither a test that waits nor a finding that may be old says that anything is wrong.
        cases = [case for case in run.cases if not (case.waiting or case.undecided)]
        ran = {
            c.id.encode(errors="surrogatepass"): c.outcome for c in cases if c.outcome != "not-run"
        }
        with self._database as database:
            database.execute("DELETE FROM runs WHERE folder = ?", [folder])
            values = folder, version, json.dumps(_summarise(run, cases))
            row = database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", values).lastrowid
            database.executemany(_ADD_TEST, ((n, o in FAILING_OR_FLAKY) for n, o in ran.items()))
            database.executemany(
                "INSERT INTO outcomes SELECT ?, id, ? FROM tests WHERE name = ?",
                ((row, outcome, name) for name, outcome in ran.items()),
            )


def with_index(read: Callable[[Index], T]) -> T:
    """Call `read` on the index. If that cannot be used, a temporary one takes its place."""

    def attempt(name: str) -> T:
        with closing(sqlite3.connect(name)) as database:
            return read(Index(database))

    file = default_cache() / _NAME
    for _ in range(2):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            return attempt(str(file))
        except (sqlite3.OperationalError, OSError):  # locked, read-only or full
            break
        except (sqlite3.DatabaseError, ValueError):
            file.unlink()
    return attempt(":memory:")


def _summarise(run: Run, cases: list[Case]) -> dict[str, Any]:
    """The fields of a RunSummary."""
    files: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for case in cases:
        files[case.suite, file_of(case.id)][case.outcome] += 1
    devices = {case.id: case.device for case in cases}
    return {
        "timings": [_timing(b, devices.get(b.id, ""), run) for b in run.benchmarks if b.seconds],
        "files": [{"suite": suite, "file": file, **n} for (suite, file), n in files.items()],
        "existing": {_error(case): case.id for case in cases if case.outcome == "existing"},
        "primitives": run.primitives,
        "faults": {b.id: _slowdown(b) for b in run.benchmarks if b.verdict == "regression"}
        | {c.id: Fault(_error(c), 0, False, *_cause(c)) for c in cases if c.outcome in FAILING},
    }


def _error(case: Case) -> str:
    return plain_headline(case.message)[:300]


def _cause(member: Case | Benchmark) -> tuple[str, str]:
    return (member.cause.summary, member.cause.script or "") if member.cause else ("", "")


def _slowdown(benchmark: Benchmark) -> Fault:
    costs = (cost.ratio for cost in benchmark.costs if cost.verdict == "regression")
    ratio = max([benchmark.ratio or 1, *costs])
    text = "; ".join(filter(None, [f"{change(ratio)} against its reference", benchmark.reason]))
    return Fault(text[:300], ratio, benchmark.advisory, *_cause(benchmark))


def _timing(benchmark: Benchmark, device: str, run: Run) -> dict[str, Any]:
    """A row of timings.csv. `cores` sets apart CPU timings that were pinned."""
    seconds, cores = process_seconds(benchmark, run)
    # Slurm sets every vendor's mask, so only the backend's own says which device it was.
    mask = run.stack.env.get(backend_of(run.stack).mask_variable, "0")
    return {
        "id": benchmark.id,
        "seconds": typical(seconds),
        "cores": cores,
        "baseline": benchmark.reference_seconds if benchmark.method == "stored" else None,
        "threshold": benchmark.threshold,
        "verdict": benchmark.verdict,
        "node": benchmark.node or run.stack.host,
        "device": device or mask.partition(",")[0],
        "method": next((found.method for found in benchmark.samples or benchmark.pairs), ""),
    }
