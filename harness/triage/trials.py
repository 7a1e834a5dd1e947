"""Runs one case, or one pair, in a stack with some settings changed."""

import itertools
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.gate.paired import summarise_pair
from harness.programs.watching import Watch
from harness.results.run import Pair
from harness.runner.forking import ForkServers
from harness.runner.interleaving import interleave
from harness.runner.pairing import plan_pair, why_in_turn
from harness.runner.recorder import describe_death
from harness.runner.references import Reference, ReferenceReader
from harness.runner.tasks import Task
from harness.runner.worker import (
    LocalWorker,
    Placement,
    WorkerContext,
    WorkerSpec,
    worker_environment,
)
from harness.shared.ids import file_of, own_or_enclosing
from harness.shared.messages import CaseEnded, CaseStarted, Imported, Outcome, Stopping, Timing
from harness.util import processes

POLL_SECONDS = 0.01
MIN_LIMIT_SECONDS = 8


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

    def with_path(self, folder: Path) -> "Setting":
        """With a folder ahead of everything that it imports from, the wheels under test too."""
        stack = self.context.stack
        path = os.pathsep.join(filter(None, [str(folder), stack.env.get("PYTHONPATH")]))
        stack = replace(stack, env={**stack.env, "PYTHONPATH": path}, overlay=None)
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
        deadline: float,
        show: Callable[[str], None],
    ) -> None:
        self.case_id, self.suite, self.deadline = case_id, suite, deadline
        self.limit: float | None = None
        """The seconds after which one counts as hung, if sooner than the suite's timeout."""
        self.substitute: Callable[[Setting], Trial] | None = None
        """If set, what `run` does in place of running the case."""
        self.count = 0
        self._folder, self._servers, self._show = folder, servers, show
        self._numbers = itertools.count(1)

    def limit_to(self, usual: Trial) -> None:
        """Without a pass that it needs, a program can hang. So allow only a few times the usual."""
        self.limit = self.limit or max(MIN_LIMIT_SECONDS, 3 * usual.seconds)

    def new_folder(self) -> Path:
        (folder := self._folder / str(next(self._numbers))).mkdir(parents=True)
        return folder

    def run(self, setting: Setting, *, fresh: bool = False, watch: Watch | None = None) -> Trial:
        """Run the case. Unless `fresh`, its process may be forked."""
        if self.substitute:
            return self.substitute(setting)
        self._begin()
        started, results, imported, parameters = time.monotonic(), {}, list[str](), {}
        place = Placement(
            server="" if fresh else "trial", list_loaded=True, list_opened=True, watch=watch
        )
        with closing(self._start(setting, place)) as worker:
            code = None
            while code is None:
                self._check_time()
                time.sleep(POLL_SECONDS)
                code = worker.poll()
                for event in worker.events():
                    if isinstance(event, CaseEnded):
                        results[event.id] = event
                    elif isinstance(event, CaseStarted):
                        parameters = event.parameters
                    elif isinstance(event, Imported):
                        imported += event.files
                    elif isinstance(event, Stopping) and event.reason != "device-fault":
                        results[self.case_id] = CaseEnded(self.case_id, "not-run", event.message, 0)
            output = worker.output(0)
            if ended := own_or_enclosing(self.case_id, results):
                outcome, message = ended.outcome, ended.message
            elif "::" not in self.case_id and code == 0:  # a file that now imports
                outcome, message = "passed", ""
            else:
                outcome, message = describe_death(worker, code, output) if code else ("not-run", "")
        shutil.rmtree(worker.folder, ignore_errors=True)
        return Trial(outcome, message, output, time.monotonic() - started, imported, parameters)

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
        spec, places = plan_pair({self.case_id: threshold}, usable, cores, on_cpu=on_cpu, live=live)
        with ExitStack() as stack:
            readers = []
            for side, place, name in zip(
                (setting, anchor), places, ("trial", "anchor"), strict=True
            ):
                worker = self._start(side, replace(place, server="" if fresh else name))
                stack.callback(shutil.rmtree, worker.folder, ignore_errors=True)
                stack.callback(worker.close)
                readers.append((worker, ReferenceReader(worker, Reference(side.context))))

            def read() -> None:
                self._check_time()
                for _, reader in readers:
                    reader.read()

            result = interleave([worker for worker, _ in readers], spec, read)
            read()
            new, old = (reader.result(self.case_id, 0, "pair") for _, reader in readers)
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
            env["PYTHONPATH"] = os.pathsep.join(installed)
        folders = context.folders_of(suite)
        limit = min(2 * (self.limit or suite.settings.timeout), self.deadline - time.monotonic())
        done = context.stack.run(command, limit, env, cwd or context.cwd_of(suite), folders)
        self._check_time()
        return done

    def _start(self, setting: Setting, place: Placement) -> LocalWorker:
        suite = setting.context.suites[self.suite]
        timeout = min(suite.settings.timeout, self.limit or suite.settings.timeout)
        suite = replace(suite, settings=replace(suite.settings, timeout=timeout))
        context = replace(setting.context, suites={self.suite: suite})
        tests = [self.case_id] if "::" in self.case_id else []
        task = Task(self.suite, [file_of(self.case_id)], tests=tests)
        place = replace(place, xla_flags=" ".join(setting.flags))
        spec = WorkerSpec(self.new_folder(), task, context, setting.mask, place)
        return LocalWorker(spec, self._servers)

    def _begin(self) -> None:
        self._check_time()
        self.count += 1
        self._show(f": trial {self.count}")

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
