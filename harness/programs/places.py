"""Tells a user's own source from the installed packages, and lists what a process has loaded."""

import functools
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

_HARNESS = os.path.realpath(Path(__file__).parent / "..")
_STANDARD_LIBRARY = os.path.realpath(Path(os.__file__).parent)
_MAPS = Path("/proc/self/maps")


@functools.cache
def is_users(file: str) -> bool:
    """Whether a source file is neither Python's, an installed package's nor the harness's."""
    if file.startswith("<") or re.search(r"/(site|dist)-packages/", file):
        return False
    real = os.path.realpath(file)
    if real.startswith((f"{_HARNESS}/", f"{_STANDARD_LIBRARY}/")):
        return False
    return not any(real.startswith(f"{folder}/") for folder in _install_targets())


@functools.cache
def _install_targets() -> list[str]:
    """The folders of PYTHONPATH that pip has installed into."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [os.path.realpath(entry) for entry in entries if any(Path(entry).glob("*.dist-info"))]


def calling_line() -> str:
    """The innermost line of the user's source on this thread's stack, as `file:line`; or ''."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return line_name(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def line_name(file: str, line: int | str) -> str:
    relative = os.path.relpath(file)
    return f"{file if relative.startswith('..') else relative}:{line}"


def hide_from_jax(modules: Mapping[str, Any]) -> None:
    """Keep these hooks' frames out of JAX's source locations and tracebacks."""
    for name in ("jax._src.source_info_util", "jax._src.traceback_util"):
        modules[name].register_exclusion(os.path.dirname(__file__))  # noqa: PTH120


def mapped_code() -> set[str]:
    """The files whose machine code this process has loaded."""
    return set(re.findall(r"^\S+ r-xp \S+ \S+ \S+ +(/.*)$", os.fsdecode(_MAPS.read_bytes()), re.M))


def module_files() -> dict[str, str]:
    """The file of each module that has been imported, by its name."""
    files = {name: file_of_module(module) for name, module in list(sys.modules.items())}
    return {name: os.path.abspath(file) for name, file in files.items() if file}  # noqa: PTH100


def file_of_module(module: object) -> str:
    """A module's file, or ''. It reads no attribute, which would wake a lazy module."""
    is_module = issubclass(type(module), ModuleType)
    file = object.__getattribute__(module, "__dict__").get("__file__") if is_module else None
    return file if isinstance(file, str) else ""
