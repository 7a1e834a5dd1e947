"""Runs one case, or one pair, outside a run's journal, in a stack with some settings changed."""

import itertools
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from harness.gate.paired import summarise_pair
from harness.programs.watching import Watch
from harness.results.records import Measure
from harness.results.run import Pair
from harness.runner.forking import ForkServers
from harness.runner.interleaving import interleave
from harness.runner.pairing import plan_pair, why_in_turn
from harness.runner.recorder import describe_death
from harness.runner.references import CaseReader
from harness.runner.tasks import Task
from harness.runner.worker import (
    LocalWorker,
    Placement,
    WorkerContext,
    WorkerSpec,
    worker_environment,
)
from harness.shared.ids import file_of, own_or_enclosing
from harness.shared.messages import Outcome, Timing
from harness.stack.opening import Overlay, search_path
from harness.util import processes

POLL_SECONDS = 0.01
MIN_LIMIT_SECONDS = 8
PATIENCE = 8
"""How many times the limit a trial may get, while no run of the case has reached its end."""


class OutOfTimeError(Exception):
    """The budget is spent."""


@dataclass(frozen=True)
class Setting:
    """A stack, and what is changed in it."""

    context: WorkerContext
    flags: tuple[str, ...] = ()
    """Added to XLA_FLAGS."""
    mask: Mapping[str, str] = field(default_factory=dict)

    def with_flags(self, *flags: str) -> "Setting":
        return replace(self, flags=(*self.flags, *flags))

    def with_variables(self, variables: Mapping[str, str | None]) -> "Setting":
        """None unsets a variable."""
        stack = self.context.stack
        env = {name: v for name, v in {**stack.env, **variables}.items() if v is not None}
        return replace(self, context=replace(self.context, stack=replace(stack, env=env)))

    def with_overlay(self, overlay: Overlay) -> "Setting":
        stack = self.context.stack.with_overlay(overlay)
        return replace(self, context=replace(self.context, stack=stack))


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    message: str
    output: str
    seconds: float
    imported: list[str] = field(default_factory=list)
    """The files that it imported or read, other than installed packages'."""
    parameters: dict[str, str] = field(default_factory=dict)


class Trials:
    """The trials of one case. Each raises OutOfTimeError once the deadline has passed."""

    def __init__(
        self,
        case_id: str,
        suite: str,
        folder: Path,
        servers: ForkServers,
        show: Callable[[str], None],
        deadline: float = math.inf,
    ) -> None:
        self.case_id, self.suite, self.deadline = case_id, suite, deadline
        self.limit: float | None = None
        """The seconds after which one counts as hung, if sooner than the suite's timeout."""
        self.substitute: Callable[[Setting], Trial] | None = None
        """If set, `run` calls it instead. explain so replays one program, not an application."""
        self.count = 0
        self._limit_may_be_short = False
        """The limit comes from a run that did not pass, and so may not have reached its end."""
        self._folder, self._servers, self._show = folder, servers, show
        self._numbers = itertools.count(1)

    def limit_to(self, usual: Trial) -> None:
        """Without a pass that it needs, a program can hang. So allow only a few times the usual."""
        if self.limit is None:
            self.limit = max(MIN_LIMIT_SECONDS, math.ceil(3 * usual.seconds))
        self._limit_may_be_short = usual.outcome != "passed"

    def run_to_the_end(self, setting: Setting, *, fresh: bool = False) -> Trial:
        """As `run`, for a setting in which the case may pass. That can take far longer than its
        failure did, so a time-out gets a second try, and the first pass sets the limit."""
        trial, limit = self.run(setting, fresh=fresh), self.limit
        if limit is None or not self._limit_may_be_short:
            return trial
        if trial.outcome == "timeout":
            self.limit = PATIENCE * limit
            trial, self.limit = self.run(setting, fresh=fresh), limit
        if trial.outcome == "passed":
            self.limit, self._limit_may_be_short = max(limit, math.ceil(3 * trial.seconds)), False
        return trial

    def new_folder(self) -> Path:
        (folder := self._folder / str(next(self._numbers))).mkdir(parents=True)
        return folder

    def run(self, setting: Setting, *, fresh: bool = False, watch: Watch | None = None) -> Trial:
        """Run the case. Unless `fresh`, its process may be forked."""
        if self.substitute:
            return self.substitute(setting)
        self._begin()
        started, server = time.monotonic(), "" if fresh else "trial"
        place = Placement(server=server, list_loaded=True, list_opened=True, watch=watch)
        with self._start(setting, place) as reader:
            while (code := reader.worker.poll()) is None:
                self._read([reader])
                time.sleep(POLL_SECONDS)
            reader.read()
            output = reader.worker.output(0)
        outcome: Outcome
        if reader.stopped:
            outcome, message = "not-run", reader.stopped
        elif ended := own_or_enclosing(self.case_id, reader.results):
            outcome, message = ended.outcome, ended.message
        elif code:
            outcome, message = describe_death(reader.worker, code, output)
        else:  # a file passes if it now imports
            outcome, message = "not-run" if "::" in self.case_id else "passed", ""
        seconds = time.monotonic() - started
        return Trial(outcome, message, output, seconds, reader.imported, reader.parameters)

    def pair(
        self,
        setting: Setting,
        anchor: Setting,
        cores: int,
        threshold: float,
        *,
        fresh: bool = False,
    ) -> Pair | None:
        """Time the benchmark under both, in turns. None if either gives no timing."""
        self._begin()
        sides = setting.context.fingerprint, anchor.context.fingerprint
        on_cpu, live = sides[0].on_cpu, not why_in_turn(*sides)
        usable = sorted(os.sched_getaffinity(0))
        thresholds = {self.case_id: threshold}
        spec, (own, other) = plan_pair(thresholds, usable, cores, on_cpu=on_cpu, live=live)
        with (
            self._start(setting, replace(own, server="" if fresh else "trial")) as first,
            self._start(anchor, replace(other, server="" if fresh else "anchor")) as second,
        ):
            readers = [first, second]
            workers = [cast(LocalWorker, reader.worker) for reader in readers]
            result = interleave(workers, spec, lambda: self._read(readers))
            self._read(readers)
            new, old = (
                reader.timing(self.case_id, 0, Measure.REFERENCE_STACK) for reader in readers
            )
        if not (
            isinstance(new, Timing) and isinstance(old, Timing) and (result.rounds or not live)
        ):
            return None
        rounds, count = result.rounds.get(self.case_id, []), len(spec.shared)
        return summarise_pair(rounds, new.sample, old.sample, count, live=live, fresh=True)

    def command(
        self, setting: Setting, command: Sequence[str], cwd: Path | None = None, alone: bool = False
    ) -> processes.Finished:
        """Run a command with a worker's variables. If `alone`, it cannot import the project."""
        self._begin()
        context = setting.context
        suite = context.suites[self.suite]
        env = worker_environment(suite, context, setting.mask)
        env["XLA_FLAGS"] = " ".join([env.get("XLA_FLAGS", ""), *setting.flags]).strip()
        if alone:
            entries = env.get("PYTHONPATH", "").split(os.pathsep)
            installed = [entry for entry in entries if any(Path(entry).glob("*.dist-info"))]
            env["PYTHONPATH"] = search_path(*installed)
        folders = context.folders_of(suite)
        limit = min(2 * (self.limit or suite.settings.timeout), self.deadline - time.monotonic())
        done = context.stack.run(command, limit, env, cwd or context.cwd_of(suite), folders)
        self._check_time()
        return done

    @contextmanager
    def _start(self, setting: Setting, place: Placement) -> Iterator[CaseReader]:
        suite = setting.context.suites[self.suite]
        timeout = min(suite.settings.timeout, self.limit or suite.settings.timeout)
        suite = replace(suite, settings=replace(suite.settings, timeout=timeout))
        context = replace(setting.context, suites={self.suite: suite})
        tests = [self.case_id] if "::" in self.case_id else []
        task = Task(self.suite, [file_of(self.case_id)], tests=tests)
        place = replace(place, xla_flags=" ".join(setting.flags))
        spec = WorkerSpec(self.new_folder(), task, context, setting.mask, place)
        try:
            with closing(LocalWorker(spec, self._servers)) as worker:
                yield CaseReader(worker)
        finally:
            shutil.rmtree(spec.folder, ignore_errors=True)

    def _read(self, readers: Sequence[CaseReader]) -> None:
        self._check_time()
        for reader in readers:
            reader.read()

    def _begin(self) -> None:
        self._check_time()
        self.count += 1
        self._show(f": trial {self.count}")

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
