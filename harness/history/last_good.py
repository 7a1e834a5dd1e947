"""Finds the last run that passed: as a whole, for an upgrade, or in one case, for a ticket."""

from pathlib import Path

from harness.config.settings import DEFAULT_STACK
from harness.history.store import History, PastRun, Query, earlier_than
from harness.results.run import PASSING_TIMINGS, Benchmark, Case, Run
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import Scopes

MAX_RUNS = 60
"""How many earlier runs are searched for each case."""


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
    for past in history.find(earlier_than(run, folder)) if faults else ():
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
