"""Looks up in earlier runs when each test last ran, last passed or last failed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import DEFAULT_STACK
from harness.history.store import ANY_PURPOSE, MERGED, History, PastRun, Query, earlier_than
from harness.results.run import FAILING_OR_FLAKY, PASSING_TIMINGS, Benchmark, Case, Run, Turn
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import Scopes
from harness.util.times import utc

RUNS_FOR_TURNS = 20
MAX_RUNS = 60
"""How many earlier runs are searched for each case."""
RECENT_RUNS = 3
MAX_TRIED_EARLY = 50
"""Each runs twice, and a few show a bad build as well as thousands."""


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
        if read == RUNS_FOR_TURNS or not wanted:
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


def last_good_run(history: History, scopes: list[str], new: Fingerprint) -> PastRun | None:
    """The newest routine run that passed all of `scopes` on the new stack's backend.

    It prefers runs of a stack with the same name, and then runs from before the upgrade.
    """

    def rank(past: PastRun) -> tuple[bool, bool, bool, str]:
        old = past.head.stack
        differs = (old.driver, old.packages, old.env) != (new.driver, new.packages, new.env)
        return old.name == new.name, old.name == DEFAULT_STACK, differs, past.stamp

    return max(
        history.find(Query(new.backend, verdict="pass", covers=scopes)),
        key=rank,
        default=None,
    )


def last_passes(run: Run, folder: Path, faults: list[Case | Benchmark]) -> list[PastRun | None]:
    """For each case or benchmark, the newest earlier run in which it passed."""
    history = History.of(run.request, folder)
    found: list[PastRun | None] = [None] * len(faults)
    tries = [0] * len(faults)
    if not faults:
        return []
    for past in history.find(earlier_than(run, folder)):
        scopes = Scopes(past.head.scopes or ["."])
        wanted = [
            n
            for n, f in enumerate(faults)
            if not found[n] and tries[n] < MAX_RUNS and scopes.hold(f.id)
        ]
        for _, earlier in history.load([past] if wanted else []):
            passed = {case.id for case in earlier.cases if case.outcome == "passed"}
            fast = {b.id for b in earlier.benchmarks if b.verdict in PASSING_TIMINGS}
            if past.head.id in run.baseline_runs:  # what it timed is the standard
                fast |= {b.id for b in earlier.benchmarks if b.verdict != "missing"}
            for n in wanted:
                tries[n] += 1
                if faults[n].id in (passed if isinstance(faults[n], Case) else fast):
                    found[n] = past
    return found


def failed_lately(store: History, query: Query, suites: set[str]) -> list[str]:
    """Some of the tests that failed in one of their suite's last few runs, and did not hang."""
    runs = store.find(replace(query, purposes=ANY_PURPOSE))
    latest = {
        past.folder: past
        for name in sorted(suites)
        for past in [p for p in runs if any(s.name == name for s in p.head.suites)][:RECENT_RUNS]
        if past.head.verdict != "pass"
    }
    failed = {
        case.id
        for _, run in store.load(latest.values())
        for case in run.cases
        if case.outcome in ("failed", "crashed") and case.suite in suites and "::" in case.id
    }
    return sorted(failed)[:: len(failed) // MAX_TRIED_EARLY + 1]
