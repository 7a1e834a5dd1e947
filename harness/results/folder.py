"""A run's folder: which files in it the harness wrote."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from harness.util.files import locked

RESULTS = "results.json"
JOURNAL = "journal.jsonl"
OUTPUTS = "outputs"
"""What applications and benchmarks gave, with their programs' inputs. It is the user's data."""

CACHES = ".caches"
"""The drivers' caches, which last for one run."""

TRIALS = ".trials"
"""Where findings are tried on another stack."""
EARLIER = "earlier"
"""Copies of earlier runs' lists of the programs that passed."""

FIGURES = "figures"
"""Sentences that suites write for the report, a file each."""
SEARCH_STATE = "kept"
"""Beside the runs: the folder in which searches save their findings and positions."""

_FILE = ""
_ANYTHING = ".*"
_NAME = r"[^/]+"
_SEED = r"v\d+-\d+"
_TALLIES = "search|enumerated|growth|costs|passed|replay"
_OF_A_WORKER = r"task\.json|events\.jsonl|output\.log|pytest-cache/.*"
_OF_A_WORKER += "|pid|exit-code|requests|replies|(observed|sandbox-\\w+)/.*"
_WRITTEN = {
    RESULTS: _FILE,
    JOURNAL: _FILE,
    "junit.xml": _FILE,
    "pytest-benchmark.json": _FILE,
    "report.html": _FILE,
    "report.css": _FILE,
    "summary.md": _FILE,
    "summary.txt": _FILE,
    "sign-off.md": _FILE,
    "tickets.json": _FILE,
    "left-out.json": _FILE,
    "workers": rf"first\.json|progress-\w+|{_NAME}/({_OF_A_WORKER})",
    "logs": r"[^/]*-[0-9a-f]{8}-\d+\.log",
    "orders": r"\d+-\d+\.txt",
    "jobs": rf"jobs\.json|\.lock|\d+/(job\.sh|end\.json|{_NAME}\.(log|hosts))",
    FIGURES: r"(all-reduce|qmc|resnet|search)\.txt",
    "generated": rf"(slower-)?{_SEED}\.(py|json)|({_TALLIES})-[\w-]*\d\.json",
    "explain": r"causes\.json|\w*_[0-9a-f]{8}\.(py|diff)|\.work/.*",
    "tickets": r"[0-9a-f]{16}\.(md|txt)|reproduce-[0-9a-f]{8}\.py",
    "installed": _ANYTHING,
    "installed-reference": _ANYTHING,
    ".kept-stacks": _ANYTHING,
    CACHES: _ANYTHING,
    TRIALS: _ANYTHING,
    EARLIER: rf"({_NAME}/)?\d+-[\w.-]+",
    "ranks": _ANYTHING,
    OUTPUTS: _ANYTHING,
}
"""Each name at the top of the folder, and for a folder, a pattern for the paths inside it."""
OLD = "old"
"""In an upgrade's folder, the folder of the old stack's run."""
_SCRATCH = ("installed", "installed-reference", ".kept-stacks", CACHES, TRIALS, "explain/.work")
"""Only a run that is under way, or was killed, has these."""
_INSIDE_A_WORKER = re.compile(rf"({OLD}/)?workers/{_NAME}/{_NAME}/")
"""Its scratch folders, which hold an application's raw output and files."""
_LOCK_OR_DRAFT = re.compile(r"\.lock|\..+\.(lock|tmp|[0-9a-f]{8})")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def taken(self) -> Path | None:
        """Something here that a new run would overwrite, beside its own empty journal."""
        names = (name for name in (*_WRITTEN, OLD) if name not in (JOURNAL, "left-out.json"))
        return next((self.path / name for name in names if os.path.lexists(self.path / name)), None)

    def foreign(self) -> list[str]:
        """The files and links in it that the harness did not write, as paths from the folder."""
        return sorted(name for name in _files(self.path) if not _is_written(name))

    def publishable(self) -> list[str]:
        """Its regular files, as paths from the folder, without scratch folders and outputs."""
        paths = {name: self.path / name for name in _files(self.path)}
        private = tuple(f"{name}/" for name in (*_SCRATCH, OUTPUTS))
        return [
            name
            for name, path in paths.items()
            if path.is_file()
            and not path.is_symlink()
            and not name.removeprefix(f"{OLD}/").startswith(private)
            and not _INSIDE_A_WORKER.match(name)
        ]

    def remove(self) -> None:
        """Remove a folder that holds nothing foreign. results.json goes last, so that the next
        call finishes what an interrupted one began."""
        for path in sorted(self.path.iterdir(), key=lambda path: path.name == RESULTS):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        self.path.rmdir()

    def locked(self) -> AbstractContextManager[None]:
        """Hold this while reading results.json to write it, or the reports, again."""
        return locked(self.path / RESULTS)


def _files(top: Path) -> Iterator[str]:
    """Everything under `top` but real folders. Links are not followed."""
    for folder, folders, files in os.walk(top):
        links = [name for name in folders if Path(folder, name).is_symlink()]
        yield from (os.path.relpath(Path(folder, name), top) for name in (*files, *links))


def _is_written(name: str) -> bool:
    top, _, inside = name.partition("/")
    if top == OLD and inside:
        return _is_written(inside)
    if _LOCK_OR_DRAFT.fullmatch(Path(name).name):
        return True
    return top in _WRITTEN and bool(re.fullmatch(_WRITTEN[top], inside, re.S))
