"""The calls to Linux that a sandbox needs, and that Python 3.10 lacks. Each raises OSError."""

import ctypes
import os
import re
import signal
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_AT_FDCWD, _AT_RECURSIVE = -100, 0x8000
_PR_SET_NO_NEW_PRIVS = 38
# These numbers are the same on every architecture.
_MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 442, 444, 445, 446
# Landlock's rights to write, create, remove, move and truncate, as its versions added them.
_WRITES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}


def _check(name: str, result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def spawn(
    command: Sequence[str], env: Mapping[str, str], stdout: int, prepare: Callable[[], None]
) -> int:
    """Start a command in a child that first calls `prepare`, and raise any error of that here."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            prepare()
            os.dup2(stdout, 1)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                signal.signal(number, signal.SIG_DFL)
            os.execve(command[0], list(command), env)
        except BaseException as error:
            os.write(writing, str(error).encode(errors="replace"))
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        if error_text := pipe.read():
            os.waitpid(pid, 0)
            raise OSError(error_text)
    return pid


def mount_points() -> list[Path]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = re.compile(rb"\\([0-7]{3})")
    paths = (escaped.sub(lambda code: bytes([int(code[1], 8)]), line.split()[4]) for line in lines)
    return [Path(os.fsdecode(path)) for path in paths]


def unshare_mounts() -> bool:
    """Give this process mounts of its own. Returns whether that took a user namespace."""
    user, group = os.geteuid(), os.getegid()
    if unprivileged := _LIBC.unshare(_CLONE_NEWNS) < 0:
        _check("unshare", _LIBC.unshare(_CLONE_NEWNS | _CLONE_NEWUSER))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _mount("none", Path("/"), "", _MS_REC | _MS_SLAVE)
    return bool(unprivileged)


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    texts = map(os.fsencode, (source, str(target), kind))
    _check(f"mount {target}", _LIBC.mount(*texts, ctypes.c_ulong(flags), options.encode()))


def bind(source: Path, target: Path, *, read_only: bool = False) -> None:
    _mount(str(source), target, "", _MS_BIND | _MS_REC)
    if read_only:
        attributes = struct.pack("4Q", 1, 0, 0, 0)
        arguments = (_AT_FDCWD, os.fsencode(target), _AT_RECURSIVE, attributes, len(attributes))
        if _LIBC.syscall(_MOUNT_SETATTR, *arguments) < 0:
            _LIBC.umount2(os.fsencode(target), 2)  # it must not stay there, open to writes
            _check("mount_setattr", -1)


def mount_empty(target: Path) -> None:
    _mount("none", target, "tmpfs", 0)


def mount_overlay(
    lower: Path, upper: Path, work: Path, target: Path, *, unprivileged: bool
) -> None:
    # `volatile` spares the end of the run a sync of the whole disk.
    options = ["volatile", "index=off", "userxattr" if unprivileged else "metacopy=off"]
    with ExitStack() as stack:
        for name, path in (("lowerdir", lower), ("upperdir", upper), ("workdir", work)):
            descriptor = os.open(path, os.O_PATH)  # so that commas and colons need no escape
            stack.callback(os.close, descriptor)
            options.append(f"{name}=/proc/self/fd/{descriptor}")
        _mount("overlay", target, "overlay", 0, ",".join(options))


def allow_writes_only_in(folders: Iterable[Path]) -> None:
    """Have Landlock refuse any other write by this process, and by all that it starts."""
    version = _check("Landlock", _LIBC.syscall(_CREATE_RULESET, None, 0, 1))
    rights = _WRITES[min(version, max(_WRITES))]
    rules = _check("Landlock", _LIBC.syscall(_CREATE_RULESET, struct.pack("Q", rights), 8, 0))
    for folder in filter(Path.is_dir, folders):
        rule = struct.pack("=Qi", rights, os.open(folder, os.O_PATH))
        _check("Landlock", _LIBC.syscall(_ADD_RULE, rules, 1, rule, 0))
    _check("prctl", _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _check("Landlock", _LIBC.syscall(_RESTRICT_SELF, rules, 0))
