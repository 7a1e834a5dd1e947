"""Builds a kept stack's trees again, for a store that lacks them."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import Config
from harness.gate.baseline import all_baselines
from harness.kept import contents
from harness.kept.location import store_holding, store_of
from harness.kept.restoring import interpreter_for
from harness.kept.store import Store
from harness.results.kept import KeptStack, Tree
from harness.stack.installing import PIP_SECONDS, pip_install
from harness.stack.linking import site_path
from harness.stack.opening import Stack, open_stack
from harness.util import processes
from harness.util.errors import UnavailableError
from harness.util.files import shown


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
    if folder := tree.origins.get(site_path(version)):
        return contents.installed_files(root / folder, version)
    files = contents.copied_files(tree.origins, root)
    left_out = set() if tree.needed is None else contents.unfit_to_keep(files) - set(tree.needed)
    return {path: file for path, file in files.items() if path not in left_out}


def _install(kept: KeptStack, digest: str, today: Stack, scratch: Path) -> Path:
    """Install a tree's packages in the way that they were, and return their folder."""
    tree, env = kept.trees[digest], {k: v for k, v in today.env.items() if k != "PYTHONPATH"}
    # With its own pip, since the setuptools that comes with that may be a distribution's.
    seeded = tree.site and "setuptools==" in tree.requirements
    venv = [interpreter_for(kept, today), "-m", "venv", *([] if seeded else ["--without-pip"])]
    if (done := processes.run([*venv, str(scratch / "venv")], PIP_SECONDS, env)).code != 0:
        raise UnavailableError(f"no virtual environment could be made: {done.last_error}")
    stack = Stack(today.name, str(scratch / "venv" / "bin" / "python"), env)
    site = scratch / "venv" / site_path(kept.version)
    target = [] if tree.site else [f"--target={scratch / 'target'}"]
    pip_install(stack, {}, "--no-deps", "--no-compile", *target, *tree.requirements.split())
    return site if tree.site else scratch / "target"


def rebuild_kept(config: Config, name: str, suites: list[Suite]) -> Iterator[tuple[str, bool]]:
    """Rebuild what the store lacks of these suites' kept stacks, with the stack `name`'s pip.

    Yields a sentence on each recording that lacked anything, and whether it is now whole.
    """
    store = store_of(config)
    for path, baseline in all_baselines(config).items():
        for key, recording in baseline.recordings.items():
            entries = {n: e for n, e in baseline.benchmarks.items() if e.recording == key}
            used = {e.suite: s for n, e in entries.items() for s in suites if s.covers(n)}
            if not (stack := recording.kept):
                continue
            store_holding(config, store, stack, may_write=True)
            kept = {suite: stack.suites[suite] for suite in used if suite in stack.suites}
            trees = {
                digest for found in kept.values() for digest in (*found.libraries, found.source)
            }
            if not (lacking := set(filter(store.problem, trees))):
                continue
            subject = f"The stack kept on {recording.date[:10]} for {shown(path)}"
            try:
                for digest in sorted(lacking & stack.trees.keys()):
                    rebuild(store, stack, digest, open_stack(config, name), config.root)
                for suite, found in kept.items():
                    files = {f for e in entries.values() if e.suite == suite for f in e.sources}
                    if found.source in lacking:
                        _rebuild_source(
                            store, found.source, used[suite].root, files - set(found.left_out)
                        )
            except UnavailableError as error:
                yield f"{subject} was not rebuilt: {str(error).rstrip('.')}.", False
            else:
                yield f"{subject} is rebuilt in {shown(store.folder)}", True


def _rebuild_source(store: Store, digest: str, root: Path, files: set[str]) -> None:
    found = {file: str(root / file) for file in files if (root / file).is_file()}
    if store.put(found, digest) != digest:
        raise UnavailableError(
            "the benchmarks' source has changed. Fetch in a checkout of the commit that recorded it"
        )
