"""The commits of a git repository. Each is built in a clone, and never in the user's work tree."""

import functools
import shutil
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from harness.diagnose.bisect.versions import BaseStack, Versions
from harness.results.run import DerivedStack
from harness.stack.opening import Overlay
from harness.util import processes
from harness.util.errors import InputError, UnavailableError
from harness.util.git import git

BUILD_SECONDS = 6 * 3600


def commit_versions(
    base: BaseStack, repo: Path, good: str, bad: str, command: str, tests: Container[str]
) -> Versions:
    """The bad commit's first parents, back to the good one. `tests` are today's top-level names."""
    if not repo.is_dir() or git("rev-parse", "--git-dir", cwd=repo.resolve()).code != 0:
        raise InputError(f"--repo {repo} is not the top of a git repository.")
    repo = repo.resolve()
    first, last = (_commit(repo, flag, ref) for flag, ref in (("--good", good), ("--bad", bad)))
    if first == last or git("merge-base", "--is-ancestor", first, last, cwd=repo).code != 0:
        raise InputError(f"--good {good} must be an ancestor of --bad {bad}.")
    build = functools.partial(_build, base, repo, command, tests)

    def row(start: str, end: str) -> list[str]:
        listed = git("rev-list", "--first-parent", "--reverse", end, f"^{start}", cwd=repo)
        return [start, *listed.stdout.split()]

    def inside(before: str, merge: str) -> Versions | None:
        if not (
            merged := git("rev-parse", "--verify", "-q", f"{merge}^2", cwd=repo).stdout.strip()
        ):
            return None
        return Versions([*row(before, merged), merge], build, (), functools.partial(branch, merge))

    def branch(merge: str, before: str, culprit: str) -> Versions | None:
        return None if culprit == merge else inside(before, culprit)

    return Versions(row(first, last), build, (), inside)


def _commit(repo: Path, flag: str, ref: str) -> str:
    done = git("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}", cwd=repo)
    if done.code != 0:
        raise InputError(f"{flag} {ref} is no commit, tag or branch of {repo}.")
    return done.stdout.strip()


def _build(
    base: BaseStack, repo: Path, command: str, tests: Container[str], commit: str
) -> DerivedStack:
    """The wheels that the command leaves in dist/; or with none, the checkout itself."""
    tree, done = base.folder / commit, base.folder / f"{commit}.built"
    if not done.exists():
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir(parents=True)
        for step in (["clone", "--shared", "--no-checkout", str(repo), "."], ["checkout", commit]):
            if (said := git(*step, cwd=tree)).code != 0:
                raise UnavailableError(said.last_error)
        if command:
            built = processes.run(["/bin/bash", "-c", command], BUILD_SECONDS, base.stack.env, tree)
            if built.code != 0:
                raise UnavailableError(
                    f"the build {processes.describe_exit(built.code)}: {built.last_error}"
                )
        done.touch()
    if wheels := list(tree.glob("dist/*.whl")) if command else []:
        return base.with_wheels(wheels)
    links = base.folder / f"{commit}.path"
    links.mkdir(exist_ok=True)
    for entry in (*tree.glob("src/*"), *tree.iterdir()):
        if (
            entry.name not in tests
            and entry.name != "conftest.py"
            and not (links / entry.name).is_symlink()
        ):
            (links / entry.name).symlink_to(entry)
    # Or the folder of today's tests, and so today's code beside them, would come first.
    stack = base.with_overlays([Overlay(links)])
    return replace(stack, env={**stack.env, "PYTEST_ADDOPTS": "--import-mode=append"})
