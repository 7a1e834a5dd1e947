"""Installs the hooks that watch a process's use of JAX. JAX has no public ones."""

import atexit
import contextlib
import faulthandler
import functools
import importlib.util
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import bytecode, phases, places
from .modules import program_bytes

VARIABLE = "HARNESS_WATCH"
STARTUP = Path(__file__).with_name("startup")
PROCESSES, PROGRAMS = "processes", "programs"
"""The subfolders of a Watch's folder."""
RANDOM_SETTINGS = ("jax_threefry_partitionable", "jax_default_prng_impl")
CLOCK_RATE = 4
CLOCK_OFFSET_SECONDS = 400 * 86_400


@dataclass(frozen=True)
class Watch:
    """What to do in a process, and in each Python that it starts."""

    folder: str
    record: Literal["", "recent", "all"] = ""
    """Save the last programs that it runs, or two calls of every program."""
    nudge: int = 0
    """If not 0, the seed with which to move its programs' values by one ulp."""
    skew_clocks: bool = False
    """Make its clocks run fast, so that whatever it makes of them differs from another run's."""
    phases: bool = False
    """Account for its time."""
    portable: bool = False
    """Also lower each program that it saves for other platforms."""
    card: str = ""
    """Also compile each program for this card."""
    returned: bool = False
    """Save what a benchmark returns, and do not time it."""
    platform: str = ""
    """The one on which it should compute."""
    bytecode: str = ""
    """The folder for the bytecode of modules that have none of their own."""

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables to add to `env`, for every Python that starts with them to be watched."""
        path = os.pathsep.join(filter(None, [str(STARTUP), env.get("PYTHONPATH")]))
        return {VARIABLE: json.dumps(vars(self)), "PYTHONPATH": path}


def watch_as_asked() -> None:
    if asked := os.environ.get(VARIABLE):
        # Where it crashed, or where it was when it was ended for hanging, goes to stderr.
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR2, all_threads=True)
        install(Watch(**json.loads(asked)))


def install(watch: Watch) -> None:
    """Watch this process. jax is not imported, since the process may yet set XLA's flags."""
    folder = Path(watch.folder)
    for name in (PROCESSES, PROGRAMS):
        (folder / name).mkdir(parents=True, exist_ok=True)
    clock = phases.Clock(folder / PROCESSES) if watch.phases else None
    if watch.bytecode:
        bytecode.cache_in(Path(watch.bytecode), clock)
    if watch.skew_clocks:
        _skew_clocks()
    report = _Report(watch)
    atexit.register(report.write_with_modules)

    def hook_jax() -> None:
        from .deviceless import CardCompiler
        from .editing import nudge_compilations
        from .portable import Relowering
        from .recording import ProgramRecorder

        # What a new jax has moved must not change the result. It shows as nothing recorded.
        with contextlib.suppress(AttributeError, KeyError):
            report.hook(sys.modules)
            places.hide_from_jax(sys.modules)
            if clock:
                clock.hook(sys.modules)
            if watch.nudge:
                nudge_compilations(sys.modules, watch.nudge)
            relowering = Relowering(sys.modules) if watch.portable or watch.card else None
            if relowering and watch.card:
                CardCompiler(watch.card, folder).hook(sys.modules, relowering)
            if watch.record:
                everything = watch.record == "all"
                recorder = ProgramRecorder(folder / PROGRAMS, everything, relowering)
                recorder.hook(sys.modules)

    _after_importing_jax(hook_jax)


def _after_importing_jax(then: Callable[[], None]) -> None:
    class Finder:
        def find_spec(self, name: str, *_: object) -> Any:
            if name != "jax":
                return None
            sys.meta_path.remove(self)
            spec: Any = importlib.util.find_spec(name)
            sys.meta_path.insert(0, self)
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def execute_and_hook(module: Any) -> None:
                    execute(module)
                    then()

                spec.loader.exec_module = execute_and_hook
            return spec

    if "jax" in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, Finder())


def _skew_clocks() -> None:
    def skewed(read: Callable[[], Any], offset: int) -> Callable[[], Any]:
        start = read()
        # A partial, unlike a function, does not become a method when a class holds it.
        clock = functools.partial(lambda: start + offset + CLOCK_RATE * (read() - start))
        return functools.update_wrapper(clock, read)  # pytest-benchmark finds its timer by name

    for name in ("time", "perf_counter", "monotonic", "process_time"):
        offset = CLOCK_OFFSET_SECONDS if name == "time" else 0
        setattr(time, name, skewed(getattr(time, name), offset))
        setattr(time, f"{name}_ns", skewed(getattr(time, f"{name}_ns"), offset * 10**9))


class _Report:
    """Writes down where this process has computed and what it has loaded, as a ProcessFacts."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._facts: dict[str, Any] = {"prefix": sys.prefix, "on_device": False, "program_bytes": 0}
        self._seen: set[int] = set()
        self._primitives: set[str] = set()

    def hook(self, modules: Mapping[str, Any]) -> None:
        """Hook the call through which every program first runs, whichever path later calls take."""
        runner = modules["jax._src.interpreters.pxla"].ExecuteReplicated
        call = runner.__call__

        def noting(running: Any, *arguments: Any) -> Any:
            if id(executable := running.xla_executable) not in self._seen:
                self._seen.add(id(executable))
                self._note_memory(executable)
                if not self._facts["on_device"]:
                    self._note(modules["jax"], executable.local_devices()[0])
            return call(running, *arguments)

        runner.__call__ = noting
        if self._watch.record == "all":
            mlir = modules["jax._src.interpreters.mlir"]
            lower = mlir.jaxpr_subcomp

            def listing(context: Any, jaxpr: Any, *arguments: Any, **keywords: Any) -> Any:
                self._primitives.update(equation.primitive.name for equation in jaxpr.eqns)
                return lower(context, jaxpr, *arguments, **keywords)

            mlir.jaxpr_subcomp = listing

    def _note_memory(self, executable: Any) -> None:
        with contextlib.suppress(Exception):  # a plugin need not know
            size = program_bytes(executable)
            self._facts["program_bytes"] = max(self._facts["program_bytes"], size)

    def _note(self, jax: Any, device: Any) -> None:
        try:
            wanted = jax.local_devices(backend=self._watch.platform or None)[0]
            on_device = bool(device.client == wanted.client)
        except RuntimeError:
            on_device = False
        if on_device or "device" not in self._facts:
            random = {name: str(jax.config.values.get(name)) for name in RANDOM_SETTINGS}
            self._facts |= {"on_device": on_device, "device": repr(device), "random": random}
            self._write(self._facts)

    def write_with_modules(self) -> None:
        loaded = {"modules": places.module_files(), "libraries": sorted(places.mapped_code())}
        self._write(self._facts | loaded | {"primitives": sorted(self._primitives)})

    def _write(self, facts: dict[str, Any]) -> None:
        file = Path(self._watch.folder, PROCESSES, f"{os.getpid()}.json")
        with contextlib.suppress(FileNotFoundError):  # a test's process may outlive the folder
            file.with_suffix(".tmp").write_text(json.dumps(facts))
            file.with_suffix(".tmp").replace(file)
