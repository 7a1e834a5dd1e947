"""The controller's side of a worker: starts it, reads its events and output, and ends it."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from harness.analysis.known import KnownFailures
from harness.backends import platform_env
from harness.config.apps import AppConfig
from harness.config.plan import Suite
from harness.config.settings import BUNDLED
from harness.programs.watching import Watch
from harness.results.folder import CACHES, OUTPUTS
from harness.results.records import Stage
from harness.results.run import Request
from harness.runner.forking import ForkServers, ServerSpec
from harness.runner.tasks import Task
from harness.shared import apps
from harness.shared.apps import OBSERVED, AppTask, remove_tree
from harness.shared.caches import DRIVER_CACHES, without_caches
from harness.shared.digests import variable_digests
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import file_of
from harness.shared.messages import (
    REPLY_PIPE,
    REQUEST_PIPE,
    CaseAdded,
    CaseEnded,
    CaseStarted,
    Covering,
    Event,
    Imported,
    PhaseFailed,
    SearchMarked,
    SessionEnded,
    WorkerTask,
)
from harness.stack import cards
from harness.stack.decoding import decode
from harness.stack.opening import Stack, boot_command, search_path
from harness.util.cache import cache_key
from harness.util.credentials import scrub, scrub_file, without_secrets
from harness.util.files import writing

# Importing jax from a cold network file system takes a while, however short the tests are.
START_SECONDS = 120
IMPORT_SECONDS = 30
EXIT_SECONDS = 30
DUMP_SECONDS = 0.5
MAX_LOG_BYTES = 256 << 10
LEFT_OUT = "left-out.json"
"""In the folder of an upgrade's old stack: the tests that it need not run."""
RUN_FIRST = "workers/first.json"
"""In a run's folder: the tests that failed lately, to try before all others."""
NO_PREALLOCATION = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
"""Without it, a process takes three quarters of a GPU at first use."""

_WITHIN_A_STEP = (Covering, PhaseFailed, Imported, SearchMarked, CaseAdded)


@dataclass(frozen=True)
class WorkerContext:
    """What all of a run's workers have in common."""

    stack: Stack
    fingerprint: Fingerprint
    request: Request
    size: str
    known: KnownFailures
    cwd: Path
    gated: bool
    """Whether its timings are to be stored, or held to a baseline."""
    folder: Path
    """The run's own."""
    suites: Mapping[str, Suite]
    """Those that could be staged."""
    search_state: Path
    """Holds a folder for each suite, in which a search leaves its findings for the next run."""
    cache: Path
    sample_cores: int = 0
    """How many cores an unpaired timing is pinned to, or 0 for no pinning."""
    stored_cores: Mapping[str, int] = field(default_factory=dict)
    """For each benchmark that has stored timings, their cores, in place of `sample_cores`."""
    keeping: bool = False
    """The stack is to be kept, so each benchmark's first worker lists all that it reads."""
    more_folders: tuple[Path, ...] = ()
    """Those outside the run's own that an application's worker writes to."""

    def for_trials(self, scratch: Path) -> "WorkerContext":
        """Ungated, and with a copy of the searches' state, so that a pass deletes no finding."""
        if self.search_state.is_dir() and not (scratch / "state").exists():
            shutil.copytree(self.search_state, scratch / "state")
        return replace(self, search_state=scratch / "state", gated=False)

    def cwd_of(self, suite: Suite) -> Path:
        return suite.root if suite.settings.outside else self.cwd

    def folders_of(self, suite: Suite) -> list[Path]:
        """What a container must show a suite's processes, beyond what it shows all."""
        if self.stack.wrapper is None:
            return []
        if suite.app:
            return [self.folder, suite.root, suite.app_folder, *self.more_folders]
        if suite.settings.search:
            self.search_state.mkdir(parents=True, exist_ok=True)
        tests = (
            path if path.is_dir() else path.parent for path in map(suite.path_of, suite.scopes)
        )
        return [self.folder, suite.root, self.search_state, *tests]


@dataclass(frozen=True)
class Placement:
    """How a worker is bound to its node, beyond its device mask, and how it times benchmarks."""

    cores: list[int] = field(default_factory=list)
    """The cores that it starts on, which sizes its thread pools. Empty if it is not pinned."""
    paired: bool = False
    interleaved: bool = False
    list_loaded: bool = False
    list_opened: bool = False
    xla_flags: str = ""
    """Added to XLA_FLAGS, which XLA reads only once a backend starts: so after a fork."""
    server: str = ""
    """If it may be forked: the name that it shares with those of the same fork server."""
    sharing: bool = False
    """Another worker needs room on its GPU."""
    prefix: tuple[str, ...] = ()
    """The start of its command."""
    watch: Watch | None = None
    progress: tuple[str, ...] = ()
    """In a pair, the names of the files by which two applications keep in step, its own first."""


@dataclass(frozen=True)
class WorkerSpec:
    """All that a node needs to start a worker."""

    folder: Path
    task: Task
    context: WorkerContext
    mask: Mapping[str, str]
    place: Placement
    ignore: list[str] = field(default_factory=list)


class Worker(Protocol):
    """A worker on any node. LocalWorker says what each member does."""

    limit: float
    timed_out: bool
    latest: str

    def poll(self) -> int | None: ...
    def events(self) -> Iterator[Event]: ...
    def output(self, start: int, end: int | None = None) -> str: ...
    def kill(self) -> None: ...
    def close(self) -> None: ...


class LocalWorker:
    """A worker on this machine. Creating it starts the process."""

    def __init__(self, spec: WorkerSpec, servers: ForkServers | None = None) -> None:
        folder, context, place = spec.folder, spec.context, spec.place
        suite = context.suites[spec.task.suite]
        self.folder = folder
        self._progress = [context.folder / name for name in place.progress[:1]]
        self._timeout = suite.settings.timeout
        # An application's worker keeps its time limit itself, and so must be given time to say so.
        self._case_limit = max(self._timeout, START_SECONDS) if suite.app else self._timeout
        self.limit = max(self._timeout, START_SECONDS)
        """The seconds that its present step may take."""
        self.timed_out = False
        self.latest = ""
        """The last test that it started."""
        self._heard = time.monotonic()
        self._partial = b""
        self._killed = self._was_paused = False
        folder.mkdir(parents=True, exist_ok=True)
        if place.paired:
            for pipe in (folder / REQUEST_PIPE, folder / REPLY_PIPE):
                pipe.unlink(missing_ok=True)
                os.mkfifo(pipe)
        cwd, env = context.cwd_of(suite), worker_environment(suite, context, spec.mask)
        if place.sharing:
            env |= NO_PREALLOCATION
        late = {"XLA_FLAGS": f"{env.get('XLA_FLAGS', '')} {place.xla_flags}".strip()}
        env |= (late := late if place.xla_flags else {})
        with writing(folder / "task.json"):
            task = _worker_task(spec, suite, cwd, without_secrets(env))
            (folder / "task.json").write_text(json.dumps(vars(task)))
        self._events = (folder / "events.jsonl").open("w+b")
        self._output = (folder / "output.log").open("a+b")
        module = "harness.apps.worker.main" if suite.app else "harness.worker.main"
        command = boot_command(context.stack.python, module, str(folder / "task.json"))
        server = server_spec(spec)
        forked = servers.fork(server, folder / "task.json", late) if servers and server else None
        self._child = forked or context.stack.start(
            command, env, cwd, self._output, self._output, context.folders_of(suite), place.prefix
        )

    def poll(self) -> int | None:
        """Its exit code, or None while it runs. Past its time limit, dump its stack and kill it."""
        if (code := self._child.poll()) is None and time.monotonic() - self._heard > self.limit:
            self.timed_out = True
            self._child.send_signal(signal.SIGUSR2)
            time.sleep(DUMP_SECONDS)
            self._child.end()
            return -signal.SIGKILL
        return code

    def pause(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        """Let it go on, with its time limit starting afresh."""
        self._heard, self._was_paused = time.monotonic(), True
        self._child.send_signal(signal.SIGCONT)

    def pin(self, cores: list[int]) -> None:
        self._child.pin(cores)

    def events(self) -> Iterator[Event]:
        """The events written since the last call. Once it is past its limit, none counts."""
        while not self.timed_out and (chunk := self._events.read(1 << 20)):
            *lines, self._partial = (self._partial + chunk).split(b"\n")
            for event in map(decode, lines):
                if isinstance(event, CaseStarted):
                    self.latest = event.id
                # It may have run over while the controller was busy with another worker.
                if (
                    isinstance(event, CaseEnded)
                    and event.duration > self.limit
                    and not self._was_paused
                ):
                    message = f"No result after {self.limit:g} s"
                    event = CaseEnded(
                        event.id, "timeout", message, event.offset, errors=event.errors
                    )
                if not isinstance(event, _WITHIN_A_STEP):
                    self._heard = time.monotonic()
                    limits = {CaseStarted: self._case_limit, SessionEnded: EXIT_SECONDS}
                    self.limit = limits.get(type(event), max(self._timeout, IMPORT_SECONDS))
                yield event

    def output(self, start: int, end: int | None = None) -> str:
        """Its stdout and stderr between two offsets, with the middle of a long stretch cut out."""
        descriptor = self._output.fileno()
        size = (os.fstat(descriptor).st_size if end is None else end) - start
        if size <= MAX_LOG_BYTES:
            return scrub(os.pread(descriptor, max(size, 0), start).decode(errors="replace"))
        half = MAX_LOG_BYTES // 2
        head, tail = (self.output(at, at + half) for at in (start, start + size - half))
        return f"{head}\n[{size - MAX_LOG_BYTES} bytes left out]\n{tail}"

    def kill(self) -> None:
        if not self._killed:  # by a second time, its id could be another process's
            self._killed = True
            self._child.end()

    def close(self) -> None:
        self.kill()
        for file in (self._events, self._output):
            file.close()
            with contextlib.suppress(FileNotFoundError):
                scrub_file(Path(file.name))
        shutil.rmtree(self.folder / "pytest-cache", ignore_errors=True)  # it holds raw test ids
        for scratch in [self.folder / OBSERVED, *self.folder.glob("sandbox-*")]:
            remove_tree(scratch)
        for progress in self._progress:
            progress.unlink(missing_ok=True)
        for pipe in (REQUEST_PIPE, REPLY_PIPE):  # archivers hang on named pipes
            (self.folder / pipe).unlink(missing_ok=True)


def server_spec(spec: WorkerSpec) -> ServerSpec | None:
    """The fork server for a worker, or None if it must have a new interpreter.

    Forking has been shown to keep the gate's error rates only on the CPU.
    """
    context, place = spec.context, spec.place
    if not place.server or place.prefix or context.stack.wrapper or not context.fingerprint.on_cpu:
        return None
    if (suite := context.suites[spec.task.suite]).app:
        return None
    env = tuple(sorted(worker_environment(suite, context, spec.mask).items()))
    cwd = context.cwd_of(suite)
    return ServerSpec(place.server, context.stack.python, env, cwd, len(place.cores), place.cores)


def _worker_task(spec: WorkerSpec, suite: Suite, cwd: Path, env: Mapping[str, str]) -> WorkerTask:
    task, context, request = spec.task, spec.context, spec.context.request
    needed = {
        *context.stack.own_variables,
        *context.fingerprint.env,
        *suite.settings.env,
        *spec.mask,
    }
    if suite.packages:
        needed.add("PYTHONPATH")
    overlays = context.stack.overlays
    return WorkerTask(
        arguments=[] if suite.app else _arguments(spec.folder, task, suite, context, cwd),
        backend=context.fingerprint.backend,
        size=context.size,
        seed=request.seed,
        root=str(suite.root),
        prefix=suite.prefix,
        paths=task.paths,
        ignore=[*map(suite.id_of, suite.settings.ignore), *spec.ignore],
        list_files=task.list_files,
        tests=task.tests,
        scopes=list(suite.scopes),
        kinds=list(task.kinds),
        benchmarks_only=request.benchmarks_only and suite.name not in request.with_tests,
        never_run=context.known.never_run,
        left_out=str(context.folder / LEFT_OUT) if request.purpose == "old stack" else "",
        gated=context.gated,
        cores=spec.place.cores,
        paired=spec.place.paired,
        interleaved=spec.place.interleaved,
        list_loaded=spec.place.list_loaded,
        list_opened=spec.place.list_opened,
        variables={
            name: variable_digests(name, env[name]) for name in sorted(needed) if name in env
        },
        wheels=str(overlays[0].folder) if overlays and overlays[0].under_test else "",
        run_folder=str(context.folder),
        only=str(context.folder / RUN_FIRST) if task.stage == Stage.EARLY else "",
        exit_first=request.exit_first and not spec.place.paired,
        watch=vars(watch) if (watch := _watch(spec, suite)) else {},
        app=vars(_app_task(spec, suite, suite.app)) if suite.app else {},
    )


def outputs_folder(run: Path, case: str) -> Path:
    """The folder of what each stack gave for a case. A benchmark's id may hold any character."""
    name = file_of(case).removeprefix(apps.PREFIX)
    return run / OUTPUTS / (name if case == apps.case_id(file_of(case)) else cache_key(case))


def _watch(spec: WorkerSpec, suite: Suite) -> Watch | None:
    """An application is always watched, and its programs are saved unless it is being timed."""
    context, watch = spec.context, spec.place.watch
    card = context.request.compile_for
    if not suite.app:
        return replace(watch or Watch(str(spec.folder / OBSERVED)), card=card) if card else watch
    if watch is None and spec.task.tests == [case := apps.case_id(suite.name)]:
        watch = Watch(str(outputs_folder(context.folder, case) / "new"), "all")
    return replace(
        watch or Watch(str(spec.folder / OBSERVED)),
        card=card,
        platform=context.fingerprint.platform,
        bytecode=str(context.cache / "bytecode" / "by-content"),
    )


def _app_task(spec: WorkerSpec, suite: Suite, app: AppConfig) -> AppTask:
    context, request = spec.context, spec.context.request
    side = "new" if context.stack.name == request.stack else "old"
    return AppTask(
        command=app.shell_line,
        cwd=str(suite.app_folder),
        root=str(suite.root),
        outputs=app.outputs,
        timeout=suite.settings.timeout,
        backend=context.fingerprint.backend,
        on_cpu=context.fingerprint.on_cpu,
        runs=[str(context.folder.parent), request.reports],
        scratch=str(spec.folder),
        programs=str(outputs_folder(context.folder, apps.case_id(suite.name)) / f"hot-{side}"),
        progress=[str(context.folder / name) for name in spec.place.progress],
    )


def _arguments(
    folder: Path, task: Task, suite: Suite, context: WorkerContext, cwd: Path
) -> list[str]:
    arguments = [
        # Uncaptured, so that what a test wrote before it crashed is on disk.
        "--capture=no",
        "--tb=short",
        "--color=no",
        "--no-header",
        "--no-summary",
        "--verbosity=-1",
        "--continue-on-collection-errors",
        f"--override-ini=cache_dir={folder / 'pytest-cache'}",
        f"--benchmark-storage=file://{folder}",
    ]
    if settings := suite.pytest_settings:
        top = settings.parent if settings.is_relative_to(suite.root) else suite.root
        arguments += [f"--rootdir={top}", f"--confcutdir={top}", "-c", str(settings)]
    elif suite.settings.outside or suite.root == BUNDLED != context.cwd:
        # The settings and conftest files of the folders above are not the suite's.
        arguments += [f"--rootdir={suite.root}", f"--confcutdir={suite.root}"]
        names = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
        if not any((suite.root / name).is_file() for name in names):
            arguments += ["-c", os.devnull]
    asked = {"k": context.request.keyword, "m": context.request.marker}
    arguments += _with_filters(suite.settings.args, asked if task.tests is None else {})
    paths = dict.fromkeys(_argument(suite.path_of(path), cwd) for path in task.paths or ["."])
    # Before pytest 9, a file that two arguments hold is collected twice.
    folders = [cwd / path for path in paths if (cwd / path).is_dir()]
    return arguments + [p for p in paths if not any(f in (cwd / p).parents for f in folders)]


def _with_filters(own: list[str], asked: Mapping[str, str]) -> list[str]:
    """A suite's own arguments. pytest takes only the last -k and -m, so two are joined."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for letter in "km":
        parser.add_argument(f"-{letter}", nargs="?")
    given, rest = parser.parse_known_args(own)
    for letter, text in vars(given).items():
        if both := [part for part in (text, asked.get(letter)) if part]:
            joined = " and ".join(f"({part})" for part in both) if both[1:] else both[0]
            rest.append(f"-{letter}={joined}")
    return rest


def _argument(path: Path, cwd: Path) -> str:
    """A path as pytest's argument. pytest misreads brackets, so it gets a folder above any."""
    while "[" in os.path.relpath(path, cwd):
        path = path.parent
    return os.path.relpath(path, cwd) if "[" in str(path) else str(path)


def worker_environment(
    suite: Suite, context: WorkerContext, mask: Mapping[str, str]
) -> dict[str, str]:
    env = {
        "PYTHONHASHSEED": str(context.request.seed),
        **context.stack.env,
        "HARNESS_RUN": str(context.folder),
        "HARNESS_DRAW": str(context.request.draw),
        "HARNESS_OLD_STACK": context.request.against or ("baseline" if context.gated else ""),
        "HARNESS_SEARCH_STATE": str(context.search_state / suite.name),
        **suite.settings.env,
        **platform_env(context.fingerprint, context.stack.env),
        **mask,
    }
    if "XLA_FLAGS" in suite.settings.env:  # a list, to which a suite adds
        flags = (context.stack.env.get("XLA_FLAGS", ""), suite.settings.env["XLA_FLAGS"])
        env["XLA_FLAGS"] = " ".join(flags).strip()
    if context.request.compile_for:
        env |= cards.VARIABLES | {
            "XLA_FLAGS": f"{env.get('XLA_FLAGS', '')} {cards.XLA_FLAG}".strip()
        }
    # A suite adds to the stack's path, and hides neither that nor the wheels under test.
    paths = [given.get("PYTHONPATH") for given in (suite.settings.env, context.stack.env)]
    if path := search_path(*context.stack.overlay_folders, suite.packages, *paths):
        env["PYTHONPATH"] = path
    if not context.fingerprint.on_cpu:
        own = (
            context.folder
            / CACHES
            / cache_key(context.stack.python, sorted(context.stack.env.items()))
        )
        env |= {name: str(own) for name in DRIVER_CACHES}
        own.mkdir(parents=True, exist_ok=True)
    return without_caches(env)
