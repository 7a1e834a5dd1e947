"""Two reviewed lists beside a baseline: the tests that pass, and those whose loss is accepted."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from harness.results.run import Case, Loss, Request, Run
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import Scopes, own_or_enclosing
from harness.util.files import locked, write_json
from harness.util.times import utc
from harness.util.validation import read_stored

FORMAT = 1
CANDIDATE_GRACE = timedelta(days=14)

_FIX = "Restore it from version control, or delete it and accept the losses again."


@dataclass
class Acceptance:
    run: str
    started: str
    reason: str
    tests: list[str]


@dataclass
class _LostTestsFile:
    format: int
    accepted: list[Acceptance]


@dataclass
class _Passes:
    """The tests that passed on one stack, at one precision, size and seed."""

    stack: str
    x64: bool
    size: str
    seed: int
    run: str
    started: str
    tests: list[str]


@dataclass
class _PassedTestsFile:
    format: int
    passed: list[_Passes]


def passed_path(baseline: Path) -> Path:
    return baseline.parent / "passed-tests" / baseline.name


def _load_passed(path: Path) -> list[_Passes]:
    fix = "Restore it from version control, or delete it and accept a run again."
    return read_stored(_PassedTestsFile, path, FORMAT, fix).passed if os.path.lexists(path) else []


def listed_passes(path: Path, stack: Fingerprint) -> list[Run]:
    """What the baseline lists for a stack, as runs that hold only passes. Raises InputError."""
    return [
        Run(
            verdict="pass",
            id=passes.run,
            started=passes.started,
            request=Request([], seed=passes.seed),
            size=passes.size,
            stack=stack,
            benchmarks=[],
            cases=[Case(name, "passed") for name in passes.tests],
        )
        for passes in _load_passed(path)
        if (passes.stack, passes.x64) == (stack.name, stack.x64)
    ]


def list_passes(path: Path, run: Run, is_listable: Callable[[str], bool]) -> int:
    """Add the run's passes to the list, and drop what it skipped or lacks. Returns their number."""
    outcomes = {case.id: case.outcome for case in run.cases}
    passed = {name for name, outcome in outcomes.items() if outcome == "passed" and "::" in name}
    passed = set(filter(is_listable, passed))
    searched = Scopes(
        path
        for suite in run.suites
        if run.is_whole and not suite.unavailable
        for path in suite.paths
    )

    def stays(name: str) -> bool:
        outcome = own_or_enclosing(name, outcomes)
        return outcome != "skipped" if outcome else not searched.hold(name)

    if not (passed or path.exists()):
        return 0
    key = run.stack.name, run.stack.x64, run.size, run.request.seed
    with locked(path):
        lists = {(p.stack, p.x64, p.size, p.seed): p for p in _load_passed(path)}
        earlier = lists[key].tests if key in lists else []
        tests = sorted(passed.union(filter(stays, earlier)))
        if tests != earlier:
            lists[key] = _Passes(*key, run.id, run.started, tests)
            write_json(path, _PassedTestsFile(FORMAT, list(lists.values())))
    return len(passed)


def accepted_path(baseline: Path) -> Path:
    return baseline.parent / "lost-tests" / baseline.name


def load_accepted(path: Path) -> list[Acceptance]:
    if not os.path.lexists(path):
        return []
    return read_stored(_LostTestsFile, path, FORMAT, _FIX).accepted


def accept_losses(path: Path, run: Run, reason: str) -> None:
    new = Acceptance(run.id, run.started, reason, [loss.id for loss in run.lost])
    with locked(path):
        others = [
            old for old in load_accepted(path) if (old.run, old.tests) != (new.run, new.tests)
        ]
        write_json(path, _LostTestsFile(FORMAT, [*others, new]))


def unaccepted(losses: list[Loss], accepted: list[Acceptance], *, candidate: bool) -> list[Loss]:
    """The losses that no acceptance covers. One ends when the test passes again after it.

    For a `candidate` (a pull request or an upgrade) it lasts CANDIDATE_GRACE longer, since the test
    goes on passing on the reference until the candidate is merged.
    """
    when: dict[str, str] = {}
    for acceptance in sorted(accepted, key=lambda acceptance: utc(acceptance.started)):
        when.update(dict.fromkeys(acceptance.tests, utc(acceptance.started)))
    grace = CANDIDATE_GRACE if candidate else timedelta()

    def is_covered(loss: Loss) -> bool:
        passed, accepted = utc(loss.passed_at), when.get(loss.id)
        if not accepted:
            return False
        return passed <= (datetime.fromisoformat(accepted) + grace).isoformat()

    return [loss for loss in losses if not is_covered(loss)]
