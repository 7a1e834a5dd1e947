"""Saves the wheels that a branch's builds make, so that later builds can use them again.

FOLDER/COMMIT-DIGEST/   one build's wheels, and wheels.json, which lists them
"""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.stack.wheels import find_wheels
from harness.util.cache import build_once, cache_key
from harness.util.errors import InputError
from harness.util.files import sha256_of, write_json, writing
from harness.util.git import checkout_of, git
from harness.util.times import now
from harness.util.validation import read_stored

FORMAT = 1
NAME = "wheels.json"


@dataclass(frozen=True, kw_only=True)
class SavedWheels:
    format: int = FORMAT
    commit: str
    date: str
    wheels: dict[str, str]
    """The digest of each, by file name, as a run's fingerprint has them in `installed`."""


def save_wheels(built: Path, folder: Path, commit: str) -> Path:
    """Copy the wheels in `built` to a folder of their own, whole or not at all, and return it."""
    if not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise InputError(f"--commit must be a commit's hash, not '{commit}'. See `git rev-parse`.")
    wheels = find_wheels([built], "`jenkins keep`")
    saved = SavedWheels(commit=commit, date=now(), wheels=_digests(wheels))

    def fill(draft: Path) -> None:
        for wheel in wheels:
            shutil.copyfile(wheel, draft / wheel.name)
        write_json(draft / NAME, saved)

    target = folder / f"{commit}-{cache_key(saved.wheels)[:8]}"
    with writing(target):
        folder.mkdir(parents=True, exist_ok=True)
        build_once(target, fill)
    return target


def load_wheels(folder: Path) -> SavedWheels:
    """Read the list of one build's wheels. Raises InputError if it is damaged."""
    return read_stored(SavedWheels, folder / NAME, FORMAT, "Delete its folder.")


def wheels_of_commit(folder: Path, commit: str) -> Path:
    """The folder of the commit's newest wheels. Raises InputError if absent or damaged."""
    builds = {path: load_wheels(path) for path in folder.glob(f"{commit}-*")}
    if not builds:
        raise InputError(f"{folder} has no wheel of commit {commit[:12]}.")
    newest = max(builds, key=lambda path: builds[path].date)
    if _digests(sorted(newest.glob("*.whl"))) != builds[newest].wheels:
        raise InputError(f"The wheels in {newest} are damaged. Delete that folder.")
    return newest


def wheels_with_digests(folder: Path, installed: Mapping[str, str]) -> list[Path]:
    """The very wheels that a run had installed, or [] if they are not saved."""
    ending = cache_key(dict(sorted(installed.items())))[:8]
    return next(([path / name for name in installed] for path in folder.glob(f"*-{ending}")), [])


def target_commit(branch: str) -> str:
    """The commit of the target branch that the checkout was merged with, or else is based on."""
    top = checkout_of(Path.cwd()) or Path.cwd()
    done = git("merge-base", "HEAD", f"refs/remotes/origin/{branch}", cwd=top)
    if done.code != 0:
        raise InputError(
            f"git finds no commit that this checkout shares with origin/{branch}. "
            "Have the job fetch that branch, with its history."
        )
    return done.stdout.strip()


def _digests(wheels: list[Path]) -> dict[str, str]:
    return {wheel.name: sha256_of(str(wheel))[:16] for wheel in sorted(wheels)}
