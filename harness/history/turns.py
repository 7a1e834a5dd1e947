"""When each test last ran on a stack, and how that went."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.config.plan import Suite
from harness.history.store import MERGED, History, Query
from harness.results.run import FAILING_OR_FLAKY, Case, Run, Turn
from harness.shared.fingerprint import Fingerprint
from harness.util.times import utc

RUNS_READ = 20


@dataclass(frozen=True)
class LastResult:
    suite: str
    turn: Turn
    seconds: float
    urgent: bool = False
    """It failed, or is a benchmark."""
    after_others: bool = False


def last_results(
    history: History, stack: Fingerprint, suites: Mapping[str, Suite], started: str
) -> dict[str, LastResult]:
    """By id, for the runs that began before `started`.

    A test that waits carries its last turn along, so one run of all of a suite tells everything.
    """
    query = Query(stack.backend, stack.hardware, stack.name, before=utc(started), purposes=MERGED)
    found: dict[str, LastResult] = {}
    wanted, read = dict(suites), 0
    for past in history.find(query):
        head = past.head
        if read == RUNS_READ or not wanted:
            break
        if wanted.keys().isdisjoint(suite.name for suite in head.suites):
            continue
        for _, run in history.load([past]):
            read += 1
            timed = {benchmark.id for benchmark in run.benchmarks}
            for case in run.cases:
                if case.suite in wanted and (result := _result(case, run, case.id in timed)):
                    found.setdefault(case.id, result)
            for suite in run.suites:
                if suite.name in wanted and not (suite.unavailable or run.stopped):  # noqa: SIM102
                    if not run.not_asked(wanted[suite.name].scopes):
                        del wanted[suite.name]
    return found


def _result(case: Case, run: Run, timed: bool) -> LastResult | None:
    if case.waiting:
        return LastResult(case.suite, case.waiting, case.duration) if "::" in case.id else None
    if case.outcome == "not-run" and not case.duration:
        return None
    # One that was cut off has had its turn, or it would keep all others from theirs.
    turn = Turn(run.id, utc(run.started), case.outcome == "passed")
    urgent = timed or case.outcome in FAILING_OR_FLAKY
    return LastResult(case.suite, turn, case.duration, urgent, case.after_others)
