"""Which tests failed in the latest runs, so that the next run can try them first."""

import re
from dataclasses import replace

from harness.history.store import ANY_PURPOSE, History, Query
from harness.results.run import FAILING

RUNS_READ = 3
_ORDER_FILE = re.compile(r"@.*orders/\d+-\d+\.txt")
"""In the command that reproduces a failure, the list of the tests that must run before it."""


def failed_lately(store: History, query: Query, suites: set[str]) -> list[str]:
    """The ids that failed in one of their suite's last few runs, pull requests included.

    A test that fails only after others is left out, because it would pass if it ran first.
    """
    runs = store.find(replace(query, purposes=ANY_PURPOSE))
    latest = {
        past.folder: past
        for name in sorted(suites)
        for past in [p for p in runs if any(s.name == name for s in p.head.suites)][:RUNS_READ]
        if past.head.verdict != "pass"
    }
    cases = [
        case
        for _, run in store.load(latest.values())
        for case in run.cases
        if case.outcome in FAILING and case.suite in suites
    ]
    after_others = {case.id for case in cases if _ORDER_FILE.search(case.reproduce)}
    return sorted({case.id for case in cases} - after_others)
