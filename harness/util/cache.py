"""Cache folders that several runs can share without a lock."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.util.errors import InputError


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jax-harness"


def default_data() -> Path:
    """The user's folder for what cannot be built again, and so belongs in no cache."""
    home = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(home).absolute() / "jax-harness"


def cache_key(*parts: object) -> str:
    """A digest of `parts`. Journals and cache folders store it, so it must never change."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    """Unless `folder` exists, call `build` on a draft folder and then rename that to it."""
    if folder.is_dir():
        return
    with scratch_folder(folder.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        build(draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another run got there first
                raise


def scratch_folder(parent: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=parent, prefix=".", ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot write the cache in {parent}: {error.strerror}. Set `cache` in harness.toml."
        ) from error
