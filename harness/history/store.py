"""The history of a project: where its past runs are, and the query that searches them."""

import functools
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import get_args

from harness.config.settings import Config
from harness.history.project import project_of
from harness.results.changes import stack_changes
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import Purpose, Request, Run, Series, load_head
from harness.results.unfinished import load_finished_or_killed, load_killed, was_killed
from harness.shared.fingerprint import Fingerprint
from harness.util.errors import InputError
from harness.util.times import utc

log = logging.getLogger(__name__)

MERGED: tuple[Purpose, ...] = ("routine", "experiment", "recording")
"""The purposes of runs whose stack is in use, as opposed to a pull request's or an upgrade's."""
ANY_PURPOSE: tuple[Purpose, ...] = get_args(Purpose)
MAX_BYTES = 256 << 20
"""Of an earlier run's record. That holds half a million cases, and reading more could exhaust the
memory of a run that only wanted a comparison."""
_ELSEWHERE = ".elsewhere"
"""In the project's folder of runs: each other folder into which --out put a run, one to a line."""


@dataclass(frozen=True)
class PastRun:
    folder: Path
    stamp: str
    head: Run
    """Its record, without the cases and benchmarks."""


@dataclass(frozen=True)
class Query:
    """Which past runs are wanted. A field that is left out accepts any run."""

    backend: str = ""
    hardware: str = ""
    stack_name: str = ""
    same_stack: Fingerprint | None = None
    """Its fingerprint has no change from this one."""
    series: Series | None = None
    covers: Sequence[str] | None = None
    """It was asked to run every test in these scopes."""
    seed: int | None = None
    verdict: str = ""
    since: str = ""
    before: str = ""
    """`since` and `before` bound its stamp (see `stamp_of`)."""
    purposes: Collection[Purpose] = MERGED
    killed_too: bool = False
    """Also the runs that were killed before they wrote their results. Those are slow to read."""

    def accepts(self, past: PastRun) -> bool:
        run, stack, like = past.head, past.head.stack, self.same_stack
        return (
            self.backend in ("", stack.backend)
            and self.hardware in ("", stack.hardware)
            and self.stack_name in ("", stack.name)
            and self.verdict in ("", run.verdict)
            and self.seed in (None, run.request.seed)
            and run.purpose in self.purposes
            and self.since <= past.stamp
            and (not self.before or past.stamp < self.before)
            and (not like or (like.x64 == stack.x64 and not stack_changes(stack, like)))
            and (not self.series or run.series == self.series)
            and (self.covers is None or not run.not_asked(self.covers))
        )


def earlier_than(run: Run, folder: Path) -> Query:
    """The query for the runs that began earlier on its backend and hardware, candidates aside.

    If its backend did not start, the run has no hardware, and the query accepts any.
    """
    # Without the duration, which would let a resumed run find its own first part.
    before = stamp_of(run, folder).rpartition(" ")[0]
    return Query(run.stack.backend, run.stack.hardware, before=before)


class History:
    """Finds runs in folders of runs. A damaged run is skipped, and noted in `damaged`.

    Given a `project`, it leaves out other projects' runs. One that names none is of any.
    """

    def __init__(self, *folders: Path, project: Sequence[str] = ()) -> None:
        self._folders = {folder.resolve(): folder for folder in reversed(folders)}.values()
        self._project = set(project)
        self.damaged: dict[Path, str] = {}
        """The error of each run's folder that could not be read."""

    @classmethod
    def of(cls, source: Config | Request, *runs: Path | None) -> "History":
        """A project's runs, wherever they were written, and those beside the folders `runs`."""
        folders = [run.parent for run in runs if run]
        if source.reports:
            folders += [Path(source.reports), *_elsewhere(Path(source.reports))]
        project = project_of(source) if isinstance(source, Config) else source.project
        return cls(*folders, project=project)

    def find(self, query: Query) -> list[PastRun]:
        """The runs that the query accepts, newest first."""
        runs = self._runs
        if query.killed_too:
            runs = sorted([*runs, *self._killed], key=lambda past: past.stamp, reverse=True)
        return [past for past in runs if self.is_own(past) and query.accepts(past)]

    def is_own(self, past: PastRun) -> bool:
        theirs = past.head.request.project
        return not (self._project and theirs and self._project.isdisjoint(theirs))

    def load(self, runs: Iterable[PastRun]) -> Iterator[tuple[PastRun, Run]]:
        """Read each run's full record lazily, skipping damaged ones."""
        for past in runs:
            with self.noting_damage(past.folder):
                whole = load_finished_or_killed(past.folder)
            if past.folder not in self.damaged:
                yield past, whole

    @contextmanager
    def noting_damage(self, folder: Path) -> Iterator[None]:
        """Suppress an error in reading this run, and note it in `damaged`."""
        try:
            yield
        except (InputError, OSError) as error:
            log.info("Passed over %s: %s", folder, error)
            self.damaged[folder] = str(error)

    @functools.cached_property
    def _runs(self) -> list[PastRun]:
        runs = []
        for file in (file for folder in self._folders for file in folder.glob(f"*/{RESULTS}")):
            with self.noting_damage(file.parent):
                _check_size(file)
                head = load_head(file)
                runs.append(PastRun(file.parent, stamp_of(head, file.parent), head))
        return sorted(runs, key=lambda past: past.stamp, reverse=True)

    @functools.cached_property
    def _killed(self) -> list[PastRun]:
        runs = []
        for file in (file for folder in self._folders for file in folder.glob(f"*/{JOURNAL}")):
            with self.noting_damage(folder := file.parent):
                if was_killed(folder) and (run := load_killed(folder)):
                    runs.append(PastRun(folder, stamp_of(run, folder), replace(run, cases=[])))
        return runs


def _check_size(file: Path) -> None:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES >> 20} MB, and so is taken to be damaged.")


def stamp_of(run: Run, folder: Path) -> str:
    """Text that sorts runs by age. A resumed run comes after its own first part."""
    started = utc(run.started)
    if not started:
        written = (folder / RESULTS).stat().st_mtime
        started = utc(datetime.fromtimestamp(written, timezone.utc).isoformat(timespec="seconds"))
    return f"{started} {run.id or folder.name} {run.duration:012.2f}"


def add_to_history(reports: Path, run: Path) -> None:
    """Let `History.of` find a run whose folder is outside the project's folder of runs."""
    folder = run.parent.resolve()
    if folder not in (reports.resolve(), *_elsewhere(reports)):
        with suppress(OSError):  # a project that is read-only has only its baseline to go by
            reports.mkdir(parents=True, exist_ok=True)
            with (reports / _ELSEWHERE).open("ab") as file:
                file.write(bytes(folder) + b"\n")


def _elsewhere(reports: Path) -> list[Path]:
    try:
        lines = (reports / _ELSEWHERE).read_bytes().splitlines()
    except OSError:
        return []
    return [Path(os.fsdecode(line)) for line in lines if line]
