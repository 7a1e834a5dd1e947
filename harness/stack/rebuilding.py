"""Builds a kept stack's trees again, for a store that lacks them."""

import contextlib
import tempfile
from pathlib import Path

from harness.results.kept import KeptStack, Tree
from harness.stack import contents
from harness.stack.opening import Stack
from harness.stack.requirements import PIP_SECONDS, pip_install
from harness.stack.restoring import interpreter_for
from harness.stack.store import Store
from harness.util import processes
from harness.util.errors import UnavailableError


def rebuild(store: Store, kept: KeptStack, digest: str, today: Stack, root: Path) -> None:
    """Put one tree of libraries in the store: from where it was, or else from a package index.

    Raises UnavailableError unless one of those gives the very same files.
    """
    tree = kept.trees[digest]
    where = ", ".join(list(tree.origins.values())[:3])
    with contextlib.suppress(OSError, UnavailableError):
        if store.put(_files_at(tree, kept.version, root), digest) == digest:
            return
    if not tree.requirements:
        raise UnavailableError(f"{where} has changed, and is in no package index")
    with tempfile.TemporaryDirectory() as scratch:
        folder = _install(kept, digest, today, Path(scratch))
        if store.put(contents.installed_files(folder, kept.version), digest) != digest:
            raise UnavailableError(
                f"pip installs other files than {where} had, so one was patched or built locally"
            )


def _files_at(tree: Tree, version: str, root: Path) -> dict[str, str]:
    if folder := tree.origins.get(contents.site_path(version)):
        return contents.installed_files(root / folder, version)
    files = contents.copied_files(tree.origins, root)
    left_out = set() if tree.needed is None else contents.unfit_to_keep(files) - set(tree.needed)
    return {path: file for path, file in files.items() if path not in left_out}


def _install(kept: KeptStack, digest: str, today: Stack, scratch: Path) -> Path:
    """Install a tree's packages in the way that they were, and return their folder."""
    tree, env = kept.trees[digest], {k: v for k, v in today.env.items() if k != "PYTHONPATH"}
    # With its own pip, since the setuptools that comes with that may be a distribution's.
    seeded = tree.site and "setuptools==" in tree.requirements
    venv = [interpreter_for(kept, today), "-m", "venv", *["--without-pip"] * (not seeded)]
    if (done := processes.run([*venv, str(scratch / "venv")], PIP_SECONDS, env)).code != 0:
        raise UnavailableError(f"no virtual environment could be made: {done.last_error}")
    stack = Stack(today.name, str(scratch / "venv" / "bin" / "python"), env)
    site = scratch / "venv" / contents.site_path(kept.version)
    target = [] if tree.site else [f"--target={scratch / 'target'}"]
    pip_install(stack, {}, "--no-deps", "--no-compile", *target, *tree.requirements.split())
    return site if tree.site else scratch / "target"
