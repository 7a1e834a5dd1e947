"""The content-addressed store of kept stacks. Any number of readers and writers may share it.

    v1/objects/AB/REST   each distinct file once, named by its SHA-256
    v1/trees/DIGEST/     a folder of hard links to those, named by a digest of all that it holds
    v1/used/DIGEST       touched when a run uses that tree
    v1/claims/DIGEST/    a file for each folder of baselines that has named that tree
    v1/variables/DIGEST  the values of a stack's variables, which only their owner can read

Nothing is linked to a file outside the store. Each name appears whole, by a rename, or not at all.
"""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.util.cache import build_once, cache_key
from harness.util.errors import HarnessError, InputError, UnavailableError
from harness.util.files import hide_from_pytest, sha256_of, write_json
from harness.util.validation import read_stored

THREADS = 4
DAY_SECONDS = 86_400
FORMAT = 1
_PUBLIC = 0o444

Files = Mapping[str, str]
"""For each path in a tree, the file that has its content."""


@dataclass(frozen=True)
class Pruned:
    trees: dict[str, float]
    """The days since each was last used."""
    size: int
    """The bytes that removing them frees."""


@dataclass(frozen=True)
class Claim:
    """Says whose baselines may name a tree. One with no project is an unknown owner's."""

    baselines: str = ""
    project: tuple[str, ...] = ()
    format: int = FORMAT


@dataclass(frozen=True)
class _Variables:
    values: dict[str, str]
    format: int = FORMAT


class Store:
    def __init__(self, folder: Path, cache: Path, claim: Claim | None = None) -> None:
        """`cache` is this machine's own folder, for bytecode and for what has been checked.

        `claim` is left on each tree that is added or used.
        """
        self.folder = folder
        self._claim = claim
        self.bytecode = cache / "bytecode"
        self._checked = cache / "checked"
        self._objects, self._trees, self._used, self._claims, self._variables = (
            folder.resolve() / "v1" / name
            for name in ("objects", "trees", "used", "claims", "variables")
        )

    def path(self, digest: str) -> Path:
        return self._trees / digest

    def put(self, files: Files, expected: str | None = None) -> str:
        """Add a tree, or repair it, and return its digest. If that is not `expected`, add nothing.

        Raises UnavailableError if a file cannot be read, or the store cannot be written.
        """
        try:
            for repairing in (False, True):
                names = _object_names(files)
                digest = _tree_digest(names)
                if expected not in (None, digest):
                    return digest
                self.mark_used([digest])
                modes = _modes(files)
                if repairing or self._is_more_readable(digest, modes):
                    self._remove(digest)
                self._build(digest, files, names, modes, repairing)
                if not self.problem(digest):
                    return digest
        except InputError:
            raise UnavailableError(f"{self.folder} cannot be written") from None
        except OSError as error:
            raise UnavailableError(f"{error.filename or self.folder}: {error.strerror}") from error
        raise UnavailableError("its files changed while they were being copied")

    def _is_more_readable(self, digest: str, modes: Mapping[str, int]) -> bool:
        private = {
            self.path(digest) / path: mode for path, mode in modes.items() if _PUBLIC & ~mode
        }
        return any(
            file.exists() and file.stat().st_mode & _PUBLIC & ~mode
            for file, mode in private.items()
        )

    def _build(
        self,
        digest: str,
        files: Files,
        names: Mapping[str, str],
        modes: Mapping[str, int],
        repairing: bool,
    ) -> None:
        def fill(draft: Path) -> None:
            for folder in {path.rpartition("/")[0] for path in files}:
                (draft / folder).mkdir(parents=True, exist_ok=True)
            for path, name in names.items():
                mode = modes[path]
                ending = f"-{mode:o}-{os.getuid()}" if _PUBLIC & ~mode else ""
                stored = self._objects / name[:2] / (name[2:] + ending)
                if repairing or not stored.exists():
                    _copy_in(files[path], stored, mode)
                try:
                    os.link(stored, draft / path)
                except OSError:  # another user's, too many links, or pruned this moment
                    _copy_in(files[path], draft / path, mode)

        hide_from_pytest(self._trees.parent)
        build_once(self.path(digest), fill)

    def put_variables(self, values: Mapping[str, str]) -> str:
        """Add these values, and return their digest. Raises UnavailableError."""
        digest = variables_digest(values)
        try:
            with tempfile.NamedTemporaryFile("w") as file:
                json.dump(vars(_Variables(dict(values))), file)
                file.flush()
                _copy_in(file.name, self._variables / digest, 0o400)
        except OSError as error:
            raise UnavailableError(f"{self.folder}: {error.strerror}") from error
        return digest

    def variables(self, digest: str) -> dict[str, str] | None:
        """The values with this digest, or None if they are absent, damaged or another user's."""
        try:
            return read_stored(_Variables, self._variables / digest, FORMAT, "").values
        except InputError:
            return None

    def problem(self, digest: str) -> str:
        """`absent` or `damaged`; or '' if the tree holds exactly what its digest says.

        Its files are read again only if one has changed its inode, size or times.
        """
        folder = self.path(digest)
        mark = self._checked / cache_key(folder)
        try:
            if not folder.is_dir():
                return "absent"
            files = dict(files_under(folder))
            statuses = ((path, os.stat(file)) for path, file in sorted(files.items()))  # noqa: PTH116
            state = cache_key([(p, s.st_ino, s.st_size, s.st_ctime_ns) for p, s in statuses])
            if os.path.isfile(mark) and mark.read_text() == state:  # noqa: PTH113
                return ""
            if _tree_digest(_object_names(files)) != digest:
                return "damaged"
        except OSError:
            return "damaged"
        with contextlib.suppress(OSError):
            self._checked.mkdir(parents=True, exist_ok=True)
            mark.write_text(state)
        return ""

    def mark_used(self, digests: Iterable[str]) -> None:
        with contextlib.suppress(OSError, HarnessError):  # a read-only store still serves
            self._used.mkdir(parents=True, exist_ok=True)
            for digest in digests:
                self._leave_claim(digest)
                (self._used / digest).unlink(missing_ok=True)  # it may be another user's
                (self._used / digest).touch()

    def _leave_claim(self, digest: str) -> None:
        if self._claim is None:
            return
        folder = self._claims / digest
        claims = [self._claim]
        if self.path(digest).is_dir() and not folder.is_dir():  # an earlier release kept it
            claims.insert(0, Claim())
        for claim in claims:
            if not (file := folder / cache_key(claim.baselines)).exists():
                write_json(file, claim)

    def claims(self) -> dict[str, dict[Path, Claim]]:
        """For each tree, its claims by their files."""

        def read(file: Path) -> Claim:
            try:
                return read_stored(Claim, file, FORMAT, "")
            except InputError:
                return Claim()

        folders = {tree.name: self._claims / tree.name for tree in self._trees.glob("[!.]*")}
        return {
            digest: {file: read(file) for file in folder.glob("[!.]*")}
            if folder.is_dir()
            else {folder: Claim()}
            for digest, folder in folders.items()
        }

    def prune(self, days: float, spared: Collection[str], *, dry_run: bool) -> Pruned:
        """Remove the trees that are not `spared`, and that no run has used for this many days."""
        trees = [tree for tree in self._trees.glob("[!.]*") if tree.name not in spared]
        ages = {t.name: min(_days_old(t), _days_old(self._used / t.name)) for t in sorted(trees)}
        old = {digest: age for digest, age in ages.items() if age >= days}
        pruned = Pruned(old, self._size_freed(old))
        if dry_run:
            return pruned
        for digest in old:
            self._remove(digest)
            (self._used / digest).unlink(missing_ok=True)
            shutil.rmtree(self._claims / digest, ignore_errors=True)
        for draft in self._trees.glob(".*"):  # of a writer that was killed
            if _days_old(draft) > 1:
                shutil.rmtree(draft, ignore_errors=True)
        for stored in self._objects.glob("*/*"):
            being_written = stored.name.startswith(".") and _days_old(stored) < 1
            with contextlib.suppress(FileNotFoundError):
                if stored.stat().st_nlink == 1 and not being_written:
                    stored.unlink()
        return pruned

    def _size_freed(self, digests: Iterable[str]) -> int:
        files = (Path(file) for digest in digests for _, file in files_under(self.path(digest)))
        links = Counter((s.st_ino, s.st_nlink, s.st_size) for s in map(Path.stat, files))
        return sum(size for (_, all_links, size), gone in links.items() if all_links - gone <= 1)

    def _remove(self, digest: str) -> None:
        tree, trash = self.path(digest), self._trees / f".{uuid.uuid4().hex}"
        with contextlib.suppress(FileNotFoundError):
            tree.rename(trash)
        for folder in (trash, self.bytecode_of(tree)):
            shutil.rmtree(folder, ignore_errors=True)
        (self._checked / cache_key(tree)).unlink(missing_ok=True)

    def bytecode_of(self, folder: Path) -> Path:
        """Where a kept stack's Python puts the bytecode of a folder's modules."""
        return self.bytecode / folder.relative_to(folder.anchor)


def variables_digest(values: Mapping[str, str]) -> str:
    """Baselines store it, so it must never change. It is slow, to hinder guessing the values."""
    text = json.dumps(dict(values), sort_keys=True).encode()
    return _slow_digest(text)


@functools.cache
def _slow_digest(text: bytes) -> str:
    return hashlib.pbkdf2_hmac("sha256", text, b"jax-harness variables", 100_000).hex()[:32]


def _copy_in(source: str, stored: Path, mode: int) -> None:
    stored.parent.mkdir(parents=True, exist_ok=True)
    draft = stored.with_name(f".{uuid.uuid4().hex}")
    draft.touch(0o600)
    shutil.copyfile(source, draft)
    if not mode & 0o004 and draft.stat().st_gid != Path(source).stat().st_gid:
        mode &= 0o700
    draft.chmod(mode)
    draft.replace(stored)


def _modes(files: Files) -> dict[str, int]:
    """The mode of each file's copy: readable by no more users than it is, within its tree."""

    @functools.cache
    def readers(folder: str, source: str) -> int:
        above, _, name = folder.rpartition("/")
        if not name or name != Path(source).name:
            return _PUBLIC
        may_enter = (Path(source).stat().st_mode & 0o111) << 2
        return may_enter & readers(above, str(Path(source).parent))

    modes = {}
    for path, file in files.items():
        mode = os.stat(file).st_mode  # noqa: PTH116
        read = 0o400 | (mode & readers(path.rpartition("/")[0], file.rpartition("/")[0]))
        modes[path] = read | (read >> 2) if mode & 0o100 else read
    return modes


def files_under(top: str | Path, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each file's path from `top`, after `prefix`, and its full path. Links are followed."""

    def walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for entry in list(os.scandir(folder)):
            if entry.is_file():
                yield prefix + entry.name, entry.path
            elif entry.is_dir() and entry.name not in ("__pycache__", ".git"):
                real = os.path.realpath(entry) if entry.is_symlink() else entry.path
                if not any(f"{other}/".startswith(f"{real}/") for other in above):  # no loop
                    yield from walk(real, f"{prefix}{entry.name}/", (*above, real))

    start = os.path.realpath(top)
    return walk(start, prefix, (start,))


def _object_names(files: Files) -> dict[str, str]:
    """Each file's SHA-256, and an `x` after it if the file is executable."""

    def names(paths: list[str]) -> dict[str, str]:
        marks = {p: "x" if os.stat(files[p]).st_mode & 0o100 else "" for p in paths}  # noqa: PTH116
        return {path: sha256_of(files[path]) + marks[path] for path in paths}

    paths = list(files)
    with ThreadPoolExecutor(THREADS) as pool:
        parts = pool.map(names, (paths[start::THREADS] for start in range(THREADS)))
        return {path: name for part in parts for path, name in part.items()}


def _tree_digest(names: Mapping[str, str]) -> str:
    """Baselines store it, so it must never change."""
    listing = "".join(f"{path}\0{name}\n" for path, name in sorted(names.items()))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()[:32]


def _days_old(path: Path) -> float:
    try:
        return (time.time() - path.stat().st_mtime) / DAY_SECONDS
    except FileNotFoundError:
        return float("inf")
