"""Turns one worker's events, and the way that it ended, into journal records.

Whatever happens, a task that ends has moved the run on: some test or file has a new attempt, or
the task will be tried in smaller pieces.
"""

import functools
import hashlib
import re
import time
from collections.abc import Callable, Sequence

from harness.analysis.errors import is_disk_error
from harness.results import records
from harness.results.folder import JOURNAL
from harness.results.records import Attempt, Stage
from harness.results.run import FAILING
from harness.runner.journal import Journal
from harness.runner.tasks import Task
from harness.runner.worker import Worker, WorkerContext
from harness.shared.ids import exit_id, file_of, within
from harness.shared.messages import (
    CANNOT_WRITE,
    CaseAdded,
    CaseEnded,
    CaseKind,
    CaseStarted,
    Collected,
    Collecting,
    Compiled,
    Covering,
    Imported,
    Measurement,
    NotCollected,
    Outcome,
    PhaseFailed,
    SearchMarked,
    SessionEnded,
    Stopping,
    Timing,
)
from harness.shared.signature import last_error
from harness.util import formatting
from harness.util.errors import DiskFullError, InputError, StackError
from harness.util.files import require_space, writing
from harness.util.processes import describe_exit

OUT_OF_MEMORY = re.compile(
    r"RESOURCE_EXHAUSTED|OUT_OF_(DEVICE_)?MEMORY|[Oo]ut of memory|_ALLOC_FAILED"
)
_CANNOT_FLUSH = 120
"""Python's exit code when it cannot write the last of its output."""
_FATAL = re.compile(r"^F\d{4} .*?\] (.*)|^\d{4}-\S+ \S+ F .*?\] (.*)|^(terminate called.*)", re.M)
_FRAME = re.compile(r'^Current thread .*\n\s+File ".*", line \d+ in (\S+)', re.M)


class Recorder:
    def __init__(
        self, number: int, task: Task, worker: Worker, journal: Journal, context: WorkerContext
    ) -> None:
        self.number = number
        self.task = task
        self.worker = worker
        self.suspicious = False
        """Whether something happened that a dead device would explain."""
        self.timings: dict[str, Measurement] = {}
        self.excuses: re.Pattern[str] | None = None
        """Errors that say how the test was run, and nothing of the test. They are not recorded."""
        self.excused: set[str] = set()
        self._journal = journal
        self._known = context.known
        self._stack = context.stack.name
        self._collecting = ""
        self._running = ""
        self._since = time.monotonic()
        self._offset = 0
        self._collected: list[str] | None = None
        self._recorded: set[str] = set()
        self._stopping: Stopping | None = None
        self._divided = False
        self._ended: SessionEnded | None = None
        self._failed_already = ""
        """The error of the running test, whose teardown has not finished."""

    def read(self) -> None:
        """Journal the events that the worker has sent since the last call."""
        for event in self.worker.events():
            match event:
                case CaseStarted():
                    self._running, self._offset, self._failed_already = event.id, event.offset, ""
                    self._since = time.monotonic()
                case Covering(operation, dtypes):
                    self._journal.add(records.CaseCovers(self._running, operation, dtypes))
                case PhaseFailed(message):
                    self._failed_already = message
                case Imported():
                    self._record_sources(event)
                case NotCollected():
                    self._record_uncollected(event)
                case CaseEnded():
                    self._running = ""
                    self._record_event(event)
                    self._offset = event.offset
                case Collecting():
                    self._collecting, self._offset = event.id, event.offset
                    self._since = time.monotonic()
                case Collected(tests, files):
                    self._record_collected(tests, files)
                case Compiled(primitives):
                    self._journal.add(records.PrimitivesCompiled(primitives))
                case SearchMarked(name, role) if name not in self._journal.state.search_tests:
                    self._journal.add(records.SearchTestFound(name, role))
                case CaseAdded(case_id, kind):
                    self._journal.add(records.CasesFound(self.task.suite, [(case_id, kind)]))
                case Stopping("wrong-stack", message):
                    raise wrong_stack(self._stack, message)
                case Stopping():
                    self._stopping, self.suspicious = event, True
                case SessionEnded():
                    self._ended = event

    def cut_off(self, looks_hung: Callable[[str, float], bool]) -> None:
        """The run's time is up. A test or file that seems to hang must not pass for waiting."""
        self.read()
        name = self._running or ("" if self._collected is not None else self._collecting)
        seconds = round(time.monotonic() - self._since, 3)
        if name and looks_hung(name, seconds) and (self._running or self._add_file(name)):
            message = (
                f"It had been running for {formatting.duration(seconds)} when the time ran out."
            )
            self._record(name, "not-run", message, self.worker.output(self._offset), seconds)

    def finish(self, code: int) -> None:
        """Give an outcome to whatever the worker was doing when it ended with this exit code."""
        self.read()
        output = self.worker.output(self._offset)
        if self._ended and self._ended.problem == "usage":
            said = re.split(r"error: ", self._ended.message)[-1].splitlines()[0].rstrip(".")
            if "'-k'" in said or "'-m'" in said:
                raise InputError(f"{said}. Use names, and, or, not.")
            if said.startswith("HARNESS_"):  # a suite's own variable
                raise InputError(f"{said}.")
            raise InputError(
                f"pytest refuses the options of suite '{self.task.suite}': {said}. Correct its "
                "`args` or pytest settings, or add the plugin that they need to its `requires`."
            )
        outcome, message = self._cause(code, output)
        self._require_writable(code, outcome, message)
        self.suspicious |= not self._ended or self._collected is None
        if self.task.stage == Stage.EARLY:  # anything else will happen again in its turn
            if self._running and not self._stopping:
                self._record(self._running, *self._worse(outcome, message), output)
            self._journal.add(records.TriedEarly(self.task.suite))
        elif self._stopping and self._stopping.reason == "wrong-backend":
            self._record_wrong_backend(self._stopping.message)
        elif self._running:
            self._record(self._running, *self._worse(outcome, message), output)
        elif self._collected is None:
            self._record_no_collection(outcome, message, output)
        elif not self._stopping and self._failed_at_exit(code):
            self._record_exit(outcome, message, output)
        moved_on = (self._recorded or self._divided) and not self.task.judged
        if self.task.tests is not None and not moved_on:
            self._record_not_run(self.task.tests, f"Its process ended before it: {message}", output)

    def _require_writable(self, code: int, outcome: Outcome, message: str) -> None:
        """Raise DiskFullError if a full disk ended the worker, which says nothing of its tests."""
        at_exit = not self._running and self._collected is not None and outcome in FAILING
        if code == CANNOT_WRITE or (at_exit and (code == _CANNOT_FLUSH or is_disk_error(message))):
            folder = self._journal.folder
            raise DiskFullError(f"A worker could not write in {folder}. Free some space.")

    def _cause(self, code: int, output: str) -> tuple[Outcome, str]:
        if (ended := self._ended) and code == ended.status % 256 and not self.worker.timed_out:
            said = ended.message or last_error(output) or f"pytest {describe_exit(code)}"
            return "skipped" if ended.problem == "skipped" else "failed", said
        return describe_death(self.worker, code, output)

    def _worse(self, outcome: Outcome, message: str) -> tuple[Outcome, str]:
        """Join the way that a process died with the error that its test had already raised."""
        earlier, is_known = (
            self._failed_already,
            functools.partial(self._known.expecting, self._running),
        )
        if not earlier or is_known(earlier):
            return outcome, message
        if is_known(message):
            return "failed", earlier
        return outcome, f"{message}\nBefore that, the test had failed: {earlier}"

    def _failed_at_exit(self, code: int) -> bool:
        if self._ended is None or code != self._ended.status % 256:
            return True
        # A hook that judges the whole session, as a floor on coverage does, means nothing in a
        # process that only collects or retries.
        ran_in_earnest = self.worker.latest and self.task.stage in (Stage.FIRST, Stage.MEASURE)
        return bool(self._ended.problem and ran_in_earnest)

    def _record_exit(self, outcome: Outcome, message: str, output: str) -> None:
        case_id = exit_id(self.task.suite)
        self._journal.add(records.CasesFound(self.task.suite, [(case_id, "exit")]))
        self._add_attempt(case_id, "failed" if outcome == "skipped" else outcome, message, output)

    def _record_sources(self, event: Imported) -> None:
        known = self._journal.state.sources
        new = {file: digest for file, digest in event.files.items() if known.get(file) != digest}
        # A module that is imported later may be one that a test has just written.
        if event.collecting:
            for file in new.keys() & known.keys():
                self._journal.add(records.SourceEdited(file))
        if new:
            self._journal.add(records.SourcesRead(new))

    def _record_event(self, event: CaseEnded) -> None:
        failed = event.outcome in FAILING
        output = self.worker.output(self._offset, event.offset) if failed else ""
        # One subtest's known failure must not hide another's new one, or the teardown's.
        errors = [e for e in dict.fromkeys(event.errors) if not self._known.expecting(event.id, e)]
        message = errors[0] if errors and event.outcome == "failed" else event.message
        others = [error for error in errors if error != message]
        self._record(event.id, event.outcome, message, output, event.duration, event.timing, others)

    def _record_uncollected(self, event: CaseEnded) -> None:
        if self.task.stage == Stage.EARLY:
            return
        if self.task.tests is None:
            if self._add_file(event.id):
                self._record_event(event)
        elif event.outcome == "failed":
            self.suspicious = True
            output = self.worker.output(self._offset, event.offset)
            self._record_file_not_run(event.id, event.message, output)

    def _record_collected(self, tests: list[tuple[str, CaseKind]], files: list[str]) -> None:
        self._collected = [case_id for case_id, _ in tests]
        task = self.task
        if task.stage == Stage.EARLY:
            return
        if task.tests is not None:
            found = set(self._collected)
            lost = [test for test in task.tests if test not in found]
            self._record_not_run(
                lost, "A fresh process did not collect it. Make its id repeatable."
            )
            return
        self._journal.add(records.CasesFound(task.suite, tests))
        if task.list_files:
            self._journal.add(records.FilesListed(task.suite, files))
        self._journal.add(records.PathsDiscovered(task.suite, task.paths))
        for file in (task.judged or set()) - self._recorded:
            self._record(file, "passed", "")  # this time it could be imported

    def _record_wrong_backend(self, message: str) -> None:
        tests = self._collected or []
        state = self._journal.state
        if self.task.suite not in state.split_suites and self.task.paths != [
            file_of(self._running)
        ]:
            # Importing any of its files may have moved JAX, so each gets a process of its own.
            self._journal.add(records.SuiteSplit(self.task.suite))
            self._divided = True
        else:
            # The file's other tests would cost a process each, to end the same way.
            waiting = tests[tests.index(self._running) :]
            self._record_not_run(
                [t for t in waiting if file_of(t) == file_of(self._running)], message
            )

    def _record_no_collection(self, outcome: Outcome, message: str, output: str) -> None:
        task = self.task
        culprit = "" if self._ended else self._collecting
        if task.tests is not None:
            self._record_file_not_run(culprit, message, output)
        elif task.judged:
            for file in task.judged - self._recorded:
                self._record(file, outcome, message, output)
        elif culprit and self._add_file(culprit):
            self._record(culprit, outcome, message, output)
        elif len(task.paths) > 1:
            self._journal.add(records.SuiteSplit(task.suite))
        else:
            if not self._recorded and self._add_file(task.paths[0]):
                self._record(task.paths[0], outcome, message, output)
            self._journal.add(records.PathsDiscovered(task.suite, task.paths))

    def _add_file(self, case_id: str) -> bool:
        """Make a case of a file that cannot be collected. Returns whether its outcome is wanted."""
        if self.task.judged:
            return case_id in self.task.judged
        if case_id in self._journal.state.cases:
            return False
        self._journal.add(records.CasesFound(self.task.suite, [(case_id, "file")]))
        return True

    def _record_file_not_run(self, file: str, message: str, output: str) -> None:
        tests = [test for test in self.task.tests or [] if file and within(test, file)]
        self._record_not_run(tests, f"Its file could not be collected again: {message}", output)

    def _record_not_run(self, tests: list[str], message: str, output: str = "") -> None:
        for test in tests:
            if test not in self._recorded:
                self._record(test, "not-run", message, output)
                output = ""  # one log serves

    def _record(
        self,
        case_id: str,
        outcome: Outcome,
        message: str,
        output: str = "",
        duration: float = 0.0,
        timing: Timing | None = None,
        other_errors: Sequence[str] = (),
    ) -> None:
        if self.task.judged is not None and case_id not in self.task.judged:
            return
        if self.task.stage == Stage.EARLY:
            if outcome not in FAILING or self._known.expecting(case_id, message):
                return
            self._journal.add(records.CasesFound(self.task.suite, [(case_id, "test")]))
        self._recorded.add(case_id)
        if outcome in FAILING and self.excuses and self.excuses.search(message):
            self.excused.add(case_id)
            return
        if timing:
            self.timings[case_id] = timing.sample
        self._add_attempt(case_id, outcome, message, output, duration, timing, other_errors)

    def _add_attempt(
        self,
        case_id: str,
        outcome: Outcome,
        message: str,
        output: str,
        duration: float = 0.0,
        timing: Timing | None = None,
        other_errors: Sequence[str] = (),
    ) -> None:
        if outcome in (*FAILING, "not-run"):  # a worker that could not write is no evidence
            require_space(self._journal.folder / JOURNAL)
        self.suspicious |= outcome in FAILING
        duration = self.worker.limit if outcome == "timeout" else duration
        log = self._save_log(case_id, output) if output.strip() else ""
        surprise = outcome in FAILING and not self._known.expecting(case_id, message)
        where = self.number, self.task.stage
        others = list(other_errors)
        self._journal.add(
            Attempt(case_id, outcome, *where, message, duration, log, timing, surprise, others)
        )

    def _save_log(self, case_id: str, output: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", case_id.rpartition("/")[2])[-60:].strip("-.")
        digest = hashlib.sha256(case_id.encode(errors="replace")).hexdigest()[:8]
        log = f"logs/{name}-{digest}-{self.number}.log"
        path = self._journal.folder / log
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            path.write_text(output.strip("\n") + "\n", encoding="utf-8")
        return log


def describe_death(worker: Worker, code: int, output: str) -> tuple[Outcome, str]:
    """The outcome and message for what a worker was doing when it hung or crashed."""
    if worker.timed_out:
        return "timeout", f"No result after {worker.limit:g} s{_place(output)}"
    fatal = _FATAL.search(output)
    said = f": {fatal[fatal.lastindex or 0].strip()}" if fatal else ""
    return "crashed", f"The process {describe_exit(code)}{said or _place(output)}"


def wrong_stack(name: str, problem: str) -> StackError:
    """The error for a worker that found itself outside the stack that it was started in."""
    return StackError(
        f"Stack '{name}' is not what the run would report. {problem} Check that its `python` "
        "passes the environment on, and that nothing comes before PYTHONPATH."
    )


def _place(output: str) -> str:
    """The function that a stack dump shows innermost."""
    frame = _FRAME.search(output)
    return f" in {frame[1]}" if frame else ""
