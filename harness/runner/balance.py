"""Divides tests among workers so that all finish together, by how long each took before."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from harness.config.plan import Suite
from harness.history.store import ANY_PURPOSE, History, Query
from harness.shared.ids import file_of, own_or_enclosing

# A piece is a worker's share of what is left, divided by this, so pieces shrink toward the end.
PIECES_OF_THE_REST = 2
# With no past durations, a piece of a slow file may take several times what was expected.
PIECES_UNSEEN = 8
# Each piece costs a process, so they stop shrinking at this part of a worker's whole share,
SMALLEST_PART = 1 / 16
# and at this many seconds.
SMALLEST_SECONDS = 30.0
PARTIAL_RUNS_READ = 3


class Durations:
    """The seconds that each test is expected to take. An unknown one counts as average."""

    def __init__(self, past: Mapping[str, float], partial: Collection[str] = ()) -> None:
        """`partial` names the suites of which some tests have never run."""
        self._past, self._partial = past, partial
        self.known = bool(past)
        self._usual = (past and fmean(past.values())) or 1.0
        self._suites: dict[tuple[str, tuple[str, ...]], float] = {}
        self._files: dict[str, float] = defaultdict(float)
        for test, seconds in past.items():
            self._files[file_of(test)] += seconds

    def of_test(self, test: str, unknown: float) -> float:
        return self._past.get(test, unknown)

    def of_suite(self, suite: Suite) -> float:
        """The time of those of its tests that have run before."""
        if (key := (suite.name, suite.scopes)) not in self._suites:
            scopes = dict.fromkeys(suite.scopes, True)
            own = (s for test, s in self._past.items() if own_or_enclosing(test, scopes))
            self._suites[key] = sum(own)
        return self._suites[key]

    def is_partial(self, suite: Suite) -> bool:
        return suite.name in self._partial and not suite.scopes[1:] and "::" not in suite.scopes[0]

    def of_tests(self, tests: Sequence[str]) -> float:
        return sum(self._past.get(test, self._usual) for test in tests)

    def of_files(self, files: Sequence[str]) -> float:
        return sum(self._files.get(file, self._usual) for file in files)


def divide(groups: Sequence[list[str]], workers: int, durations: Durations) -> list[list[str]]:
    """Cut groups of tests into pieces of neighbours, and put the longest piece first.

    Free workers take them in that order, so the short ones make up for wrong estimates.
    """
    if workers == 1:
        return list(groups)
    left = sum(map(durations.of_tests, groups))
    share = left / workers
    smallest = min(max(share * SMALLEST_PART, SMALLEST_SECONDS), share / PIECES_OF_THE_REST)
    parts = workers * (PIECES_OF_THE_REST if durations.known else PIECES_UNSEEN)
    pieces: list[list[str]] = []
    for group in sorted(groups, key=durations.of_tests, reverse=True):
        room = 0.0
        for place, test in enumerate(group):
            seconds = durations.of_tests([test])
            if place == 0 or seconds / 2 > room:
                pieces.append([])
                room = max(left / parts, smallest)
            pieces[-1].append(test)
            room -= seconds
            left -= seconds
    return sorted(pieces, key=durations.of_tests, reverse=True)


def past_durations(store: History, query: Query, suites: Collection[str]) -> Durations:
    """The tests' durations in the latest runs, back to one that ran each suite whole."""
    seconds: dict[str, float] = {}
    wanted, parts = set(suites), 0
    for past in store.find(replace(query, purposes=ANY_PURPOSE)):
        head = past.head
        if wanted.isdisjoint(suite.name for suite in head.suites):
            continue
        whole = {s.name for s in head.suites if head.is_whole and not s.names_files} & wanted
        if head.share and (head.share.never_run or head.share.unseen_files):
            whole = set()
        if not whole and (parts := parts + 1) > PARTIAL_RUNS_READ:
            continue
        for _, run in store.load([past]):
            timed = (c for c in run.cases if c.outcome != "not-run" or (c.waiting and c.duration))
            seconds = {case.id: case.duration for case in timed} | seconds
            wanted -= whole
    return Durations(seconds, wanted)
