"""The little that history needs of a run, cached in the run's folder.

A digest is only an index: one that is missing, damaged or older than results.json is made again.
"""

import contextlib
import hashlib
import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from harness.backends.changes import facts_of
from harness.backends.devices import MASKS
from harness.errors import InputError
from harness.files import write_bytes
from harness.gate.statistics import typical
from harness.history.runs import is_routine, stamp_of
from harness.ids import file_of
from harness.results import FAILING, Benchmark, Case, Outcome, Run, load_run, process_seconds

NAME = ".digest"
FORMAT = 1
OUTCOMES: tuple[str, ...] = get_args(Outcome)
FAULTS = (*sorted(FAILING), "flaky")
TIMING_FIELDS = ("id", "seconds", "cores", "baseline", "threshold", "verdict", "node", "device")


@dataclass(frozen=True)
class Digest:
    folder: Path
    about: dict[str, Any]
    keys: bytes
    """Eight bytes for each case's id."""
    outcomes: bytes
    """A byte for each case: its place in OUTCOMES."""
    packed_faults: bytes

    def faults(self) -> list[str]:
        """The ids of the cases that had one of FAULTS, in their order."""
        ids: list[str] = json.loads(zlib.decompress(self.packed_faults))
        return ids


def key_of(case_id: str) -> bytes:
    return hashlib.blake2b(case_id.encode(errors="backslashreplace"), digest_size=8).digest()


def load_digest(folder: Path) -> Digest:
    """Raises InputError if the run itself is damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        header, _, body = (folder / NAME).read_bytes().partition(b"\n")
        *stamp, checksum, count, length = json.loads(header)
        if stamp == _stamp(folder) and checksum == zlib.crc32(body):
            about, rest = json.loads(body[:length]), body[length:]
            keys, outcomes = rest[: 8 * count], rest[8 * count : 9 * count]
            return Digest(folder, about, keys, outcomes, rest[9 * count :])
    return store_digest(load_run(folder), folder)


def store_digest(run: Run, folder: Path) -> Digest:
    faults = [case.id for case in run.cases if case.outcome in FAULTS]
    places = {outcome: place for place, outcome in enumerate(OUTCOMES)}
    about = json.dumps(_about(run, folder)).encode()
    digest = Digest(
        folder,
        json.loads(about),
        b"".join(key_of(case.id) for case in run.cases),
        bytes(places[case.outcome] for case in run.cases),
        zlib.compress(json.dumps(faults).encode()),
    )
    body = about + digest.keys + digest.outcomes + digest.packed_faults
    header = json.dumps([*_stamp(folder), zlib.crc32(body), len(run.cases), len(about)])
    with contextlib.suppress(InputError):  # someone else's folder is read all the same
        write_bytes(folder / NAME, header.encode() + b"\n" + body)
    return digest


def _stamp(folder: Path) -> list[int]:
    status = (folder / "results.json").stat()
    return [FORMAT, status.st_size, status.st_mtime_ns]


def _about(run: Run, folder: Path) -> dict[str, Any]:
    stack = run.stack
    files: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(OUTCOMES))
    for case in run.cases:
        files[case.suite, file_of(case.id)][OUTCOMES.index(case.outcome)] += 1
    timed = {benchmark.id: benchmark for benchmark in run.benchmarks if benchmark.seconds}
    cases = {case.id: case for case in run.cases if case.id in timed}
    return {
        "stamp": stamp_of(run, folder),
        "routine": is_routine(run) and bool(stack.hardware),
        "whole": not (run.stopped or run.request.keyword or run.request.benchmarks_only),
        "targets": " ".join(sorted(run.request.targets)),
        "verdict": run.verdict,
        "backend": stack.backend,
        "hardware": stack.hardware,
        "stack": stack.name + ", x64" * stack.x64,
        "facts": facts_of(stack),
        "timings": [_timing(benchmark, cases.get(name), run) for name, benchmark in timed.items()],
        "files": [[*place, *counts] for place, counts in files.items()],
        "primitives": {name: " ".join(dtypes) for name, dtypes in run.primitives.items()},
    }


def _timing(benchmark: Benchmark, case: Case | None, run: Run) -> list[Any]:
    """TIMING_FIELDS. On the CPU a pair's time is that of fewer cores, so it is kept apart."""
    seconds, cores = process_seconds(benchmark, run)
    masks = [run.stack.env[name] for name in MASKS.values() if name in run.stack.env]
    return [
        benchmark.id,
        typical(seconds),
        cores,
        benchmark.reference_seconds if benchmark.method == "stored" else None,
        benchmark.threshold,
        benchmark.verdict,
        benchmark.node or run.stack.host,
        (case and case.device) or next(iter(masks), "0").partition(",")[0],
    ]
