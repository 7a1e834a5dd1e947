"""Runs a user's application once, in a sandbox, and collects what it has left."""

import json
import os
import re
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.apps.worker.sandbox import Access, Sandbox, SandboxError
from harness.apps.worker.timer import SAMPLE_SECONDS, AppTimer, descendants, signal_each
from harness.programs.watching import PROCESSES, Watch
from harness.shared.apps import FILES, FILES_INDEX, PRINTED, AppTask, is_output
from harness.shared.messages import Outcome
from harness.shared.programs import ProcessFacts
from harness.shared.signature import MAX_MESSAGE

POLL_SECONDS = 0.02
DUMP_SECONDS = 0.5
TAIL_BYTES = 16 << 10

_SHELL = ("/bin/bash", "-e", "-o", "pipefail", "-c")
"""No command's failure may be hidden by the one after it."""
_NOT_EXECUTABLE = 126
"""The shell's status for a command that it may not run, which is none of the sandbox's doing."""
_CRASHES = {signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
_TRACEBACK = re.compile(r'^  File ".*", line \d+.*\n(?: .*\n)*', re.M)


@dataclass(frozen=True)
class Ended:
    outcome: Outcome
    message: str = ""
    duration: float = 0.0
    signal: int = 0
    """The one that killed it, if it crashed."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Those of each phase, if it was timed."""
    processes: Sequence[ProcessFacts] = ()


def run_application(
    app: AppTask, watch: Watch, progress: Sequence[str], tick: Callable[[], None]
) -> Ended:
    """Run it to its end, calling `tick` often. What it printed and wrote goes to `watch.folder`.

    Its stderr is this process's. `progress` is for an AppTimer, to keep it in step with another.
    """
    observed, cwd = Path(watch.folder), Path(app.cwd).resolve()
    shutil.rmtree(observed, ignore_errors=True)  # of an attempt before
    # XLA's dumps, which `explain` asks for, are no output of the application's.
    dumps = re.findall(r"--xla_dump_to=(/\S+)", os.environ.get("XLA_FLAGS", ""))
    shared = [observed, *map(Path, [watch.bytecode, *dumps])]
    for folder in (observed / PROCESSES, *shared):
        folder.mkdir(parents=True, exist_ok=True)
    env = dict(os.environ) | watch.environment(os.environ)
    env["PATH"] = os.pathsep.join([*_python_folders(observed / "bin"), env.get("PATH", "")])
    sandbox = Sandbox(_access(app, cwd, shared, env), Path(app.scratch))
    started, offset = time.monotonic(), os.fstat(2).st_size
    try:
        with (observed / PRINTED).open("wb") as printed:
            pid = sandbox.start([*_SHELL, app.command], env, printed.fileno())
        timer = AppTimer(pid, observed / PROCESSES, progress) if watch.phases else None
        code, seconds = _follow(pid, app, timer, tick)
        duration = time.monotonic() - started
        if code == 0 and not watch.phases:
            _collect(sandbox, cwd, app.outputs, observed)
        processes = [_facts(file, sandbox) for file in (observed / PROCESSES).glob("*.json")]
    except SandboxError as error:
        return Ended("not-run", str(error))
    finally:
        sandbox.close()
        shutil.rmtree(observed / "bin")
    errors = _tail(Path("/proc/self/fd/2"), offset)
    os.write(2, _tail(observed / PRINTED, 0).encode())
    ended = _ending(code, app, errors, processes)
    if code != _NOT_EXECUTABLE and (advice := sandbox.advice_on(ended.message)):
        ended = Ended("not-run", f"{ended.message}\n{advice}")
    return replace(ended, duration=duration, seconds=seconds, processes=processes)


def _python_folders(folder: Path) -> list[str]:
    """Folders for PATH, in which `python` is this one, and so are its packages' commands."""
    folder.mkdir(exist_ok=True)
    for name in ("python", "python3"):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (folder / name).chmod(0o755)
    return [str(folder), str(Path(sys.executable).parent)]


def _access(app: AppTask, cwd: Path, shared: list[Path], env: dict[str, str]) -> Access:
    """Other runs are hidden, but a stack's wheels and a kept stack lie inside this one."""
    searched = os.pathsep.join(env.get(name, "") for name in ("PYTHONPATH", "LD_LIBRARY_PATH"))
    paths = [sys.prefix, *sys.path, *searched.split(os.pathsep), app.root]
    needed = {Path(path).resolve() for path in paths if path and Path(path).is_dir()}
    journals = (file for folder in app.runs for file in Path(folder).glob("*/journal.jsonl"))
    runs = {journal.parent.resolve() for journal in journals}
    hidden = [run for run in runs if runs.isdisjoint(run.parents) and not cwd.is_relative_to(run)]
    return Access(cwd, [folder.resolve() for folder in shared], hidden, sorted(needed))


def _follow(
    pid: int, app: AppTask, timer: AppTimer | None, tick: Callable[[], None]
) -> tuple[int | None, dict[str, float]]:
    """Wait for it. Returns its exit code, or None if it ran out of time; and its phases' times."""
    started = time.monotonic()
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(SAMPLE_SECONDS if timer else POLL_SECONDS)
        tick()
        spent = time.monotonic() - started
        if timer:
            timer.sample()
            # It may have half a core, where it had them all.
            slowed = (spent - timer.held_seconds) / (2 * (os.cpu_count() or 1))
            spent = max(slowed, sum(timer.waited.values())) if app.on_cpu else spent
        if spent > app.timeout:
            processes = list(descendants(pid))
            for number in (signal.SIGCONT, signal.SIGUSR2):
                signal_each(processes, number)
            time.sleep(DUMP_SECONDS)
            signal_each(processes, signal.SIGKILL)
            return None, {}
    _, status, usage = os.wait4(pid, 0)
    used = usage.ru_utime + usage.ru_stime
    seconds = timer.seconds(used, on_cpu=app.on_cpu) if timer else {}
    return os.waitstatus_to_exitcode(status), seconds


def _collect(sandbox: Sandbox, cwd: Path, patterns: Sequence[str], observed: Path) -> None:
    """Move its outputs to `observed`, and list there the name that each had."""
    (observed / FILES).mkdir()
    index: dict[str, str] = {}
    for path, file in sandbox.written():
        name = str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)
        if is_output(name, patterns):
            index[name] = f"{FILES}/{len(index)}"
            shutil.move(file, observed / index[name])
    (observed / FILES_INDEX).write_text(json.dumps(index))


def _facts(file: Path, sandbox: Sandbox) -> ProcessFacts:
    facts = ProcessFacts(**json.loads(file.read_text()))
    modules = {name: sandbox.outside(path) for name, path in facts.modules.items()}
    return replace(facts, modules=modules, libraries=list(map(sandbox.outside, facts.libraries)))


def _tail(file: Path, start: int) -> str:
    with file.open("rb") as stream:
        stream.seek(max(start, file.stat().st_size - TAIL_BYTES))
        return stream.read().decode(errors="replace")


def _ending(
    code: int | None, app: AppTask, errors: str, processes: Sequence[ProcessFacts]
) -> Ended:
    if code is None:
        return Ended("timeout", f"No result after {app.timeout:g} s")
    if code < 0 or code - 128 in _CRASHES:  # the second is how a shell passes it on
        return Ended("crashed", signal=-code if code < 0 else code - 128)
    if code:
        return Ended("failed", _error(errors, code)[:MAX_MESSAGE])
    computing = [process for process in processes if process.device]
    if others := [p.prefix for p in computing if p.prefix != sys.prefix]:
        return Ended(
            "failed",
            f"It ran JAX in the Python of {others[0]}, and not in the stack's. Start it as "
            "`python`, or `python -m MODULE`.",
        )
    if not any(process.on_device for process in computing):
        where = f", only on {computing[0].device}" if computing else ""
        return Ended("failed", f"It ran no JAX program on the {app.backend} backend{where}.")
    return Ended("passed")


def _error(errors: str, code: int) -> str:
    """The last exception that Python printed; or else the last line, with the exit status."""
    if tracebacks := list(_TRACEBACK.finditer(errors)):
        # After the line of dashes, JAX only says that it has shortened the traceback.
        return errors[tracebacks[-1].end() :].partition("\n--------------------\n")[0].strip()
    last = errors.strip().rpartition("\n")[2]
    return f"It exited with status {code}: {last}" if last else f"It exited with status {code}."
