"""Decides, from what a run knows, which processes to start next."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from harness.analysis.errors import missing_call
from harness.analysis.grouping import group_by_error
from harness.analysis.known import KnownFailures
from harness.config.plan import Suite
from harness.results.records import Attempt, Stage
from harness.runner.balance import Durations, divide
from harness.runner.device_needs import wants_more_devices
from harness.runner.outcomes import case_status
from harness.runner.rota import Rota
from harness.runner.state import CaseState, RunState
from harness.shared.ids import file_of, within
from harness.shared.messages import CaseKind

# Up to this many workers share whole files evenly enough, and so need not collect each twice.
FEW_WORKERS = 4
# Past this many failures in a file, those with one error share a fresh process, or
# a broken backend would cost an interpreter start for each of thousands of tests.
MAX_SEPARATE_RETRIES = 8


@dataclass(frozen=True)
class Task:
    """What one pytest process does."""

    suite: str
    paths: list[str]
    """The files and folders to collect."""
    stage: Stage = Stage.FIRST
    tests: list[str] | None = None
    """What to run, in order. None to discover what the paths hold."""
    kinds: tuple[CaseKind, ...] = ()
    """Which kinds of discovered test to run at once, which saves collecting them twice."""
    list_files: bool = False
    """Only find the test files, without importing them."""
    judged: frozenset[str] | None = None
    """If given, only these tests' results count. A replay runs the others for their effects."""
    exclusive: bool = False
    """Nothing else runs meanwhile, and it sees every device."""
    timed: bool = False
    mask: Mapping[str, str] | None = None
    """The device that it must have, if not any."""


@dataclass(frozen=True)
class TaskPlanner:
    """Plans discovery, then first runs, retries, replays and repeats. It starts nothing itself."""

    suites: Mapping[str, Suite]
    known: KnownFailures
    workers: int
    starts_paired: Callable[[str], bool]
    """Whether a benchmark's first run is left to the pairing."""
    durations: Durations = field(default_factory=lambda: Durations({}))
    first: frozenset[str] = frozenset()
    """The tests that failed lately, which get an early process besides their turn."""
    masked: bool = False
    """Whether a worker sees only one of its node's devices, unless its task is exclusive."""
    rota: Rota = field(default_factory=lambda: Rota({}))

    def next_tasks(self, state: RunState) -> list[Task]:
        """Tasks that do not depend on one another. None are left once every outcome is final."""
        if tasks := list(self._early(state)):
            return tasks
        if tasks := list(self._discoveries(state)):
            if self.workers > 1:
                tasks.sort(key=lambda task: self.durations.of_files(task.paths), reverse=True)
            return tasks
        waiting = defaultdict(list)
        for case in state.cases.values():
            if case.suite in self.suites and not self.rota.holds_back(case, state):
                waiting[case_status(case, state, self.known).needs].append(case)
        return (
            list(self._first_runs(waiting[Stage.FIRST], state))
            or list(self._with_every_device(waiting[None]))
            or list(self._retries(waiting[Stage.RETRY], state))
            or list(self._replays(waiting[Stage.REPLAY], state))
            or list(self._repeats(waiting[Stage.REPEAT], state))
        )

    def _early(self, state: RunState) -> Iterator[Task]:
        """Try recent failures in a process of their own, and leave the usual order as it is."""
        begun = state.tried_early | {suite for suite, _ in state.discovered}
        for name, suite in self.suites.items():
            files = {file_of(test) for test in self.first if suite.covers(test)}
            if name not in begun and (paths := [f for f in files if suite.path_of(f).is_file()]):
                yield Task(name, sorted(paths), Stage.EARLY, kinds=("test",))

    def _repeats(self, cases: list[CaseState], state: RunState) -> Iterator[Task]:
        groups = defaultdict(list)
        for case in cases:
            mask = state.workers[self._failure_of(case, state).worker].mask
            shared = file_of(case.id) if case.kind == "test" else case.id
            groups[shared, tuple(mask.items())].append(case)
        for (_, mask_items), group in groups.items():
            yield replace(self._task(group, Stage.REPEAT), mask=dict(mask_items))

    def _with_every_device(self, cases: list[CaseState]) -> Iterator[Task]:
        """Run again, unmasked, each test that skipped itself for want of devices."""
        groups = defaultdict(list)
        for case in cases:
            if len(case.attempts) == 1 and self._was_masked_out(case):
                groups[case.id if case.kind == "isolated" else file_of(case.id)].append(case)
        return (self._task(group, Stage.FIRST) for group in groups.values())

    def _was_masked_out(self, case: CaseState) -> bool:
        return (
            self.masked
            and case.kind in ("test", "isolated")
            and any(map(wants_more_devices, case.attempts[:1]))
        )

    def _discoveries(self, state: RunState) -> Iterator[Task]:
        for name, suite in self.suites.items():
            for group in starting_groups(suite, state):
                paths = [path for path in group if (name, path) not in state.discovered]
                paths = [path for path in paths if not self.rota.holds_back_file(name, path, state)]
                for part in ([path] for path in paths) if name in state.split_suites else [paths]:
                    if part and suite.settings.split and suite.path_of(part[0]).is_dir():
                        yield Task(name, part, list_files=True)
                    elif part:
                        yield Task(name, part, kinds=self._run_at_once(suite, part, state))

    def _run_at_once(self, suite: Suite, paths: list[str], state: RunState) -> tuple[CaseKind, ...]:
        """The kinds of test that a discovery may run, where none of them can have run before."""
        others = [scope for s in self.suites.values() if s is not suite for scope in s.scopes]
        shared = any(within(a, b) or within(b, a) for a in paths for b in others)
        if shared or not state.reopened.isdisjoint(paths) or self.rota.governs(suite.name):
            return ()
        if self.workers == 1:
            return ("test", "exclusive")
        # One of several workers that collected a whole suite would keep it all.
        return ("test",) if suite.settings.split and self.workers <= FEW_WORKERS else ()

    def _first_runs(self, cases: list[CaseState], state: RunState) -> Iterator[Task]:
        groups = defaultdict(list)
        for case in cases:
            if case.kind == "isolated":
                yield self._task([case], Stage.FIRST)
            elif case.kind != "benchmark":
                split = self.suites[case.suite].settings.split or case.suite in state.split_suites
                file = file_of(case.id) if split else ""
                whole = self._exclusive(case)
                groups[case.suite, file, whole].append(case.id)
        shared = [group for (_, _, whole), group in groups.items() if not whole]
        exclusive = [group for (_, _, whole), group in groups.items() if whole]
        for piece in divide(shared, self.workers, self.durations) + exclusive:
            yield self._task([state.cases[test] for test in piece], Stage.FIRST)
        # A process to each benchmark: its time, compile time and peak memory must not depend on
        # which others were selected. One run of an application times all its phases.
        alone = defaultdict(list)
        for case in cases:
            if case.kind == "benchmark" and not self.starts_paired(case.id):
                alone[case.suite if self.suites[case.suite].app else case.id].append(case)
        yield from (self._task(group, Stage.FIRST) for group in alone.values())

    def measurement(self, cases: list[CaseState]) -> Task:
        """The task that times these benchmarks once more."""
        return self._task(cases, Stage.MEASURE)

    def _retries(self, cases: list[CaseState], state: RunState) -> Iterator[Task]:
        groups = defaultdict(list)
        for case in cases:
            if case.kind == "file":
                yield Task(case.suite, [file_of(case.id)], Stage.RETRY, judged=frozenset([case.id]))
            else:
                mask = state.workers[self._failure_of(case, state).worker].mask
                groups[file_of(case.id), case.kind, tuple(mask.items())].append(case)
        for (_, kind, mask_items), group in groups.items():
            separate = kind in ("benchmark", "isolated") or len(group) <= MAX_SEPARATE_RETRIES
            failures = [self._failure_of(case, state) for case in group]
            # A test that spoils others seldom fails with their error.
            # Nor does a backend come to lack a call through what ran before.
            lacks = {f.id for f in failures if kind == "test" and missing_call(f.message)}
            lacking = [failure for failure in failures if failure.id in lacks]
            failures = [failure for failure in failures if failure.id not in lacks]
            parts = [[f] for f in failures] if separate else [*group_by_error(failures).values()]
            for same in filter(None, [*parts, lacking]):
                part = [state.cases[failure.id] for failure in same]
                # On the same device, or one bad GPU would make every failure look flaky.
                yield replace(self._task(part, Stage.RETRY), mask=dict(mask_items))

    def _replays(self, cases: list[CaseState], state: RunState) -> Iterator[Task]:
        suspects = defaultdict(list)
        for case in cases:
            if case.kind == "file":
                paths = state.workers[self._failure_of(case, state).worker].paths
                yield Task(case.suite, paths, Stage.REPLAY, judged=frozenset([case.id]))
                continue
            suspects[self._failure_of(case, state).worker].append(case)
        for worker, group in suspects.items():
            process, judged = state.workers[worker], frozenset(case.id for case in group)
            last = max(place for place, test in enumerate(state.ran[worker]) if test in judged)
            yield Task(
                process.suite,
                process.paths,
                Stage.REPLAY,
                state.ran[worker][: last + 1],
                judged=judged,
                exclusive=self._exclusive(group[0]),
                timed=group[0].kind == "benchmark",
                mask=process.mask,
            )

    def _failure_of(self, case: CaseState, state: RunState) -> Attempt:
        attempt = case_status(case, state, self.known).attempt
        assert attempt is not None
        return attempt

    def _exclusive(self, case: CaseState) -> bool:
        marked = case.kind == "exclusive" and self.workers > 1
        return case.kind == "benchmark" or marked or case.crowded or self._was_masked_out(case)

    def _task(self, cases: list[CaseState], stage: Stage) -> Task:
        tests = [case.id for case in cases]
        files = list(dict.fromkeys(map(file_of, tests)))
        first = cases[0]
        timed, exclusive = first.kind == "benchmark", any(map(self._exclusive, cases))
        return Task(first.suite, files, stage, tests, exclusive=exclusive, timed=timed)


def starting_groups(suite: Suite, state: RunState) -> list[list[str]]:
    """The paths that are collected together: all of the suite's, unless it is split.

    Then its files that are named are one group, its folders another, which is only listed, and
    each file found there a group of its own.
    """
    files = list(dict.fromkeys(map(file_of, suite.scopes)))
    paths = [a for a in files if not any(a != b and within(a, b) for b in files)]
    if not suite.settings.split:
        return [paths]
    folders = [path for path in paths if suite.path_of(path).is_dir()]
    named = [path for path in paths if path not in folders]
    found = ([file] for file in state.files[suite.name] if suite.covers(file))
    return [group for group in (named, folders, *found) if group]
