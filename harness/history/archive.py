"""Reads a folder of runs for `harness history`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from harness.history.index import Index, RunSummary, with_index
from harness.history.store import History, PastRun, Query
from harness.results.run import FAILING, FAILING_OR_FLAKY
from harness.shared.fingerprint import Fingerprint

MACHINE = ["backend", "hardware", "stack"]
"""The columns that identify a machine. Each machine's runs are analysed separately."""
RECENT = timedelta(days=8)
"""Long enough to include a weekly run."""

Machine = tuple[str, str, str]


class CaseHistory(NamedTuple):
    """How one test has fared on one machine."""

    id: str
    now: str
    """Its latest outcome, or `gone` if no recent run had it."""
    latest: RunSummary
    first_failing: RunSummary | None
    """The start of its latest stretch of failures, which a skip does not end."""
    last_good: RunSummary | None
    runs: int
    failures: int
    flakes: int


@dataclass(frozen=True)
class Archive:
    summaries: list[RunSummary]
    """Oldest first."""
    tests: list[CaseHistory]
    """Those that ever failed or flaked, and those that were asked for."""
    damaged: list[str]
    unstarted: list[PastRun]
    """The runs whose backend did not start, and which so have no summary."""
    upgrades: list[RunSummary]
    """Newest first."""


def machine_of(stack: Fingerprint) -> Machine:
    """The values of MACHINE."""
    return stack.backend, stack.hardware, f"{stack.name}, x64" if stack.x64 else stack.name


def by_machine(summaries: list[RunSummary]) -> dict[Machine, list[RunSummary]]:
    found: dict[Machine, list[RunSummary]] = {}
    for summary in summaries:
        found.setdefault(machine_of(summary.past.head.stack), []).append(summary)
    return dict(sorted(found.items()))


def date_of(past: PastRun) -> datetime:
    return datetime.fromisoformat(past.stamp.partition(" ")[0])


def is_recent(past: PastRun, newest: PastRun) -> bool:
    return date_of(newest) - date_of(past) <= RECENT


def read_archive(reports: Path, query: Query, text: str, show: Callable[[str], None]) -> Archive:
    """Read a folder's runs, other than pull requests'. Tests whose ids hold `text` are followed
    even if they never failed. `show` is told the progress."""
    # The Jenkinsfile puts upgrades/ beside branches/NAME.
    beside = [p.with_name("upgrades") for p in reports.parents if p.name == "branches"][:1]
    history, query = History(reports, *beside), replace(query, killed_too=True)
    routine = history.find(query)[::-1]
    upgrades = history.find(replace(query, purposes=["upgrade"]))

    def summarise(index: Index, runs: list[PastRun]) -> list[RunSummary]:
        found = []
        for number, past in enumerate(runs, 1):
            show(f": {number} of {len(runs)}")
            with history.noting_damage(past.folder):
                found.append(index.summary(past))
        return found

    def read(index: Index) -> Archive:
        summaries = summarise(index, [past for past in routine if past.head.stack.hardware])
        of_upgrades = summarise(index, upgrades)
        tests = [
            _case_history(name, places, runs)
            for runs in by_machine(summaries).values()
            for name, places in index.outcomes(runs, text).items()
            if places.keys() & FAILING_OR_FLAKY or (text and text.lower() in name.lower())
        ]
        damaged = [f"Passed over {f.name}: {why}" for f, why in sorted(history.damaged.items())]
        unstarted = [past for past in routine if not past.head.stack.hardware]
        return Archive(summaries, tests, damaged, unstarted, of_upgrades)

    return with_index(read)


def _case_history(name: str, places: dict[str, list[int]], runs: list[RunSummary]) -> CaseHistory:
    """`places` says, for each outcome, which of `runs` gave the test that outcome."""
    failed = [place for outcome in FAILING for place in places.get(outcome, ())]
    flaked = places.get("flaky", [])
    good, broken = places.get("passed", []) + flaked, failed + places.get("known-failure", [])
    latest, outcome = max((max(found), outcome) for outcome, found in places.items())
    last_broken = max(broken, default=-1)
    good_before = max((place for place in good if place < last_broken), default=-1)
    return CaseHistory(
        name,
        outcome if is_recent(runs[latest].past, runs[-1].past) else "gone",
        runs[latest],
        runs[min(place for place in broken if place > good_before)] if broken else None,
        runs[max(good)] if good else None,
        len(good) + len(broken),
        len(failed),
        len(flaked),
    )
