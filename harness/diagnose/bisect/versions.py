"""What every source of versions gives: a list of names, and a build of each."""

import os
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.config.settings import Config
from harness.results.run import DerivedStack
from harness.shared.fingerprint import Fingerprint
from harness.stack.images import require_file
from harness.stack.installing import install
from harness.stack.opening import Overlay, Stack, search_path
from harness.util.cache import cache_key
from harness.util.errors import InputError
from harness.util.files import sha256_of


@dataclass(frozen=True)
class BaseStack:
    """The user's stack, which builds start from and never change."""

    config: Config
    stack: Stack
    fingerprint: Fingerprint
    folder: Path
    """For what is built for this bisection alone."""

    def with_overlays(self, overlays: Sequence[Overlay], python: str = "") -> DerivedStack:
        """The stack with these ahead of its own packages, and perhaps with another `python`."""
        stack = self.stack
        for overlay in reversed(overlays):
            stack = stack.with_overlay(overlay)
        folders = stack.env.get("PYTHONPATH", "").split(os.pathsep)
        if python:  # which has a jax of its own
            folders = [folder for folder in folders if not Path(folder, "jax").is_dir()]
        env = {"PYTHONPATH": search_path(*folders), "PYTHONDONTWRITEBYTECODE": ""}
        if any(overlay.libraries for overlay in overlays):
            env["LD_LIBRARY_PATH"] = stack.env["LD_LIBRARY_PATH"]
        return DerivedStack(stack.name, python, env)

    def with_wheels(self, wheels: Iterable[Path]) -> DerivedStack:
        """Raises UnavailableError."""
        files = sorted(wheels)
        folder = self.folder / f"wheels-{cache_key([sha256_of(str(file)) for file in files])}"
        return self.with_overlays([install(self.stack, files, folder)])


@dataclass(frozen=True)
class Versions:
    names: list[str]
    """From the good end to the bad."""
    build: Callable[[str], DerivedStack]
    """Raises UnavailableError if that version cannot be built."""
    yanked: Container[str] = ()
    inside: Callable[[str, str], "Versions | None"] = lambda good, bad: None
    """The versions between two neighbours, as a merge has."""


def image_versions(base: BaseStack, names: list[str], good: str, bad: str) -> Versions:
    """The images from `good` to `bad`, which are by default the first and the last."""
    if unknown := [end for end in (good, bad) if end and end not in names]:
        raise InputError(f"{unknown[0]} is not among --images.")
    first, last = names.index(good) if good else 0, names.index(bad) if bad else len(names) - 1
    if first == last or len(set(names)) < len(names):
        raise InputError("--images needs two or more images, each once, from good to bad.")
    row = names[first : last + 1] if first < last else names[last : first + 1][::-1]
    for name in row:
        require_file(name, Path.cwd())
    # A step's config is read from the project's folder, and not from where the command was given.
    found = {name: str(Path(name).absolute()) if Path(name).exists() else name for name in row}
    return Versions(row, lambda name: DerivedStack(base.stack.name, image=found[name]))
