"""The gate under plain pytest.

It needs several processes, so it starts workers, and does so first, before pytest's own process
has taken the GPU's memory.
"""

import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from harness.config.settings import DEFAULT_STACK, Config, StackConfig
from harness.report import terminal
from harness.results.run import EXIT_CODES, Benchmark, Request, Run
from harness.shared.ids import file_of
from harness.util.errors import HarnessError, InputError, StackError
from harness.util.files import shown
from harness.util.formatting import change
from harness.util.text import printable
from harness.worker.pytest_reports import is_benchmark, outcome_of
from harness.workflows.inputs import read_inputs
from harness.workflows.run import new_folder, start_run

_NARROWING = re.compile(r"-[qvsx]*m|--(deselect|ignore|lf|last-failed)")


@contextmanager
def as_pytest_errors() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        pytest.exit(str(error), error.exit_code)


class GatePlugin:
    """Times the selected benchmarks in fresh workers, and gives pytest the verdict."""

    def __init__(self, settings: Config, request: Request, environ: dict[str, str]) -> None:
        self._settings = settings
        self._request = request
        self._environ = environ
        self._run: Run | None = None
        self._folder = Path()
        self._doubts: list[str] = []
        self._ran = False
        self._ending = ""
        self._reports: dict[str, list[pytest.TestReport]] = defaultdict(list)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = session.config.option
        if not (option.collectonly or option.setuponly or session.testsfailed):
            with as_pytest_errors():
                self._measure(session)
        result = yield
        if self._run:
            for benchmark in self._run.benchmarks:
                if benchmark.verdict == "regression" and benchmark.decides:
                    _report_regression(session, benchmark)
        return result

    def _measure(self, session: pytest.Session) -> None:
        config, request = session.config, self._request
        option = config.option
        benchmarks = [item for item in session.items if is_benchmark(item)]
        # Options in pytest's own settings reach the workers by themselves.
        given = [*config.invocation_params.args, *os.environ.get("PYTEST_ADDOPTS", "").split()]
        if option.pyargs or any(map(_NARROWING.match, given)):
            if config.pluginmanager.has_plugin("dsession"):
                raise InputError("The gate cannot follow this selection under xdist. Leave out -n.")
            targets = [f"{item.path}::{item.nodeid.partition('::')[2]}" for item in benchmarks]
            request = replace(request, targets=targets)
        else:
            # The paths, not the items, so that a benchmark that has vanished is missed.
            targets = [str(config.invocation_params.dir / arg) for arg in config.args]
            request = replace(request, targets=targets, keyword=option.keyword)
        collected_here = not config.pluginmanager.has_plugin("dsession")
        stored = self._settings.baselines.glob(f"{request.backend}-*.json")
        has_baselines = bool(request.against) or any(stored)
        if not request.targets or (collected_here and not benchmarks and not has_baselines):
            return
        if option.benchmark_skip or (option.benchmark_disable and not option.benchmark_enable):
            if has_baselines and (benchmarks or not collected_here):
                self._doubts = ["Benchmarks are switched off, so the baseline was not checked."]
            return
        # The default stack, as it is now: this process is what is under test.
        stacks = {**self._settings.stacks, DEFAULT_STACK: StackConfig()}
        inputs = read_inputs(replace(self._settings, stacks=stacks), request)
        self._folder = new_folder(inputs, "pytest")
        self._run = run = start_run(replace(inputs, environ=self._environ), self._folder)
        if run.stopped:
            raise StackError(run.stopped)
        if run.verdict != "pass" and (run.benchmarks or run.counts().keys() - {"skipped"}):
            self._doubts = run.reasons

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports[report.nodeid].append(report)
        if report.when == "teardown":
            self._ran |= outcome_of(self._reports.pop(report.nodeid))[0] not in (
                "skipped",
                "not-run",
            )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = session.config.option
        if session.exitstatus != pytest.ExitCode.OK or option.collectonly or option.setuponly:
            self._doubts = []
        elif not self._ran:
            self._doubts = ["Every test was skipped."]
        if self._doubts:
            failed = self._run is not None and self._run.verdict == "fail"
            session.exitstatus = EXIT_CODES["fail"] if failed else EXIT_CODES["undecided"]
            word = "FAIL" if failed else "UNDECIDED"
            self._ending = f"{word} (exit {session.exitstatus}): {self._doubts[0].splitlines()[0]}"

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        """pytest's own last line counts only the tests, and may say that all passed."""
        if self._ending and (terminal := config.pluginmanager.get_plugin("terminalreporter")):
            terminal.write_sep("=", printable(self._ending), red=True, bold=True)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = []
        if (run := self._run) and (run.benchmarks or self._doubts):
            lines += [*terminal.performance(run), *terminal.changes(run)]
            lines += [f"Note: {note}" for note in run.notes]
            lines.append(f"The timings are in {shown(self._folder)}")
        lines += [f"NOT PASSED: {doubt}" for doubt in self._doubts]
        if lines:
            terminalreporter.section("harness gate")
        for line in lines:
            terminalreporter.write_line(printable(line))


def _report_regression(session: pytest.Session, benchmark: Benchmark) -> None:
    """Add a failed test, so that pytest's summary, exit code and JUnit file all show it."""
    name = f"{benchmark.id} (timing)"
    text = (
        f"regression: {change(benchmark.ratio)} ({change(benchmark.low)} to "
        f"{change(benchmark.high)}) {benchmark.reason}\nReproduce: {benchmark.reproduce}"
    )
    location = (file_of(name), None, name.partition("::")[2])
    hook = session.config.hook
    hook.pytest_runtest_logstart(nodeid=name, location=location)
    for report in (
        pytest.TestReport(name, location, {}, "failed", text, "call"),
        pytest.TestReport(name, location, {}, "passed", None, "teardown"),
    ):
        hook.pytest_runtest_logreport(report=report)
