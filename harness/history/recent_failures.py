"""Which tests failed in the latest runs, so that the next run can try them first."""

from dataclasses import replace

from harness.history.store import ANY_PURPOSE, History, Query

RUNS_READ = 3
MAX_TESTS = 50
"""Each runs twice, and a few show a bad build as well as thousands."""


def failed_lately(store: History, query: Query, suites: set[str]) -> list[str]:
    """Some of the tests that failed in one of their suite's last few runs, and did not hang."""
    runs = store.find(replace(query, purposes=ANY_PURPOSE))
    latest = {
        past.folder: past
        for name in sorted(suites)
        for past in [p for p in runs if any(s.name == name for s in p.head.suites)][:RUNS_READ]
        if past.head.verdict != "pass"
    }
    failed = {
        case.id
        for _, run in store.load(latest.values())
        for case in run.cases
        if case.outcome in ("failed", "crashed") and case.suite in suites and "::" in case.id
    }
    return sorted(failed)[:: len(failed) // MAX_TESTS + 1]
