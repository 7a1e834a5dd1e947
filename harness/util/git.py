"""Runs git, and asks it which files it ignores."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from harness.util import processes

SECONDS = 60
_NAMING_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def git(*arguments: str, cwd: Path, timeout: float = SECONDS) -> processes.Finished:
    """Run git on `cwd` alone: never on a repository above it or named by the environment."""
    env = {key: value for key, value in os.environ.items() if key not in _NAMING_A_REPOSITORY}
    env.update(GIT_TERMINAL_PROMPT="0", GIT_CEILING_DIRECTORIES=str(cwd.parent), LC_ALL="C")
    return processes.run(["git", "-c", "core.autocrlf=false", *arguments], timeout, env, cwd)


def checkout_of(path: Path) -> Path | None:
    """The top of the nearest checkout that holds a path."""
    return next((top for top in (path, *path.parents) if os.path.exists(top / ".git")), None)  # noqa: PTH110


def ignored(files: Iterable[str]) -> set[str]:
    """Those of these files that git ignores, by their own path or by the one that links lead to.

    If git cannot read their checkout, that is all of them.
    """
    by_checkout: dict[Path | None, list[tuple[str, Path]]] = defaultdict(list)
    for file in files:
        for path in {Path(file).absolute(), Path(file).resolve()}:
            by_checkout[checkout_of(path.parent)].append((file, path))
    found = set()
    for top, paths in by_checkout.items():
        if top is None:
            continue
        done = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=top)
        listed = set(done.stdout.split("\0"))
        for file, path in paths:
            inside = path.relative_to(top)
            if listed.isdisjoint(map(str, (inside, *inside.parents))):  # a parent may be a link
                found.add(file)
    return found
