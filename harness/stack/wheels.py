"""Lays wheels over a stack for one run, and leaves the stack as it is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from harness.shared.fingerprint import Fingerprint
from harness.stack.installing import install
from harness.stack.opening import Stack
from harness.util.errors import InputError, UnavailableError
from harness.util.files import sha256_of

# JAX's own plugins write the first; setuptools-scm writes the second.
_COMMIT_IN_SOURCE = re.compile(r"""(?:_git_hash|commit_id)\b[^=\n]*= *['"]g?([0-9a-f]{7,40})['"]""")
_COMMIT_IN_VERSION = re.compile(r"\+(?:.*\.)?(?:git|g)?((?=\d*[a-f])[0-9a-f]{7,40})(?:\.|$)")


def find_wheels(given: Sequence[Path], flag: str = "--install") -> list[Path]:
    """The wheels named, and those in the folders named."""
    wheels: dict[str, Path] = {}
    for path in given:
        found = sorted(path.glob("*.whl")) if path.is_dir() else [path]
        if not found or not found[0].is_file():
            raise InputError(f"{flag} found no wheel at {path}. Name a .whl file or its folder.")
        for wheel in found:
            try:
                name = parse_wheel_filename(wheel.name)[0]
            except InvalidWheelFilename:
                raise InputError(f"{wheel} is not named as a wheel. Keep its built name.") from None
            if wheels.setdefault(name, wheel.absolute()) != wheel.absolute():
                raise InputError(f"{flag} found two wheels of {name}. Name the one to test.")
    return list(wheels.values())


def install_wheels(stack: Stack, wheels: Sequence[Path], folder: Path) -> Stack:
    """The stack with these wheels under test, which go into `folder`. Raises InputError."""
    try:
        return stack.with_overlay(replace(install(stack, wheels, folder), under_test=True))
    except UnavailableError as error:
        raise InputError(
            f"{wheels[0].name} cannot be installed in stack '{stack.name}': {error} "
            "Build the wheel for that Python."
        ) from None


def with_wheels(
    stack: Fingerprint, wheels: Sequence[Path], folder: Path, commit: str
) -> Fingerprint:
    """The fingerprint with the wheels in `folder`, and `commit` or else the one that they give."""
    name, version, *_ = parse_wheel_filename(wheels[0].name)
    plugin = dict(stack.plugin) or {"name": name, "version": str(version)}
    sources = "\n".join(p.read_text(errors="replace") for p in sorted(folder.rglob("*version.py")))
    told = _COMMIT_IN_SOURCE.search(sources) or _COMMIT_IN_VERSION.search(plugin["version"])
    if commit := commit or plugin.get("commit") or (told[1] if told else ""):
        plugin["commit"] = commit
    installed = {wheel.name: sha256_of(str(wheel))[:16] for wheel in wheels}
    return replace(stack, plugin=plugin, installed=installed)
