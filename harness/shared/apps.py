"""What the controller and a worker both know of applications: their ids, and what a run leaves."""

import contextlib
import fnmatch
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PREFIX = "apps/"
RESULTS = "results"
"""The name of an application's case."""
PHASES = ("import", "compile", "execution", "total")
"""The names of its benchmarks, other than those of its hottest programs."""
UNGATED_PHASES = ("import", "compile")
"""These are reported, and count only through the total."""

OBSERVED = "observed"
"""The subfolder of a watched worker's folder that holds what it saw, under the names below."""
PRINTED, FILES, FILES_INDEX, RETURNED = "printed.txt", "files", "files.json", "returned.npz"


@dataclass(frozen=True)
class AppTask:
    """The part of a WorkerTask that only an application has."""

    command: str
    cwd: str
    root: str
    outputs: list[str]
    timeout: float
    backend: str
    on_cpu: bool
    runs: list[str]
    """The folders that hold runs, which it must not see."""
    scratch: str
    programs: str
    """The folder of its hottest programs, as this stack made them."""
    progress: list[str]
    """In a pair: the file in which this side says how far it is, and the other side's."""


def case_id(suite: str, name: str = RESULTS) -> str:
    """The id of an application's case, or of one of its benchmarks."""
    return f"{suite}::{name}"


def program_id(suite: str, label: str) -> str:
    return case_id(suite, f"program[{label}]")


def is_ungated(benchmark: str) -> bool:
    return benchmark.startswith(PREFIX) and benchmark.partition("::")[2] in UNGATED_PHASES


def is_compile_phase(benchmark: str) -> bool:
    return benchmark.startswith(PREFIX) and benchmark.endswith("::compile")


def is_output(name: str, patterns: Sequence[str]) -> bool:
    """Whether a file that it wrote is to be compared. Hidden ones are caches and settings."""
    if patterns:
        return any(matches_output(name, pattern) for pattern in patterns)
    return not any(part.startswith(".") or part == "__pycache__" for part in name.split("/"))


def matches_output(name: str, pattern: str) -> bool:
    """A pattern is a glob, or a folder."""
    pattern = pattern.removeprefix("./").rstrip("/")
    return name == pattern or any(fnmatch.fnmatchcase(name, p) for p in (pattern, f"{pattern}/*"))


def remove_tree(folder: Path) -> None:
    """Remove a scratch folder, parts of which an overlay makes unreadable."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
