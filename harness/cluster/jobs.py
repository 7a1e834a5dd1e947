"""The files through which the follower, outside a job, and the controller inside it communicate.

jobs/jobs.json    every job so far; written only by the follower
jobs/N/end.json   how job N ended; written by its controller, as its last act
"""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from harness.shared.fingerprint import Fingerprint
from harness.util.files import write_json
from harness.util.validation import read_stored

FORMAT = 1
FOLDER = "jobs"
# How long to wait for the run's lock, which an abandoned job or a dead node may still hold.
RELEASE_SECONDS = 180

_FIX = "Cancel the run's jobs, and start a new run."

T = TypeVar("T")


@dataclass
class Job:
    name: str
    """Saved before it is submitted, so that it can be found if its id is lost."""
    id: str = ""
    held: bool = False
    """It runs in an allocation that the user already had, and was not submitted."""
    over: bool = False
    mishap: str = ""
    """Why it did not finish the run, as a sentence. Empty if it did."""


@dataclass
class JobList:
    format: int = FORMAT
    expected: Fingerprint | None = None
    """The fingerprint that the stack must have, if the command set one."""
    follow_ups: int = 0
    """How many more jobs may be submitted to finish the run."""
    jobs: list[Job] = field(default_factory=list)

    @property
    def stop_reasons(self) -> list[str]:
        return [job.mishap for job in self.jobs if job.mishap]


@dataclass
class JobEnd:
    format: int = FORMAT
    unfinished: str = ""
    """Why a follow-up job is needed, such as "neared its walltime". Empty if none is."""
    error: str = ""
    """The message of an InputError raised inside the job."""


def load_jobs(run: Path) -> JobList:
    return _load(JobList, run / FOLDER / "jobs.json") or JobList()


def save_jobs(jobs: JobList, run: Path) -> None:
    write_json(run / FOLDER / "jobs.json", jobs)


def load_end(job: Path) -> JobEnd | None:
    return _load(JobEnd, job / "end.json")


def save_end(end: JobEnd, job: Path) -> None:
    write_json(job / "end.json", end)


def _load(cls: type[T], file: Path) -> T | None:
    # Listing the folder clears NFS's cached "no such file".
    with contextlib.suppress(FileNotFoundError):
        if file.name in os.listdir(file.parent):  # noqa: PTH208
            return read_stored(cls, file, FORMAT, _FIX)
    return None
