"""The pytest plugin that does a worker's task, and sends the controller its events."""

import errno
import gc
import json
import os
from collections import defaultdict
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import pytest

from harness.programs import deviceless
from harness.shared.helpers import offer_helpers
from harness.shared.ids import PatternIndex, Scopes
from harness.shared.messages import (
    CANNOT_WRITE,
    WORKER_PLUGIN,
    CaseAdded,
    CaseEnded,
    CaseKind,
    CaseStarted,
    Collected,
    Collecting,
    Compiled,
    Event,
    Imported,
    NotCollected,
    Outcome,
    PhaseFailed,
    SearchMarked,
    Stopping,
    Timing,
    WorkerTask,
    encode,
)
from harness.shared.searches import MARKER, SearchRole
from harness.shared.signature import CHECK_FAILED, MAX_MESSAGE
from harness.worker import stopwatch
from harness.worker.case_ids import CaseIds
from harness.worker.device import check_device, jax_is_running, wrong_device
from harness.worker.meter import METER, Meter
from harness.worker.primitives import Primitives
from harness.worker.pytest_reports import is_benchmark, message_of, outcome_of
from harness.worker.source_files import SourceFiles
from harness.worker.stack_check import Wheels, missing_variables

MAX_ERRORS = 1000


def _write(descriptor: int, text: str) -> None:
    try:
        with os.fdopen(descriptor, "wb", closefd=False) as file:
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            os._exit(CANNOT_WRITE)
        raise


class Reporter:
    def __init__(self, task: WorkerTask, events: Path, on_import: Callable[[], None]) -> None:
        """`on_import` is called after each file is collected, before any of it is reported."""
        self._on_import = on_import
        self.__name__ = WORKER_PLUGIN
        self._task = task
        self._pid = os.getpid()
        self._events = os.open(events, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._output = os.dup(2)
        self._ids = CaseIds(Path(task.root), task.prefix)
        self._waiting: dict[pytest.Item, list[str]] = defaultdict(list)
        """The ids under which each selected item has yet to run."""
        self._sources = SourceFiles(task.root, task.run_folder)
        if task.list_opened:
            self._sources.watch_opened()
        offer_helpers(Path(task.root))
        self._wheels = Wheels(task.wheels)
        self._forked = False
        self._ignored = set(task.ignore)
        self._never_run = PatternIndex((pattern, True) for pattern in task.never_run)
        self._reports: list[pytest.TestReport] = []
        self._timing: Timing | None = None
        self._wrong_device = ""
        self._benchmarking = False
        self._files: list[str] = []
        self._primitives = Primitives()
        self._meter = Meter(task, events.parent)

    def send(self, event: Event) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # a test forked, and the child came back into pytest
        _write(self._events, encode(event))

    def check_stack(self) -> None:
        """Stop unless this process has the stack's variables, and would import its wheels."""
        if problem := self._wheels.unreachable() or missing_variables(self._task.variables):
            self._stop(Stopping("wrong-stack", problem))

    def _check_imports(self, *, collecting: bool) -> None:
        if files := self._sources.take_new():
            self.send(Imported(files, collecting))
        if problem := self._wheels.shadowed():
            self._stop(Stopping("wrong-stack", problem))

    def _kind(self, item: pytest.Item) -> CaseKind:
        if is_benchmark(item):
            return "benchmark"
        marks = {mark.name for mark in item.iter_markers()}
        if marks & {"multi_device", "multiaccelerator"}:
            return "exclusive"
        return "isolated" if self._forked or "forked" in marks else "test"

    def announce(self, item: pytest.Item) -> None:
        self.send(CaseAdded(self._ids.of_node(item), self._kind(item)))

    def _offset(self) -> int:
        return os.fstat(self._output).st_size

    def _print(self, text: str) -> None:
        _write(self._output, f"\n{text}\n")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        """Undo those of the suite's own options that would lose timings or results."""
        config.stash[METER] = self._meter
        config.pluginmanager.register(self._ids)
        self._sources.add(str(config.inipath))
        # A forked child would take the device checks with it, so such a test gets its own worker.
        self._forked = getattr(config.option, "forked", False)
        config.pluginmanager.set_blocked("pytest_forked")
        config.addinivalue_line("markers", "forked: runs in a process of its own")
        vars(config.option).update(
            forked=False,
            numprocesses=0,
            dist="no",
            tx=[],
            maxfail=0,
            reruns=0,
            benchmark_skip=False,
            benchmark_enable=not self._meter.saves_result,
            benchmark_disable=self._meter.saves_result,
            benchmark_compare=[],
            benchmark_compare_fail=None,
            benchmark_autosave=None,
            benchmark_save=None,
        )
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        if self._task.paths:
            return None
        # Every path is ignored. Given none, pytest would collect the whole folder.
        self.send(Collected([], []))
        return True

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self._ids.of_path(collection_path) in self._ignored else None

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_list_file(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """When only listing, note each file that pytest would collect, and leave it unread."""
        if not (self._task.list_files and isinstance(collector, pytest.File)):
            return None
        self._files.append(self._ids.of_path(collector.path))
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if isinstance(collector, pytest.Session):
            return (yield)
        self.send(Collecting(self._ids.of_path(collector.path), self._offset()))
        self._sources.add(str(collector.path))
        try:
            report = yield
        except (SystemExit, KeyboardInterrupt) as error:  # either would end the whole session
            text = f"{type(error).__name__}: {error} (while the file was imported)"
            report = pytest.CollectReport(collector.nodeid, "failed", text, [])
        self._on_import()
        self._check_imports(collecting=True)
        if not report.passed:
            self._print(report.longreprtext)
            outcome: Outcome = "failed" if report.failed else "skipped"
            self.send(
                NotCollected(
                    self._ids.of_node(collector), outcome, message_of(report), self._offset()
                )
            )
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if marker := metafunc.definition.get_closest_marker(MARKER):
            if marker.args not in [(role,) for role in get_args(SearchRole)]:
                pytest.fail(f"{MARKER} takes one of: {', '.join(get_args(SearchRole))}.", False)
            self.send(SearchMarked(self._ids.of_node(metafunc.definition), *marker.args))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        found = self._ids.unique(items)
        if self._task.tests is None:
            scopes = Scopes(self._task.scopes)
            found = {
                case_id: item
                for case_id, item in found.items()
                if scopes.hold(case_id) or scopes.hold(self._ids.of_node(item))
            }
            if self._task.left_out:
                left_out = set(json.loads(Path(self._task.left_out).read_text()))
                found = {key: item for key, item in found.items() if key not in left_out}
            if self._task.benchmarks_only:
                found = {case_id: item for case_id, item in found.items() if is_benchmark(item)}
            if self._task.only:
                only = set(json.loads(Path(self._task.only).read_text()))
                found = {key: item for key, item in found.items() if key in only}
            selected = {
                case_id: item
                for case_id, item in found.items()
                if self._kind(item) in self._task.kinds and not self._never_run.find(case_id)
            }
        else:
            found = {case_id: found[case_id] for case_id in self._task.tests if case_id in found}
            selected = found
        items[:] = selected.values()
        for case_id, item in selected.items():
            self._waiting[item].append(case_id)
        # What exists now lives to the end, so later collections need not look at it again.
        gc.freeze()
        gc.enable()
        self.send(
            Collected([(name, self._kind(item)) for name, item in found.items()], self._files)
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        waiting, backend = self._waiting[item], self._task.backend
        case_id = waiting.pop(0) if waiting else self._ids.of_node(item)
        self._reports, self._timing, self._benchmarking = [], None, is_benchmark(item)
        if self._benchmarking:
            self._meter.begin(case_id)
        self._primitives.begin()
        self.send(CaseStarted(case_id, self._offset(), self._parameters(item)))
        started = stopwatch.now()
        result = yield
        duration = round(stopwatch.now() - started, 6)
        outcome, message = outcome_of(self._reports)
        if self._task.watch.get("card"):
            outcome, message = self._as_compiled(outcome, message)
        if wrong := self._wrong_device or wrong_device(backend):
            self._stop(Stopping("wrong-backend", wrong))
        if self._task.list_opened:
            self._sources.add_opened()
        self._check_imports(collecting=False)
        errors = [message_of(report) for report in self._reports if report.failed][:MAX_ERRORS]
        timing = self._timing if outcome == "passed" else None
        self.send(CaseEnded(case_id, outcome, message, self._offset(), duration, errors, timing))
        if outcome == "passed" and (compiled := self._primitives.credit()):
            self.send(Compiled(compiled))
        # After an illegal access a GPU context fails every later call, whatever the test.
        if outcome == "failed" and jax_is_running() and (fault := check_device(backend)):
            self._stop(Stopping("device-fault", fault))
        return result

    def _as_compiled(self, outcome: Outcome, message: str) -> tuple[Outcome, str]:
        """A test has only run on the CPU to make its programs, so its own checks do not count."""
        self._reports, file = [], Path(self._task.watch["folder"], deviceless.ERRORS)
        if file.exists():
            errors = file.read_text()
            file.unlink()
            return "failed", errors[:MAX_MESSAGE].strip()
        is_check = outcome == "failed" and message.startswith(CHECK_FAILED)
        return ("passed", "") if is_check else (outcome, message)

    def _parameters(self, item: pytest.Item) -> dict[str, str]:
        given = getattr(getattr(item, "callspec", None), "params", {})
        plain = (str, bytes, int, float, tuple, list, dict, type(None))
        return {
            name: repr(value)
            for name, value in given.items()
            if self._task.list_loaded and isinstance(value, plain)
        }

    def _stop(self, event: Stopping) -> None:
        self.send(event)
        os._exit(3)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        fixture = yield
        if fixturedef.argname == "benchmark" and not self._benchmarking:
            pytest.fail("Take `benchmark` as an argument. Asked for at run time, it is not gated.")
        return fixture

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if report.failed:
            self._print("\n".join([report.longreprtext, report.caplog]).rstrip())
            if not any(earlier.failed for earlier in self._reports[:-1]):
                self.send(PhaseFailed(message_of(report)))
        if report.when == "call":  # before a fixture's teardown can put the device back
            self._wrong_device = self._wrong_device or wrong_device(self._task.backend)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """Keep pytest's progress letters out of the tests' output."""
        category, *_ = yield
        return category, "", ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not is_benchmark(item):
            return (yield)
        self._meter.begin_call()
        yield
        if stats := getattr(getattr(item, "funcargs", {})["benchmark"], "stats", None):
            timing = self._meter.timing(stats)
            if self._task.list_opened:
                self._sources.add_opened()
            sources = self._sources.under_root()
            loaded = self._sources.loaded(item.config.inipath) if self._task.list_loaded else None
            self._timing = replace(timing, sources=sources, loaded=loaded)
