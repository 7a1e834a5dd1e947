"""The harness under plain pytest: the same proof of the device, known failures and gate."""

import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from harness.analysis.known import KnownFailures, all_entries
from harness.backends import platform_env
from harness.config.loading import load_config
from harness.config.settings import BUNDLED, DEFAULT_STACK, MAX_SEED, SIZES, Config
from harness.plugin.gate import GatePlugin, as_pytest_errors
from harness.report import facts
from harness.results.run import EXIT_CODES, Request
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import path_id
from harness.stack.diagnosis import require_started
from harness.stack.opening import Stack
from harness.stack.probing import probe
from harness.util.errors import InputError, StackError, suggest
from harness.util.text import name_of
from harness.util.validation import parse
from harness.worker import captures, no_cache
from harness.worker.device import jax_is_running, wrong_device
from harness.worker.fixtures import fixtures_for
from harness.worker.on_demand import OnDemand
from harness.worker.pytest_reports import message_of


def _choice(option: str, value: str, choices: tuple[str, ...]) -> str:
    if name_of(value) not in choices:
        raise InputError(f"{option} cannot be '{value}'. {suggest(value, choices)}")
    return name_of(value)


def install(config: pytest.Config) -> None:
    option = config.option
    with as_pytest_errors():
        settings = load_config(Path(option.harness_config) if option.harness_config else None)
        backend = name_of(option.backend or settings.backend)
        size = _choice("--model-size", option.model_size, SIZES)
        if not 0 <= option.harness_seed <= MAX_SEED:
            raise InputError(f"--harness-seed must be from 0 to {MAX_SEED}.")
        config.pluginmanager.register(no_cache, "harness-no-cache")  # before the probe compiles
        environ = dict(os.environ)
        if inherited := getattr(config, "workerinput", {}).get("harness"):  # an xdist worker
            stack = parse(Fingerprint, json.loads(inherited))
        else:
            stack = _start(backend, settings)
        known = KnownFailures(all_entries(settings), stack)
        _select(stack)
    # A test file's import may start JAX here before the gate's workers have had the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    request = Request(
        targets=[],
        backend=stack.backend,
        against=name_of(option.harness_against or settings.gate.reference or ""),
        size=size,
        seed=option.harness_seed,
        strict=option.harness_strict,
        benchmarks_only=True,
        config=str(settings.file or ""),
        cwd=str(Path.cwd()),
    )
    config.pluginmanager.register(fixtures_for(stack.backend, size, option.harness_seed))
    config.pluginmanager.register(captures)
    config.pluginmanager.register(OnDemand(config.args))
    config.pluginmanager.register(ChecksPlugin(settings, stack, known))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(GatePlugin(settings, request, environ))


def _start(backend: str, settings: Config) -> Fingerprint:
    defined = [own.definition(name, settings.root) for name, own in settings.backends.items()]
    found = probe(Stack(DEFAULT_STACK, sys.executable, dict(os.environ), backends=defined), backend)
    require_started(found)
    return found.fingerprint


def _select(stack: Fingerprint) -> None:
    """Make the backend this process's default. Raises StackError if another has started."""
    os.environ.update(platform_env(stack, os.environ))
    jax = sys.modules.get("jax")
    if jax and not jax_is_running():  # a conftest has imported it, and it has read the variables
        for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
            jax.config.update(name.lower(), os.environ[name])
    if misplaced := wrong_device(stack.backend):
        raise StackError(
            f"{misplaced}: a conftest or a pytest plugin started JAX before --backend was read. "
            "Move its computation into a fixture, or use `harness run`."
        )


class ChecksPlugin:
    """Checks where each test ran, and applies the known failures."""

    def __init__(self, settings: Config, stack: Fingerprint, known: KnownFailures) -> None:
        self._settings = settings
        self._stack = stack
        self._known = known

    def _id(self, item: pytest.Item | pytest.Collector) -> str:
        root = BUNDLED if item.path.is_relative_to(BUNDLED / "suites") else self._settings.root
        _, separator, name = item.nodeid.partition("::")
        return path_id(item.path, root) + separator + name

    def pytest_report_header(self) -> str:
        return facts.describe_stack(self._stack)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["harness"] = json.dumps(self._stack, default=vars)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and (
            entry := self._known.expecting(self._id(collector), message_of(report))
        ):
            report.outcome = "skipped"
            report.longrepr = (str(collector.path), 1, f"known failure: {entry.label}")
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._known.never_run and (entry := self._known.forbidding(self._id(item))):
            pytest.xfail(f"not run: {entry.label}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and (misplaced := wrong_device(self._stack.backend)):
            pytest.exit(f"{misplaced}, in {item.nodeid}.", EXIT_CODES["undecided"])
        if report.failed and (entry := self._known.expecting(self._id(item), message_of(report))):
            report.outcome, report.wasxfail = "skipped", entry.label
        return report
