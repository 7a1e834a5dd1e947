"""Writes the programs that a process compiles or runs to a folder, each as a Program in JSON.

A program is written before it is compiled and before it is run, so a crash leaves the one that
crashed.
"""

import contextlib
import functools
import json
import os
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import CLOCK_MONOTONIC, clock_gettime, clock_gettime_ns
from typing import Any

from . import modules, tensors
from .places import calling_line
from .portable import Relowering

RECENT_PROGRAMS = 100
RECENT_CALLS = 20
"""A module that is called more often, as in a timed loop, is not saved again."""
RECENT_BYTES = 16 << 20
MAX_CALL_BYTES = 1 << 30
MAX_FOLDER_BYTES = 8 << 30


@dataclass
class _Executable:
    held: Any
    """The executable itself, so that no other gets its id."""
    program: dict[str, Any]
    unused: Path
    """The file that describes it until its first call."""
    calls: int = 0
    seen: set[str] = field(default_factory=set)
    latest: Path | None = None


class ProgramRecorder:
    """With `everything`, it keeps each program's first call and a late one. Otherwise it keeps
    the last distinct calls of the process."""

    def __init__(self, folder: Path, everything: bool, relowering: Relowering | None) -> None:
        self._folder, self._everything = folder, everything
        self._relowering = relowering
        self._executables: dict[int, _Executable] = {}
        self._blobs: dict[Path, list[str]] = {}
        """For each program's file, oldest first, the files of its large arrays."""
        self._users = Counter[str]()
        self._bytes = 0
        self._lock = threading.RLock()

    def hook(self, loaded: Mapping[str, Any]) -> None:
        compiler, pxla = loaded["jax._src.compiler"], loaded["jax._src.interpreters.pxla"]
        compiler.compile_or_get_cached = functools.partial(
            self._compile, compiler.compile_or_get_cached
        )
        call = pxla.ExecuteReplicated.__call__
        pxla.ExecuteReplicated.__call__ = lambda *arguments: self._execute(call, *arguments)
        # Or every call after a function's first would go straight to C++.
        loaded["jax._src.pjit"]._get_fastpath_data = lambda *_, **__: None
        pxla.MeshExecutable.create_cpp_call = lambda *_, **__: None

    def _compile(self, compile_module: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            module, options = modules.module_and_options(arguments, keywords)
            program = modules.describe(module, options)
            if not self._everything:
                program["lowerings"] = modules.lowerings(module)
            if self._relowering and self._relowering.knows(module):
                program["variants"] = self._relowering.variants(module)
        except Exception:  # whatever a new jax has changed must not change the result
            return compile_module(*arguments, **keywords)
        program |= {"source": calling_line(), "executable": _new_name()}
        file = self._write(program)
        executable = compile_module(*arguments, **keywords)
        program["compiled"] = True
        self._write(program, file)
        self._executables[id(executable)] = _Executable(executable, program, file)
        return executable

    def _execute(self, call: Any, runner: Any, *arguments: Any) -> Any:
        known = self._executables.get(id(runner.xla_executable))
        with self._lock:
            if program := self._to_save(known, runner, arguments) if known else None:
                file = self._write(program)
        if not (known and program):
            return call(runner, *arguments)
        self._remove(known.unused)
        started = clock_gettime(CLOCK_MONOTONIC)
        results = call(runner, *arguments)
        with contextlib.suppress(Exception):  # the caller meets any error when it uses them
            outputs = [_data_of(array).block_until_ready() for array in results]
            program["seconds"] = clock_gettime(CLOCK_MONOTONIC) - started
            with self._lock:
                if program["inputs"] is not None:
                    program["outputs"] = self._tensors(outputs)
                self._write(program, file)
        if self._everything and program["call"] > 1:
            if known.latest:
                self._remove(known.latest)
            known.latest = file
        return results

    def _to_save(self, known: _Executable, runner: Any, arguments: Any) -> dict[str, Any] | None:
        """The program with this call's inputs, if the call is one to save."""
        known.calls += 1
        is_power_of_two = known.calls & (known.calls - 1) == 0
        if not (is_power_of_two if self._everything else known.calls <= RECENT_CALLS):
            return None
        program: dict[str, Any] = {**known.program, "call": known.calls, "inputs": None}
        with contextlib.suppress(Exception):
            program["tokens"] = len(runner.ordered_effects)
            kept = [value for place, value in enumerate(arguments) if place in runner.kept_var_idx]
            program["inputs"] = self._tensors(runner.in_handler(kept))
        if self._everything:
            return program
        digests = " ".join(tensor["digest"] for tensor in program["inputs"] or [])
        if program["inputs"] is None or digests in known.seen:
            return None
        known.seen.add(digests)
        return program

    def _tensors(self, arrays: Any) -> list[dict[str, Any]] | None:
        """None if they are too large to keep."""
        arrays = list(map(_data_of, arrays))
        size = sum(array.nbytes for array in arrays)
        room = min(MAX_CALL_BYTES, MAX_FOLDER_BYTES - self._bytes)
        if size > (room if self._everything else RECENT_BYTES):
            return None
        return [tensors.pack(array, _shards(array), self._folder) for array in arrays]

    def _write(self, program: dict[str, Any], file: Path | None = None) -> Path:
        file = file or self._folder / f"{_new_name()}.json"
        arrays = [*(program.get("inputs") or []), *(program.get("outputs") or [])]
        with self._lock:
            held = self._blobs.setdefault(file, [])
            for blob in {tensor["file"] for tensor in arrays if "file" in tensor} - set(held):
                held.append(blob)
                self._users[blob] += 1
                self._bytes += Path(blob).stat().st_size if self._users[blob] == 1 else 0
            if not self._everything and len(self._blobs) > RECENT_PROGRAMS:
                self._remove(next(iter(self._blobs)))
        file.with_suffix(".tmp").write_text(json.dumps(program))
        return file.with_suffix(".tmp").replace(file)

    def _remove(self, file: Path) -> None:
        with self._lock, contextlib.suppress(FileNotFoundError):  # a forked child's is its parent's
            file.unlink(missing_ok=True)
            for blob in self._blobs.pop(file, []):
                self._users[blob] -= 1
                if not self._users[blob]:
                    self._bytes -= Path(blob).stat().st_size
                    Path(blob).unlink()


def _new_name() -> str:
    """Names sort by time. This clock is never skewed."""
    return f"{clock_gettime_ns(CLOCK_MONOTONIC):020}-{os.getpid()}"


def _data_of(array: Any) -> Any:
    return getattr(array, "_base_array", array)  # of a random key


def _shards(array: Any) -> list[list[list[int]]]:
    shards = array.addressable_shards
    return [
        [list(part.indices(size)[:2]) for part, size in zip(shard.index, array.shape, strict=True)]
        for shard in (shards if len(shards) > 1 else ())
    ]
