"""A worker for an application. It sends the same events as one for tests, and needs no pytest."""

import functools
import json
import os
import resource
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from harness.apps.worker.application import Ended, run_application
from harness.programs import actions
from harness.programs.deviceless import CardCompiler
from harness.programs.watching import Watch
from harness.shared.apps import PHASES, RESULTS, AppTask
from harness.shared.messages import (
    CaseEnded,
    CaseStarted,
    Collected,
    Event,
    Imported,
    Measurement,
    SessionEnded,
    StillRunning,
    Stopping,
    Timing,
    WorkerTask,
    encode,
)
from harness.worker.controls import Control
from harness.worker.interleaving import RoundServer
from harness.worker.source_files import SourceFiles
from harness.worker.stack_check import Wheels, missing_variables

HEARTBEAT_SECONDS = 5
PROGRAM_SECONDS = 0.5
MIN_SECONDS = 0.05
"""A shorter phase counts as this long. Below it, one process differs from the next by more than any
threshold, and the difference is nothing beside the start of Python."""


def main(task_file: str) -> int:
    task = WorkerTask(**json.loads(Path(task_file).read_text()))
    if task.cores:
        os.sched_setaffinity(0, task.cores)
    worker = _AppWorker(task, Path(task_file).parent)
    if problem := Wheels(task.wheels).unreachable() or missing_variables(task.variables):
        worker.send(Stopping("wrong-stack", problem))
        return 3
    worker.send(Collected([(name, "benchmark") for name in task.tests or []], []))
    for name in task.tests or []:
        worker.send(CaseStarted(name, os.fstat(2).st_size))
        worker.send(worker.run(name))
    worker.send(SessionEnded(0))
    return 0


class _AppWorker:
    def __init__(self, task: WorkerTask, folder: Path) -> None:
        self._task, self._app, self._watch = task, AppTask(**task.app), Watch(**task.watch)
        self._events = (folder / "events.jsonl").open("a", buffering=1)
        self._server = RoundServer(folder, on_cpu=self._app.on_cpu) if task.interleaved else None
        self._sources = SourceFiles(task.root, task.run_folder)
        self._heard = time.monotonic()
        self._timed: Ended | None = None
        self._host = Measurement(0.0, method="mean")

    def send(self, event: Event) -> None:
        self._events.write(encode(event))
        self._heard = time.monotonic()

    def run(self, case_id: str) -> CaseEnded:
        name, timing = case_id.partition("::")[2], None
        if name == RESULTS:
            ended = self._run_application(self._watch)
        elif self._timed and self._timed.outcome != "passed":
            ended = Ended("skipped", "The application failed as it was timed.")
        elif name in PHASES:
            ended, timing = self._time_phase(case_id, name)
        else:
            ended, timing = Ended("passed"), self._time_program(case_id)
        duration = min(ended.duration, self._app.timeout)
        return CaseEnded(
            case_id, ended.outcome, ended.message, os.fstat(2).st_size, duration, [], timing
        )

    def _run_application(self, watch: Watch) -> Ended:
        def tick() -> None:
            if time.monotonic() - self._heard > HEARTBEAT_SECONDS:
                self.send(StillRunning())

        together = self._server is not None and self._app.on_cpu
        ended = run_application(self._app, watch, self._app.progress if together else [], tick)
        if ended.signal:  # die of the same, for the controller to report as it does any crash
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if ended.signal != signal.SIGKILL:
                signal.signal(ended.signal, signal.SIG_DFL)
            os.kill(os.getpid(), ended.signal)
        for process in ended.processes:
            self._sources.add_loaded(process.modules, process.libraries)
        if files := self._sources.take_new():
            self.send(Imported(files, collecting=True))
        return ended

    def _time_phase(self, case_id: str, phase: str) -> tuple[Ended, Timing | None]:
        """One run of the application serves all the phases that are asked for."""

        def measure() -> float:
            if self._timed is None:
                control = None if self._task.paired else Control()
                self._timed = self._run_application(replace(self._watch, phases=True))
                self._host = control.finish(self._host) if control else self._host
            if self._timed.outcome != "passed":
                raise _FailedError
            return max(self._timed.seconds[phase], MIN_SECONDS)

        first = self._timed is None
        try:
            at_once = first and self._app.on_cpu
            served = self._server and self._server.serve_once(case_id, measure, at_once=at_once)
            if self._server and not served:
                return Ended("skipped", "The other stack did not get as far."), None
            seconds = measure()
        except _FailedError:
            assert self._timed
            return self._timed, None
        assert self._timed
        ended = self._timed if first else Ended("passed")
        largest = max(process.program_bytes for process in self._timed.processes)
        host = replace(self._host, peak_bytes=largest or None) if phase == "total" else self._host
        return ended, self._timing(case_id, [seconds], host)

    def _time_program(self, case_id: str) -> Timing:
        label = case_id.partition("[")[2].removesuffix("]")
        program = json.loads(Path(self._app.programs, label).read_text())
        actions.ask_for_devices([program])
        host = Measurement(0.0, method="mean")
        if self._watch.card:
            compiler = CardCompiler(self._watch.card, Path(self._app.scratch))
            call: Callable[[], Any] = functools.partial(
                compiler.compile_again, [program | {"text": program["variants"]["cuda"]}]
            )
            host = replace(host, peak_bytes=call())
        else:
            call = actions.repeatable_call(program)
        per_call = min(_seconds_of(call) for _ in range(3))
        if self._server:
            return self._timing(
                case_id, self._server.serve(case_id, call, per_call) or [per_call], host
            )
        control = None if self._task.paired else Control()
        rounds = [_seconds_of(call) for _ in range(max(3, int(PROGRAM_SECONDS / per_call)))]
        return self._timing(case_id, [fmean(rounds)], control.finish(host) if control else host)

    def _timing(self, case_id: str, rounds: list[float], host: Measurement) -> Timing:
        """A measurement as a Timing, with the entry that pytest-benchmark would make."""
        seconds, cores = fmean(rounds), len(self._task.cores) if self._app.on_cpu else 0
        entry: dict[str, object] = {
            "name": case_id.partition("::")[2],
            "fullname": case_id,
            "group": case_id.partition("::")[0],
            "params": None,
            "param": None,
            "options": {},
            "extra_info": {},
            "iterations": 1,
            "seconds": seconds,
            "rounds": rounds,
        }
        loaded = self._sources.loaded(None) if self._task.list_loaded else None
        sample = replace(host, seconds=seconds, cores=cores)
        return Timing(sample, entry, self._sources.under_root(), loaded=loaded)


class _FailedError(Exception):
    """The application did not run to its end."""


def _seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started
