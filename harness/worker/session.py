"""Runs pytest, and finds what would make it exit with a failure that no test has reported."""

import gc
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from harness.shared.messages import SessionEnded
from harness.shared.signature import MAX_MESSAGE


def run_pytest(arguments: list[str], plugins: list[object]) -> SessionEnded:
    """Run a session. Failed tests, which have events of their own, leave its status at 0."""
    watcher = _SessionWatcher()
    try:
        status = int(pytest.main(arguments, plugins=[*plugins, watcher]))
    except pytest.skip.Exception as skip:
        return _skipped_by_conftest(skip, arguments)
    except BaseException as error:  # from a hook that runs at the start or the end
        traceback.print_exc()
        return SessionEnded(1, "failed", _describe(error))
    if watcher.usage_error:
        return SessionEnded(status, "usage", watcher.usage_error)
    if status == pytest.ExitCode.OK or (
        status == pytest.ExitCode.NO_TESTS_COLLECTED and not watcher.ran
    ):
        return SessionEnded(status)
    return SessionEnded(status, "failed", watcher.error or watcher.unexplained(status))


class _SessionWatcher:
    def __init__(self) -> None:
        self.usage_error = self.error = ""
        self.ran = self._collecting = self._in_test = False
        self._reported = 0
        self._suspects: list[str] = []

    def unexplained(self, status: int) -> str:
        """The message for a status that some hook set. There is none if pytest never collected."""
        said = f"A hook made pytest exit with status {status}, which no test explains."
        if self._suspects:
            said += f" These have a pytest_sessionfinish: {', '.join(self._suspects)}."
        return said if self._collecting else ""

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        except pytest.UsageError as error:
            # Once it collects, the error is one file's, unless it is in the selection.
            if not self._collecting or str(error).startswith("Wrong expression"):
                self.usage_error = str(error)
            self.error = str(error)
            raise

    pytest_cmdline_main = pytest_cmdline_parse

    def pytest_sessionstart(self) -> None:
        self._collecting = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, Any]:
        self.ran = self._in_test = True
        try:
            return (yield)
        finally:
            self._in_test = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reported += report.failed and self._in_test

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._reported += report.failed

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.error = _describe(excinfo.value)

    pytest_keyboard_interrupt = pytest_internalerror

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        config, status = session.config, session.exitstatus
        # Those tests may be known failures, which must not hide a hook that fails the session too.
        if status == pytest.ExitCode.TESTS_FAILED and 0 < session.testsfailed <= self._reported:
            session.exitstatus = pytest.ExitCode.OK
        if any("error" in rule for rule in config.getini("filterwarnings")):
            gc.unfreeze()  # so that pytest's last collection runs every __del__
        hooks = config.hook.pytest_sessionfinish.get_hookimpls()
        own = ("_pytest.", "pytest_benchmark.", "harness.")
        self._suspects = [
            Path(h.plugin_name).name for h in hooks if not h.function.__module__.startswith(own)
        ]
        result = yield
        _summarise_conftests(config, status)
        return result


def _summarise_conftests(config: pytest.Config, status: int) -> None:
    """--no-summary spares a worker the plugins' slow summaries. A conftest's may be a check."""
    plugins = config.pluginmanager
    others = [
        plugin for name, plugin in plugins.list_name_plugin() if not name.endswith("conftest.py")
    ]
    if terminal := plugins.get_plugin("terminalreporter"):
        summary = plugins.subset_hook_caller("pytest_terminal_summary", filter(None, others))
        summary(terminalreporter=terminal, exitstatus=status, config=config)


def _skipped_by_conftest(skip: BaseException, arguments: list[str]) -> SessionEnded:
    """pytest loads the conftests around its arguments first, and cannot go on if one skips."""
    files = [Path(frame.filename) for frame in traceback.extract_tb(skip.__traceback__)]
    conftest = next((file for file in files if file.name == "conftest.py"), None)
    if conftest and Path(arguments[-1]).absolute().is_relative_to(conftest.parent):
        return SessionEnded(0, "skipped", str(skip))
    return SessionEnded(
        1, "failed", f"{conftest or 'A plugin'} skipped tests outside its folder: {skip}"
    )


def _describe(error: BaseException) -> str:
    """The innermost error first: pytest wraps one from __del__ or a thread in a warning."""
    inner = next(iter(getattr(error, "exceptions", ())), error.__cause__)
    said = f"{type(error).__name__}: {error}"
    return (f"{_describe(inner)}\n{said}" if inner else said)[:MAX_MESSAGE]
