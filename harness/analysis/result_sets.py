"""Reads one side of a comparison: runs, or pytest-benchmark's JSON."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from harness.results.changes import stack_changes
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import Pair, Positive, Run, Sample, load_run, process_seconds
from harness.shared.fingerprint import Fingerprint
from harness.util.errors import InputError
from harness.util.files import read_json
from harness.util.validation import load_stored

MAX_FILES = 1000

_RANKS = (
    "not-run",
    "skipped",
    "passed",
    "flaky",
    "known-failure",
    "existing",
    "timeout",
    "crashed",
    "failed",
)
_FIX = "Name a run's folder, or a file from pytest's --benchmark-json or --benchmark-save."


@dataclass
class BenchmarkTimes:
    id: str
    samples: list[Sample] = field(default_factory=list)
    """One for each process."""
    controlled: bool = True
    """Whether the samples have control measurements of the machine's speed and load."""
    cores: int = 0
    """How many cores it was pinned to, or 0."""
    size: str = ""
    work: float | None = None
    """The work done in one call, in the unit of its throughput."""
    weights: list[float] = field(default_factory=list)
    """The fit of the samples to their controls."""


@dataclass
class ResultSet:
    name: str
    stack: Fingerprint
    pytest_json: bool
    """It is pytest-benchmark's JSON, which says little of the stack and has no test outcomes."""
    size: str = ""
    timings: dict[str, BenchmarkTimes] = field(default_factory=dict)
    outcomes: dict[str, str] = field(default_factory=dict)
    stopped: bool = False


@dataclass
class _JsonStats:
    median: Positive
    data: list[float] = field(default_factory=list)


@dataclass
class _JsonBenchmark:
    fullname: str
    stats: _JsonStats
    extra_info: dict[str, Any] = field(default_factory=dict)


@dataclass
class _JsonFile:
    benchmarks: list[_JsonBenchmark]
    machine_info: dict[str, Any]


def read_result_sets(first: list[Path], second: list[Path]) -> tuple[ResultSet, ResultSet]:
    """Read sides A and B. Raises InputError if files are damaged, repeated or do not match."""
    one, other = _read_side(first), _read_side(second)
    if one.pytest_json != other.pytest_json:
        raise InputError(
            "One side is a run and the other is pytest-benchmark's JSON, and they time in "
            "different ways. Name the pytest-benchmark.json in the run's folder instead."
        )
    return one, other


def _read_side(paths: list[Path]) -> ResultSet:
    files = [file for path in paths for file in _files(path)]
    if len(files) > MAX_FILES:
        raise InputError(f"A side may have {MAX_FILES} files, and this one has {len(files):,}.")
    seen: dict[bytes, Path] = {}
    side = None
    for file in files:
        part = _read_file(file)
        digest = hashlib.sha256(file.read_bytes()).digest()
        if digest in seen:
            raise InputError(f"{file} repeats {seen[digest]}, and is no new sample. Leave it out.")
        seen[digest] = file
        side = _merged(side, part, files[0], file) if side else part
    assert side
    side.name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    return side


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (path / RESULTS).exists() or (path / JOURNAL).exists():
        yield path / RESULTS
    else:
        # --benchmark-save keeps its files one folder down.
        found = [f for f in sorted(path.iterdir()) if f.suffix.lower() == ".json"]
        if not (found := found or sorted(path.glob("*/[0-9][0-9][0-9][0-9]_*.json"))):
            raise InputError(f"{path} is no run, and holds no JSON file. {_FIX}")
        yield from found


def _read_file(file: Path) -> ResultSet:
    data = read_json(file, _FIX) if file.exists() or file.name != RESULTS else None
    if data is None or (isinstance(data, dict) and "format" in data):
        return _from_run(load_run(file if data else file.parent))
    return _from_document(load_stored(_JsonFile, data, file, _FIX), file)


def _from_run(run: Run) -> ResultSet:
    side = ResultSet("", run.stack, False, run.size, stopped=bool(run.stopped))
    side.outcomes = {case.id: case.outcome for case in run.cases}
    for benchmark in run.benchmarks:
        if benchmark.seconds:
            seconds, cores = process_seconds(benchmark, run)
            side.timings[benchmark.id] = BenchmarkTimes(
                benchmark.id,
                benchmark.samples
                or _samples_of(benchmark.pairs, cores)
                or [Sample(seconds[0], 1.0)],
                controlled=bool(benchmark.samples),
                cores=cores,
                size=benchmark.size,
                work=benchmark.throughput and benchmark.throughput * benchmark.seconds,
                weights=benchmark.weights,
            )
    return side


def _samples_of(pairs: list[Pair], cores: int) -> list[Sample]:
    """The candidate's side of each pair."""
    return [
        Sample(p.seconds, 1.0, 0.0, None, False, p.compile_seconds, p.peak_bytes, p.method, cores)
        for p in pairs
    ]


def _from_document(document: _JsonFile, file: Path) -> ResultSet:
    info = document.machine_info
    cpu = info.get("cpu")
    brand = cpu.get("brand_raw", "") if isinstance(cpu, dict) else ""
    stack = Fingerprint(
        backend=str(info.get("backend", "")),
        hardware=str(info.get("hardware") or brand),
        python=str(info.get("python_version", "")),
        host=str(info.get("node", "")),
    )
    side = ResultSet("", stack, True)
    for entry in document.benchmarks:
        # The harness's files list several processes. Any other file is one process, so one sample.
        several = entry.extra_info.get("process_seconds")
        one = max(fmean(data), 1e-12) if (data := entry.stats.data) else entry.stats.median
        seconds = several if isinstance(several, list) and several else [one]
        rows = [{"seconds": s, "host": 1.0, "method": "mean"} for s in seconds]
        samples = [load_stored(Sample, row, file, _FIX) for row in rows]
        side.timings[entry.fullname] = BenchmarkTimes(entry.fullname, samples, controlled=False)
    return side


def _merged(side: ResultSet, part: ResultSet, first: Path, file: Path) -> ResultSet:
    differences = stack_changes(side.stack, part.stack)
    if side.pytest_json != part.pytest_json or side.stack.backend != part.stack.backend:
        differences.insert(0, "the kind of file, or its backend")
    if side.size != part.size:
        differences.append(f"size: {side.size} -> {part.size}")
    if differences:
        raise InputError(
            f"{first} and {file} differ ({differences[0]}), so they cannot be one side."
        )
    for name, timing in part.timings.items():
        ours = side.timings.setdefault(name, timing)
        alike = (ours.samples[0].method, ours.cores) == (timing.samples[0].method, timing.cores)
        if ours is not timing and alike and ours.controlled == timing.controlled:
            ours.samples = [*ours.samples, *timing.samples]
    for name, outcome in part.outcomes.items():  # a test passes on a side if it never failed
        side.outcomes[name] = max(side.outcomes.get(name, outcome), outcome, key=_RANKS.index)
    side.stopped &= part.stopped
    return side


def without_size(case_id: str, size: str) -> str:
    """The id with `*` for the model size among its parameters."""
    name, bracket, parameters = case_id.partition("[")
    return name + bracket + re.sub(rf"\b{size}\b", "*", parameters, count=1) if size else case_id
