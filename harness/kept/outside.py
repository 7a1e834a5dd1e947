"""Notices a change in what a kept stack loads and does not hold: the interpreter, and libraries."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.shared.messages import Loaded
from harness.util.files import sha256_of


def library_digests(files: Iterable[Path]) -> dict[str, str]:
    """A digest of each, by its name without a version. Those that are gone were temporary."""
    found: dict[str, list[str]] = {}
    for file in files:
        if file.is_file():
            status = file.stat()
            name = "the interpreter" if file.name.startswith("python") else file.name
            digest = _digest(str(file), status.st_size, status.st_ctime_ns)
            found.setdefault(name.partition(".so")[0], []).append(digest)
    return {name: " ".join(sorted(set(digests))) for name, digests in found.items()}


def library_changes(
    recorded: Mapping[str, str], files: Iterable[Path], *, same_source: bool
) -> Iterator[str]:
    """A phrase for each file that differs. Only with the `same_source` is a new one a change."""
    for file in files:
        for name, digest in library_digests([file]).items():
            if name in recorded and digest not in recorded[name].split():
                yield f"{name} has changed ({file})"
            elif name not in recorded and same_source:
                yield f"{name} is newly loaded ({file})"


def is_under(file: str, folders: Sequence[Path]) -> bool:
    return any(Path(file).is_relative_to(f) for given in folders for f in (given, given.resolve()))


def only_under(loaded: Loaded, folders: Sequence[Path]) -> Loaded:
    """What a container loaded from the host's `folders`. Its other paths are its image's."""
    modules = {name: file for name, file in loaded.modules.items() if is_under(file, folders)}
    libraries = [file for file in loaded.libraries if is_under(file, folders)]
    return replace(loaded, modules=modules, libraries=libraries)


@functools.cache
def _digest(file: str, size: int, changed: int) -> str:
    return sha256_of(file)[:12]
