"""Divides a process's time into import, compilation and execution, in a file that others can read.

Nothing here is on the path of a compiled program's second call, so it does not slow execution.
"""

import atexit
import contextlib
import enum
import functools
import gc
import importlib.machinery
import mmap
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, process_time
from typing import Any

from .places import is_users


class Phase(enum.IntEnum):
    IMPORT = 0
    """Starting Python, importing installed packages, and starting the backend."""
    COMPILE = 1
    """Tracing, lowering and compiling."""
    EXECUTION = 2
    """Running compiled programs, and the application's own code."""
    OTHER = 3
    """Collecting garbage, and ending Python. When a collection comes is a matter of chance."""
    UNCOUNTED = 4
    """Work that only the harness causes."""


_LAYOUT = struct.Struct(f"{3 + 2 * len(Phase)}d")
# The functions under jax._src that compile, or start a backend. Some are not in every release.
_FUNCTIONS = {
    ("interpreters.partial_eval", "trace_to_jaxpr_dynamic"): Phase.COMPILE,
    ("interpreters.pxla", "lower_sharding_computation"): Phase.COMPILE,
    ("pjit", "_resolve_and_lower"): Phase.COMPILE,
    ("pjit", "_trace_for_jit"): Phase.COMPILE,
    ("pjit", "_infer_params_impl"): Phase.COMPILE,
    ("xla_bridge", "_init_backend"): Phase.IMPORT,
    ("xla_bridge", "_discover_and_register_pjrt_plugins"): Phase.IMPORT,
}


@dataclass(frozen=True)
class Reading:
    """A process's account, up to the moment at which it entered its present phase."""

    phase: Phase
    processor_since: float
    wall_since: float
    processor: tuple[float, ...]
    """The seconds in each phase."""
    wall: tuple[float, ...]


def reading_of(data: bytes) -> Reading | None:
    """None if the process has not written its file yet."""
    if len(data) != _LAYOUT.size:
        return None
    phase, processor, wall, *seconds = _LAYOUT.unpack(data)
    count = len(Phase)
    return Reading(
        Phase(int(phase)), processor, wall, tuple(seconds[:count]), tuple(seconds[count:])
    )


def account_file(folder: Path, pid: int) -> Path:
    return folder / f"{pid}.phases"


class Clock:
    """Creating one starts the account of this process, and of those that it forks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: list[Phase] = [Phase.EXECUTION]
        self._begin(Phase.IMPORT)
        os.register_at_fork(after_in_child=lambda: self._begin(self._open[-1]))
        gc.callbacks.append(self._on_collection)
        # This one runs before the handlers of `atexit`, in which JAX is torn down.
        threading._register_atexit(self._on_exit)  # type: ignore[attr-defined]
        atexit.register(gc.callbacks.remove, self._on_collection)
        self._hook_imports()

    def _begin(self, so_far: Phase) -> None:
        self._processor, self._wall = [0.0] * len(Phase), [0.0] * len(Phase)
        self._phase, self._since = so_far, (0.0, monotonic())
        with account_file(self._folder, os.getpid()).open("w+b", buffering=0) as file:
            file.write(bytes(_LAYOUT.size))
            self._shared = mmap.mmap(file.fileno(), _LAYOUT.size)
        self._update()

    def _update(self) -> None:
        now = process_time(), monotonic()
        (processor, wall), self._since = self._since, now
        self._processor[self._phase] += now[0] - processor
        self._wall[self._phase] += now[1] - wall
        self._phase = self._open[-1]
        _LAYOUT.pack_into(self._shared, 0, self._phase, *now, *self._processor, *self._wall)

    def _enter(self, phase: Phase) -> None:
        self._open.append(phase)
        self._update()

    def _leave(self, phase: Phase) -> None:
        """Threads may leave their phases in any order."""
        del self._open[-1 - self._open[::-1].index(phase)]
        self._update()

    @contextlib.contextmanager
    def within(self, phase: Phase) -> Iterator[None]:
        self._enter(phase)
        try:
            yield
        finally:
            self._leave(phase)

    def _counted_as(self, phase: Phase, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def counted(*arguments: Any, **keywords: Any) -> Any:
            if self._open[-1] == phase:
                return function(*arguments, **keywords)
            if phase == Phase.COMPILE:
                self._finish_programs()
            with self.within(phase):
                return function(*arguments, **keywords)

        return counted

    def _on_collection(self, step: str, info: Mapping[str, int]) -> None:
        if info["generation"] == 2 and step == "start":
            self._enter(Phase.OTHER)
        elif info["generation"] == 2 and Phase.OTHER in self._open:
            self._leave(Phase.OTHER)

    def _on_exit(self) -> None:
        self._finish_programs()
        # Python is about to wait for these, whose work is the application's.
        if all(t.daemon or t is threading.main_thread() for t in threading.enumerate()):
            self._enter(Phase.OTHER)

    def _finish_programs(self) -> None:
        """Wait for the programs that still run, or their time would count for the next phase."""
        bridge = sys.modules.get("jax._src.xla_bridge")
        in_main = threading.current_thread() is threading.main_thread()
        if in_main and len(self._open) == 1 and getattr(bridge, "_backends", None):
            for array in sys.modules["jax"].live_arrays():
                with contextlib.suppress(Exception):  # the application meets any error itself
                    array.block_until_ready()

    def _hook_imports(self) -> None:
        """What a module of the user's own does as it is imported is execution."""
        bootstrap: Any = sys.modules["_frozen_importlib"]
        bootstrap._find_and_load = self._counted_as(Phase.IMPORT, bootstrap._find_and_load)
        loader: Any = importlib.machinery.SourceFileLoader
        execute = loader.exec_module
        as_execution = self._counted_as(Phase.EXECUTION, execute)
        loader.exec_module = lambda found, module: (
            as_execution if is_users(found.path) else execute
        )(found, module)

    def hook(self, modules: Mapping[str, Any]) -> None:
        """Call it once jax has been imported."""
        for (module, name), phase in _FUNCTIONS.items():
            function = getattr(owner := modules[f"jax._src.{module}"], name, None)
            if function and not hasattr(function, "cache_clear"):
                setattr(owner, name, self._counted_as(phase, function))
        lowered = modules["jax._src.interpreters.pxla"].MeshComputation
        lowered.compile = self._counted_as(Phase.COMPILE, lowered.compile)
        dispatch = modules["jax._src.dispatch"]
        logged = dispatch.log_elapsed_time

        @contextlib.contextmanager
        def compiling(*arguments: Any, **keywords: Any) -> Iterator[None]:
            self._finish_programs()
            with self.within(Phase.COMPILE), logged(*arguments, **keywords):
                yield

        dispatch.log_elapsed_time = compiling
