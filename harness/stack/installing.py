"""Installs packages for a stack in a folder of their own. The stack itself never changes."""

import mmap
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.stack.opening import Overlay, Stack
from harness.stack.probing import probe
from harness.util.cache import build_once, cache_key
from harness.util.errors import UnavailableError

PIP_SECONDS = 1800


def install(stack: Stack, requirements: Sequence[str | Path], folder: Path) -> Overlay:
    """Install wheels or pinned releases in `folder`, unless it exists. Raises UnavailableError.

    Their dependencies are left out: resolving them could put another jax under test.
    """
    found = probe(stack, "cpu", start=False)
    wheels = [given for given in requirements if isinstance(given, Path)]
    pins = [given for given in requirements if isinstance(given, str)]

    def fill(draft: Path) -> None:
        with stack.scratch() as scratch:  # a container may not see where the wheels are
            files = [str(shutil.copy(w, scratch) if stack.wrapper else w) for w in wheels]
            index = "--retries=1" if pins else "--no-index"
            options = ["--no-deps", index, f"--target={draft}", *pins, *files]
            pip_install(stack, found.fingerprint.packages, *options, folders=[draft])

    build_once(folder, fill)
    needed = folders_in_rpaths(folder, found.site) if found.site else []
    # The stack's own folders cannot be seen from outside its container.
    return Overlay(folder, [str(path) for path in needed if stack.wrapper or path.is_dir()])


def install_releases(stack: Stack, python: str, pins: Sequence[str], cache: Path) -> Overlay:
    """As `install`, in a folder of the cache. `python` is the stack's version."""
    return install(stack, pins, cache / "packages" / cache_key(pins, python.split(".")[:2]))


def pip_of(stack: Stack, packages: Mapping[str, str]) -> list[str]:
    """The stack's pip, or the controller's on its behalf if it has none."""
    if "pip" in packages:
        return [stack.python, "-m", "pip"]
    return [sys.executable, "-m", "pip", "--python", stack.python]


def pip_install(
    stack: Stack, packages: Mapping[str, str], *arguments: str, folders: Sequence[Path] = ()
) -> None:
    """Run `pip install` for the stack. Raises UnavailableError."""
    pip = pip_of(stack, packages)
    options = ["--quiet", "--no-input", "--disable-pip-version-check"]
    done = stack.run([*pip, "install", *options, *arguments], PIP_SECONDS, folders=folders)
    if done.code != 0:
        said = re.search(r"^ERROR: (.*)", done.stderr, re.M)
        if stack.wrapper and "pip" not in packages and not said:  # ours could not start there
            raise UnavailableError("its image has no pip. Add pip to it, or what is to be staged")
        raise UnavailableError(said[1] if said else done.last_error)


_RPATH_ENTRY = re.compile(rb"\$(?:ORIGIN|\{ORIGIN\})((?:/[\w.+-]*)*)[:\0]")


def folders_in_rpaths(wheels: Path, site: Path) -> list[Path]:
    """The folders that the libraries in `wheels` would search, were they installed in `site`.

    A GPU plugin reaches its runtime packages by a path such as `$ORIGIN/../../nvidia/cublas/lib`,
    which leads nowhere once the wheel lies in a folder of its own.
    """
    found: dict[Path, None] = {}
    for file in sorted(wheels.rglob("*.so*")):
        if not (file.is_file() and file.stat().st_size):
            continue
        origin = site / file.parent.relative_to(wheels)
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            entries = _RPATH_ENTRY.findall(data)
        for entry in map(os.fsdecode, entries):
            # What the wheels hold themselves must not be hidden by the stack's older copy.
            if not any(Path(f"{file.parent}{entry}").resolve().glob("*.so*")):
                found[Path(os.path.normpath(f"{origin}{entry}"))] = None
    return list(found)
