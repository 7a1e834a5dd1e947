"""A run's folder while it runs: a lock, and the journal that `--resume` reads back."""

import json
import logging
import time
from pathlib import Path

from filelock import FileLock, Timeout

from harness.results import records
from harness.results.folder import JOURNAL, RESULTS, RunFolder
from harness.results.run import Request
from harness.results.unfinished import read_records
from harness.runner.state import RunState
from harness.util.errors import DiskFullError, InputError
from harness.util.files import writing
from harness.util.times import now
from harness.util.validation import check_format, load_stored

log = logging.getLogger(__name__)

_FIX = "Start a new run."


class Journal:
    """Records are appended as they happen, so SIGKILL loses at most the last one."""

    def __init__(self, folder: Path, wait_seconds: float = 0) -> None:
        """Lock the folder. Raises InputError if another process keeps it, or it cannot be made."""
        self.folder = folder
        self.state = RunState()
        self._path = folder / JOURNAL
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(folder / ".lock")
            self._lock.acquire(timeout=wait_seconds)
            self._file = self._path.open("ab", buffering=0)
        except Timeout:
            raise InputError(f"Another run is using {folder}. Wait for it to end.") from None
        except OSError as error:
            raise InputError(
                f"Cannot use {folder} for the run: {error.strerror}. Give another with --out."
            ) from error

    def begin(self, request: Request) -> None:
        """Start a new run. Raises InputError if that would overwrite anything."""
        if self._path.stat().st_size or (self.folder / RESULTS).exists():
            raise InputError(
                f"{self.folder} already holds a run. Give --out a new folder, or use --resume."
            )
        if taken := RunFolder(self.folder).taken():
            self._path.unlink()
            raise InputError(f"A run would overwrite {taken}. Give --out a folder of its own.")
        try:
            self.add(records.Header(records.FORMAT, request, now()))
        except DiskFullError:
            self._path.unlink()  # there is nothing to resume
            raise

    def add(self, record: records.Record) -> None:
        """Write the record, and apply it to the state."""
        line = json.dumps({"type": record.tag, **vars(record)}, default=vars)
        log.debug("%.300s", line)
        data = line.encode() + b"\n"
        with writing(self._path):
            while data:
                data = data[self._file.write(data) :]
        self.state.apply(record)

    def set_limit(self, seconds: float | None) -> None:
        """Give the run so many seconds from now, if it has a limit."""
        if seconds:
            self.add(records.LimitSet(seconds, time.time() + seconds))

    def withdraw_unchecked(self) -> None:
        """After a job was cut off, let the tests that failed in its last workers run again."""
        for worker in sorted(self.state.unchecked):
            self.add(records.DeviceLost(worker, "Its job ended."))
        self.add(records.Requeued())

    def reload(self) -> Request:
        """Rebuild the state from the file, dropping a last line that a kill cut short."""
        request = read_request(self.folder)
        self.state, whole = read_state(self.folder)
        self._file.truncate(whole)
        return request

    def close(self) -> None:
        self._file.close()
        self._lock.release()


def read_state(folder: Path) -> tuple[RunState, int]:
    """The state that a journal's whole lines give, and their size. Raises InputError if damaged."""
    state, whole = RunState(), 0
    for number, (record, size) in enumerate(read_records(folder), 1):
        whole += size
        try:
            state.apply(record)
        except KeyError as error:
            raise InputError(f"{folder / JOURNAL}, line {number}, is damaged. {_FIX}") from error
    return state, whole


def read_request(folder: Path) -> Request:
    """Read a run's request without the lock, so also while a job has it. Raises InputError."""
    path = folder / JOURNAL
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} holds no run to resume. Name a run's own folder in reports/."
        ) from None
    except ValueError as error:
        raise InputError(f"{path}, line 1, is damaged. {_FIX}") from error
    check_format(header, records.FORMAT, path, _FIX)
    return load_stored(Request, header.get("request"), path, _FIX)
