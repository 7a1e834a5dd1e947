"""Reading files as people save them, and writing files whole or not at all."""

import codecs
import errno
import fcntl
import hashlib
import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from harness.util.errors import DiskFullError, InputError, UnavailableError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_TEXT_BYTES = 32 << 20
MAX_RECORD_BYTES = 1 << 30
LOCK_SECONDS = 120
MIN_FREE_BYTES = 64 << 10


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text with LF line ends, from UTF-8 or UTF-16, with or without a BOM."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit >> 20} MB. Is it the right file?")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Correct that line; text needs straight quotes."
        ) from error


def read_json(path: Path, fix: str) -> Any:
    """Parse a file that the harness wrote. `fix` tells the user what to do if it is damaged."""
    try:
        return json.loads(read_text(path, MAX_RECORD_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. {fix}") from error
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Is it damaged? {fix}") from None


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    """Write JSON in one step. A dataclass becomes an object, with its fields as the keys."""
    write_text(path, json.dumps(value, default=vars, indent=indent) + "\n")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: Path, data: bytes) -> None:
    """Replace the file in one step, so that no reader and no crash can leave half of it."""
    path = path.resolve()  # write through a link, not over it
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError into a DiskFullError or an InputError that names the file."""
    try:
        yield
    except OSError as error:
        said = f"Cannot write {path}: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFullError(f"{said} Free some space.") from error
        raise InputError(f"{said} Check the folder's permissions.") from error


def require_space(path: Path) -> None:
    """Raise DiskFullError if the disk that holds this file is all but full."""
    disk = shutil.disk_usage(path)
    if disk.total and disk.free < MIN_FREE_BYTES:  # some network file systems report no size
        raise DiskFullError(f"Cannot write {path}: the disk is full. Free some space.")


@contextmanager
def locked(path: Path, seconds: float = LOCK_SECONDS) -> Iterator[None]:
    """Lock a file against other processes. Raises UnavailableError after waiting `seconds`.

    The lock is a hidden file beside it, which is removed afterwards: users commit these folders.
    """
    path, deadline = path.resolve(), time.monotonic() + seconds
    lock = path.with_name(f".{path.name}.lock")
    while True:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = lock.open("ab")
        with file:
            if _acquire(file, lock):
                try:
                    yield
                finally:
                    lock.unlink(missing_ok=True)
                return
        if time.monotonic() >= deadline:
            raise UnavailableError(f"Another process holds {path}. Try again when it ends.")
        time.sleep(0.05)


def _acquire(file: BinaryIO, lock: Path) -> bool:
    """False if the lock is taken, or if its last holder removed the file after we opened it."""
    with writing(lock), suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file.fileno()), lock.stat())
    return False


def located(given: str, folder: Path) -> Path:
    """Resolve a path that a user wrote: `~` is expanded, and a relative one starts at `folder`."""
    return folder / os.path.expanduser(given)  # noqa: PTH111 (pathlib raises on an unknown user)


def shown(path: Path, folder: Path | None = None) -> str:
    """The path to print: relative to `folder` (by default the current one) if it lies in it."""
    folder = folder or Path.cwd()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def sha256_of(file: str) -> str:
    digest = hashlib.sha256()
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (there are tens of thousands)
        while block := stream.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def hide_from_pytest(folder: Path) -> None:
    """Make a folder whose copies of test files pytest takes for a virtual environment's."""
    if not (folder / "pyvenv.cfg").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "pyvenv.cfg").touch()
