"""What every source of versions gives: a row of names, and a build of each."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path

from harness.config.settings import Config
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack
from harness.util.errors import InputError


@dataclass(frozen=True)
class BaseStack:
    """The user's stack, which builds start from and never change."""

    config: Config
    stack: Stack
    fingerprint: Fingerprint
    folder: Path
    """For what is built for this bisection alone."""


@dataclass(frozen=True)
class BuiltVersion:
    path: list[Path]
    """Folders to import from, ahead of the stack's own."""
    python: str = ""
    """In place of the stack's."""
    env: dict[str, str] = field(default_factory=dict)
    image: str = ""
    """In place of the stack's."""


@dataclass(frozen=True)
class Versions:
    names: list[str]
    """From the good end to the bad."""
    build: Callable[[str], BuiltVersion]
    """Raises UnavailableError if that version cannot be built."""
    yanked: Container[str] = ()
    inside: Callable[[str, str], "Versions | None"] = lambda good, bad: None
    """The finer row between two neighbours, as a merge has."""


def image_versions(names: list[str], good: str, bad: str) -> Versions:
    """The images from `good` to `bad`, which are by default the first and the last."""
    if unknown := [end for end in (good, bad) if end and end not in names]:
        raise InputError(f"{unknown[0]} is not among --images.")
    first, last = names.index(good) if good else 0, names.index(bad) if bad else len(names) - 1
    if first == last or len(set(names)) < len(names):
        raise InputError("--images needs two or more images, each once, from good to bad.")
    row = names[first : last + 1] if first < last else names[last : first + 1][::-1]
    # A step's config is read from the project's folder, and not from where the command was given.
    found = {name: str(Path(name).absolute()) if Path(name).exists() else name for name in row}
    return Versions(row, lambda name: BuiltVersion([], image=found[name]))
