"""A SQLite index of what `harness history` needs from each run, to save parsing a year of them.

It is a cache, on the local disk because SQLite's locks fail on shared mounts. A row is rebuilt
when its results.json changes, and the whole file when it is damaged.
"""

import hashlib
import json
import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from harness.analysis.causes import plain_headline
from harness.backends import backend_of
from harness.gate.statistics import typical
from harness.history.store import History, PastRun
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import (
    FAILING,
    FAILING_OR_FLAKY,
    Benchmark,
    Case,
    Run,
    process_seconds,
)
from harness.results.unfinished import load_finished_or_killed
from harness.shared.ids import file_of
from harness.shared.messages import Outcome
from harness.util.cache import default_cache
from harness.util.errors import InputError
from harness.util.formatting import change

OUTCOMES: tuple[str, ...] = get_args(Outcome)
FAULTS = sorted(FAILING_OR_FLAKY)
TIMING_FIELDS = (
    "id",
    "seconds",
    "cores",
    "baseline",
    "threshold",
    "verdict",
    "node",
    "device",
    "method",
)

LARGE_SLOWDOWN = 2.0
"""A ratio that is reported without proof. It lies well beyond `gate.rules.MAX_UNEXPLAINED`."""

T = TypeVar("T")
ShowProgress = Callable[[str], None]

_NAME = "history-3.sqlite"  # the number rises when a summary changes
_TABLES = {
    "runs": "tables TEXT, keys BLOB, outcomes BLOB, faults BLOB",
    "details": "found TEXT",  # only of the runs that the page's open faults name
}


@dataclass(frozen=True)
class RunSummary:
    past: PastRun
    tables: dict[str, Any]
    """Its rows of `timings`, `files` and `existing`, and its `primitives`."""
    keys: bytes
    """The `case_key` of each case, concatenated."""
    outcomes: bytes
    """A byte for each case: its place in OUTCOMES."""
    packed_faults: bytes

    def faults(self) -> list[str]:
        """The ids of the cases that had one of FAULTS, in their order."""
        return list(json.loads(zlib.decompress(self.packed_faults)))


class Detail(NamedTuple):
    """What one run says of a failing test, or of a slow benchmark."""

    text: str
    ratio: float = 0.0
    """How many times slower. 0 for a test."""
    advisory: bool = False
    cause: str = ""
    script: str = ""


def summaries(store: History, runs: list[PastRun], show: ShowProgress) -> list[RunSummary]:
    """Summarise each undamaged run."""

    def read(database: sqlite3.Connection) -> list[RunSummary]:
        found = []
        for table in _TABLES:
            for (name,) in database.execute(f"SELECT folder FROM {table}").fetchall():
                if not Path(os.fsdecode(name)).is_dir():
                    database.execute(f"DELETE FROM {table} WHERE folder = ?", [name])
        for number, past in enumerate(runs, 1):
            show(f": {number} of {len(runs)}")
            with store.noting_damage(past.folder):
                tables, *rest = _row(database, "runs", past.folder, _summarise)
                found.append(RunSummary(past, json.loads(tables), *rest))
        return found

    return _with_index(read)


def details(folder: Path) -> dict[str, Detail]:
    """A run's failures, regressions and large slowdowns, by id. Empty if the run is damaged."""

    def read(database: sqlite3.Connection) -> dict[str, Detail]:
        with suppress(InputError, OSError):
            (found,) = _row(database, "details", folder, _details)
            return {name: Detail(*values) for name, values in json.loads(found).items()}
        return {}

    return _with_index(read)


def _with_index(read: Callable[[sqlite3.Connection], T]) -> T:
    """Call `read` on the index. If that cannot be used, one in memory takes its place."""

    def attempt(name: str) -> T:
        with closing(sqlite3.connect(name, isolation_level=None)) as database:
            for table, columns in _TABLES.items():
                columns = f"folder BLOB PRIMARY KEY, version TEXT, {columns}"
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
            return read(database)

    index = default_cache() / _NAME
    for _ in range(2):
        try:
            index.parent.mkdir(parents=True, exist_ok=True)
            return attempt(str(index))
        except (sqlite3.OperationalError, OSError):  # locked, read-only or full
            break
        except (sqlite3.DatabaseError, ValueError):
            index.unlink()
    return attempt(":memory:")


def _row(
    database: sqlite3.Connection, table: str, folder: Path, make: Callable[[Run], tuple[Any, ...]]
) -> tuple[Any, ...]:
    """A run's values in a table. `make` gives them anew if its results.json has changed."""
    status = (folder / RESULTS if (folder / RESULTS).exists() else folder / JOURNAL).stat()
    key = bytes(folder.resolve()), f"{status.st_size} {status.st_mtime_ns}"
    query = f"SELECT * FROM {table} WHERE folder = ? AND version = ?"
    if not (row := database.execute(query, key).fetchone()):
        row = (*key, *make(load_finished_or_killed(folder)))
        database.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return tuple(row[2:])


def _details(run: Run) -> tuple[str]:
    def cause(member: Case | Benchmark) -> tuple[str, str]:
        return (member.cause.summary, member.cause.script or "") if member.cause else ("", "")

    found = {}
    for b in run.benchmarks:
        if b.verdict == "regression" or (b.ratio or 0) >= LARGE_SLOWDOWN:
            ratio = max([b.ratio or 1, *(c.ratio for c in b.costs if c.verdict == "regression")])
            text = "; ".join(filter(None, [f"{change(ratio)} against its reference", b.reason]))
            found[b.id] = Detail(text[:300], ratio, b.advisory, *cause(b))
    for case in run.cases:
        if case.outcome in FAILING:
            found[case.id] = Detail(plain_headline(case.message)[:300], 0, False, *cause(case))
    return (json.dumps(found),)


def _summarise(run: Run) -> tuple[str, bytes, bytes, bytes]:
    # Neither a test that waits nor a finding that may be old says that anything is wrong.
    run = replace(run, cases=[case for case in run.cases if not (case.waiting or case.undecided)])
    places = {outcome: place for place, outcome in enumerate(OUTCOMES)}
    files: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(OUTCOMES))
    for case in run.cases:
        files[case.suite, file_of(case.id)][places[case.outcome]] += 1
    timed = {benchmark.id: benchmark for benchmark in run.benchmarks if benchmark.seconds}
    cases = {case.id: case for case in run.cases if case.id in timed}
    tables = {
        "timings": [_timing(benchmark, cases.get(name), run) for name, benchmark in timed.items()],
        "files": [[*place, *counts] for place, counts in files.items()],
        "existing": [
            [plain_headline(case.message)[:300], case.id]
            for case in run.cases
            if case.outcome == "existing"
        ],
        "primitives": {name: " ".join(dtypes) for name, dtypes in run.primitives.items()},
    }
    return (
        json.dumps(tables),
        b"".join(case_key(case.id) for case in run.cases),
        bytes(places[case.outcome] for case in run.cases),
        zlib.compress(json.dumps([c.id for c in run.cases if c.outcome in FAULTS]).encode()),
    )


def case_key(case_id: str) -> bytes:
    return hashlib.blake2b(case_id.encode(errors="backslashreplace"), digest_size=8).digest()


def _timing(benchmark: Benchmark, case: Case | None, run: Run) -> list[Any]:
    """A row of TIMING_FIELDS. `cores` sets apart CPU timings that were pinned."""
    seconds, cores = process_seconds(benchmark, run)
    # Slurm sets every vendor's mask, so only the backend's own says which device it was.
    mask = run.stack.env.get(backend_of(run.stack).mask_variable, "0")
    return [
        benchmark.id,
        typical(seconds),
        cores,
        benchmark.reference_seconds if benchmark.method == "stored" else None,
        benchmark.threshold,
        benchmark.verdict,
        benchmark.node or run.stack.host,
        (case and case.device) or mask.partition(",")[0],
        next((found.method for found in benchmark.samples or benchmark.pairs), "trimmed"),
    ]
