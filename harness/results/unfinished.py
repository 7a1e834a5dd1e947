"""Reads what a run had found when it was killed, before it could write results.json."""

import fcntl
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.results import records
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import Case, Run, load_run
from harness.shared.messages import Outcome
from harness.util.errors import InputError
from harness.util.formatting import count
from harness.util.validation import parse

KILLED = "It was killed before its end."


def read_records(folder: Path) -> Iterator[tuple[records.Record, int]]:
    """The record and size of each whole line of a journal. Raises InputError if one is damaged."""
    with (folder / JOURNAL).open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                data = json.loads(line)
                yield parse(records.TYPES[data["type"]], data), len(line)
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{file.name}, line {number}, is damaged. Start a new run."
                ) from error


def was_killed(folder: Path) -> bool:
    """Whether it has a journal and no results, and no process is at work on it."""
    if (folder / RESULTS).exists():
        return False
    try:
        with (folder / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def load_killed(folder: Path) -> Run | None:
    """The run so far, if it started and is not just waiting for a job. Raises InputError."""
    header, stack, suites = None, None, []
    suite_of: dict[str, str] = {}
    covers: dict[str, records.CaseCovers] = {}
    attempts: dict[str, records.Attempt] = {}
    for record, _ in read_records(folder):
        match record:
            case records.Header():
                header = record
            case records.StackProbed("stack", found):
                stack = found
            case records.AllStaged():
                suites = record.records
            case records.CasesFound(suite, tests):
                suite_of |= {name: suite for name, _ in tests}
            case records.CaseCovers():
                covers[record.id] = record
            case records.DeviceLost(worker):
                attempts = {n: a for n, a in attempts.items() if a.worker != worker or not a.failed}
            case records.Attempt() if not (record.id in attempts and attempts[record.id].surprise):
                attempts[record.id] = record
    if header is None or stack is None:
        return None
    cases = []
    for name, attempt in attempts.items():
        outcome: Outcome = (
            "known-failure" if attempt.failed and not attempt.surprise else attempt.outcome
        )
        case = Case(name, outcome, attempt.duration, attempt.message, suite_of.get(name, ""))
        if outcome == "known-failure":
            case = replace(case, underlying=attempt.outcome if attempt.failed else "failed")
        if covered := covers.get(name):
            case = replace(case, operation=covered.operation, dtypes=covered.dtypes)
        cases.append(replace(case, log=attempt.log, unconfirmed=attempt.surprise))
    failures = sum(attempt.surprise for attempt in attempts.values())
    if header.request.site and not failures:
        return None
    return Run(
        verdict="fail" if failures else "undecided",
        reasons=[f"{count(failures, 'test')} failed.", KILLED] if failures else [KILLED],
        stopped=KILLED,
        id=folder.name,
        started=header.started,
        request=header.request,
        stack=stack,
        suites=suites,
        benchmarks=[],
        cases=cases,
    )


def load_finished_or_killed(folder: Path) -> Run:
    only_journal = (folder / JOURNAL).exists() and not (folder / RESULTS).exists()
    return (only_journal and load_killed(folder)) or load_run(folder)
