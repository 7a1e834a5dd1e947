"""Runs a command that can read every file at its usual path, and change none.

It gets a mount namespace in which each folder is an overlay, so that whatever it writes lands in a
scratch folder. Where the kernel allows none, it runs in a mirror of its folder, and Landlock
refuses its writes anywhere else.
"""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.apps.worker import kernel
from harness.shared.apps import remove_tree

MAX_COPIED_BYTES = 1 << 20
MAX_MIRRORED = 20_000
"""Past this many entries, the rest of a folder can be read and not written."""

_DEVICES = [Path("/dev"), Path("/proc"), Path("/sys")]
_SOCKETS = [Path("/run"), Path("/tmp/nvidia-mps")]
"""Daemons listen here, and a socket cannot be reached through an overlay."""


class SandboxError(Exception):
    """This machine has no way to protect the user's files."""


@dataclass(frozen=True)
class Access:
    """What a command's view of the files is to be, other than private."""

    cwd: Path
    shared: Sequence[Path]
    """Its writes to these folders are real."""
    hidden: Sequence[Path]
    """These look empty,"""
    needed: Sequence[Path]
    """apart from those of these that lie in one."""


@dataclass
class Sandbox:
    """`start` it once, read `written` after the command has ended, and then `close` it."""

    access: Access
    folder: Path
    """For scratch, if its file system will do."""
    mirrored: bool = False
    _errors: list[str] = field(default_factory=list)
    """The kernel's error for each way of starting the command that failed."""
    _scratch: Path = field(init=False)
    _copies: dict[Path, int] = field(default_factory=dict)
    """When each file was last changed that was put into the scratch folder beforehand."""

    def start(self, command: Sequence[str], env: Mapping[str, str], stdout: int) -> int:
        """Start the command, and return its process id. Raises SandboxError."""
        # The top layer of an overlay cannot be on NFS or Lustre, nor on another overlay.
        homes = [self.folder, Path(tempfile.gettempdir()), Path("/dev/shm")]
        ways = [*((home, self._overlays) for home in homes), (self.folder, self._mirror)]
        for home, prepare in ways:
            try:
                self._scratch = Path(tempfile.mkdtemp(dir=home, prefix="sandbox-")).resolve()
                (self._upper / ".tmp").mkdir(parents=True)
                enter = prepare()
                here = self._upper if self.mirrored else Path("/")
                own = {"TMPDIR": str(here / ".tmp"), "PWD": str(_under(here, self.access.cwd))}
                return kernel.spawn(command, {**env, **own}, stdout, enter)
            except OSError as error:
                self._errors.append(str(error))
                self.close()
        raise SandboxError(
            "It was not run, since this machine cannot protect your files from it "
            f"({self._errors[0]}; {self._errors[-1]}). That takes user namespaces or Landlock, "
            "in Linux 5.13 or newer."
        )

    def written(self) -> Iterator[tuple[Path, Path]]:
        """Each file that the command wrote: the path that it meant, and where the file is."""
        for parent, _, names in os.walk(self._upper):
            for file in (Path(parent, name) for name in sorted(names)):
                status = file.lstat()
                if stat.S_ISREG(status.st_mode) and self._copies.get(file) != status.st_mtime_ns:
                    yield "/" / file.relative_to(self._upper), file

    def advice_on(self, error: str) -> str:
        """What to do if the command's error is a write that the sandbox refused; else nothing."""
        if any(f"{folder}/" in error for folder in _DEVICES):  # these are never protected
            return ""
        if self.mirrored and "Permission denied" in error:
            return (
                "It could write only by relative paths, since this machine gave it no mount "
                f"namespace ({self._errors[0]}). Enable user namespaces, or have it write under "
                "its own folder."
            )
        if "Read-only file system" in error:
            return "The sandbox has no copy of that file or folder. Have it write somewhere else."
        return ""

    def outside(self, path: str) -> str:
        """The real path of a file that the command knew by this one."""
        return path.removeprefix(str(self._upper))

    def close(self) -> None:
        if hasattr(self, "_scratch"):
            remove_tree(self._scratch)
        self._copies.clear()

    @property
    def _upper(self) -> Path:
        return self._scratch / "upper"

    def _overlays(self) -> Callable[[], None]:
        """Lay the view out in the scratch folder. Returns the function that mounts it."""
        access, root, mounts = self.access, self._scratch / "root", kernel.mount_points()
        root.mkdir()
        in_place = [path for path in (*_DEVICES, *_SOCKETS) if path.is_dir()]
        tops = [Path("/"), *(access.cwd for path in in_place if access.cwd.is_relative_to(path))]
        pieces = [piece for top in tops for piece in self._pieces(top, mounts)]
        if os.geteuid():
            self._seed(
                lambda status: (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())
            )

        def enter() -> None:
            unprivileged = kernel.unshare_mounts()
            kernel.bind(self._upper, root)
            # Other processes may have removed a file or a run since the view was laid out.
            for number, path in enumerate(pieces):
                with contextlib.suppress(FileNotFoundError):
                    if path in in_place:
                        kernel.bind(path, _under(root, path), read_only=path in _SOCKETS)
                    elif path.is_dir():
                        self._cover(path, root, self._scratch / f"work-{number}", unprivileged)
                    else:
                        kernel.bind(path, _under(root, path), read_only=True)
            for path in set(in_place) - set(pieces):
                kernel.bind(path, _under(root, path), read_only=True)
            for path in access.hidden:
                with contextlib.suppress(FileNotFoundError):
                    kernel.mount_empty(_under(root, path))
            for path in [*access.needed, *access.shared]:
                if path in access.shared or any(map(path.is_relative_to, access.hidden)):
                    _under(root, path).mkdir(parents=True, exist_ok=True)
                    kernel.bind(path, _under(root, path), read_only=path not in access.shared)
            os.chroot(root)
            os.chdir(access.cwd)

        return enter

    def _pieces(self, path: Path, mounts: Sequence[Path]) -> Iterator[Path]:
        """What to mount for a path to be seen. An overlay cannot hold another mount, so a folder
        with one inside is made of its entries."""
        place = _under(self._upper, path)
        if path.is_symlink():
            place.symlink_to(path.readlink())
        elif _is_small(path) and os.access(path, os.R_OK | os.W_OK):
            self._copy(path)
        elif not path.is_dir():
            place.touch()
            self._copies[place] = place.stat().st_mtime_ns
            yield path
        else:
            place.mkdir(parents=True, exist_ok=True)
            if path in (*_DEVICES, *_SOCKETS) or not any(path in m.parents for m in mounts):
                yield path
                return
            for entry in _entries(path):
                with contextlib.suppress(OSError):
                    yield from self._pieces(entry, mounts)

    def _cover(self, path: Path, root: Path, work: Path, unprivileged: bool) -> None:
        """Mount an overlay of a folder. If it can have none, it is only read."""
        work.mkdir()
        try:
            upper = _under(self._upper, path)
            kernel.mount_overlay(path, upper, work, _under(root, path), unprivileged=unprivileged)
        except OSError:
            if self.access.cwd.is_relative_to(path):
                raise
            with contextlib.suppress(OSError):  # then it looks empty
                kernel.bind(path, _under(root, path), read_only=True)

    def _seed(self, is_foreign: Callable[[os.stat_result], bool]) -> None:
        """In a user namespace, an overlay cannot copy what belongs to another user or group. So
        those of the working folder are copied for it."""
        _under(self._upper, self.access.cwd).mkdir(parents=True, exist_ok=True)
        for path in self._contents():
            with contextlib.suppress(OSError):
                place = _under(self._upper, path)
                if is_foreign(path.lstat()) and not (path.is_symlink() or place.exists()):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    if path.is_dir():
                        place.mkdir()
                    elif _is_small(path) and os.access(path, os.W_OK):
                        self._copy(path)

    def _mirror(self) -> Callable[[], None]:
        """Mirror the working folder: small files are copies, and all else is a link."""
        self.mirrored, cwd = True, self.access.cwd
        _under(self._upper, cwd).mkdir(parents=True)
        for path in self._contents():
            with contextlib.suppress(OSError):
                if path.is_symlink() or (path.is_dir() and not self._is_entered(path)):
                    continue
                if path.is_dir():
                    _under(self._upper, path).mkdir()
                elif _is_small(path):
                    self._copy(path)
        for parent, _, _ in list(os.walk(self._upper)):
            for entry in _entries("/" / Path(parent).relative_to(self._upper)):
                link = _under(self._upper, entry)
                if not (os.path.lexists(link) or entry in self.access.hidden):
                    link.symlink_to(entry)

        def enter() -> None:
            kernel.allow_writes_only_in([self._upper, *_DEVICES, *self.access.shared])
            os.chdir(_under(self._upper, cwd))

        return enter

    def _contents(self) -> list[Path]:
        """What is in the working folder, nearest first, without its environments."""
        found = _entries(self.access.cwd)
        for path in found:
            if len(found) < MAX_MIRRORED and self._is_entered(path):
                found += _entries(path)
        return found[:MAX_MIRRORED]

    def _is_entered(self, path: Path) -> bool:
        if path.is_symlink() or path.name.startswith(".") or path in self.access.hidden:
            return False
        return path.is_dir() and not os.path.exists(path / "pyvenv.cfg")  # noqa: PTH110

    def _copy(self, path: Path) -> None:
        shutil.copy2(path, place := _under(self._upper, path))
        self._copies[place] = place.stat().st_mtime_ns


def _under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= MAX_COPIED_BYTES
