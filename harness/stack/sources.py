"""Stages someone else's tests in the cache, from git or from a checkout on disk."""

import functools
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import Config
from harness.config.suites import SuiteConfig
from harness.shared.helpers import HELPERS
from harness.shared.ids import within
from harness.util import processes
from harness.util.cache import build_once, cache_key, scratch_folder
from harness.util.credentials import scrub
from harness.util.errors import InputError, UnavailableError
from harness.util.files import located, read_text, write_text
from harness.util.git import git as run_git

ANSWER_SECONDS = 8
FETCH_SECONDS = 1800
LOOSELY = "-C1"
"""Lets a hunk apply with one matching line on each side, as `patch` does by default."""
_UNPATCHED = ".unpatched"
"""In a staged folder, the list of the files that its patch did not fit."""


@dataclass(frozen=True)
class Source:
    root: Path
    facts: dict[str, str]
    """For the run record: where it came from, the commit and the patch."""


git = functools.partial(run_git, timeout=FETCH_SECONDS)


def stage_source(suite: Suite, config: Config, jax: str, *, refresh: bool = False) -> Source:
    """Stage the suite's files, patched. They are fetched only if absent, or to `refresh`.

    Raises UnavailableError if they cannot be fetched, and InputError if the patch does not apply.
    """
    settings = suite.settings
    patch = read_text(settings.patch) if settings.patch else ""
    ref = (settings.ref or "").replace("{jax}", jax)
    cache = config.cache / "sources"
    if settings.checkout:
        tree, facts = settings.checkout, _describe_checkout(suite, settings.checkout, ref)
        version = _state_of(tree, settings.staged)
    else:
        tree, facts = _clone(suite, _location(settings.git or "", config), ref, cache, refresh)
        version = facts["commit"]
        if not patch:
            return Source(tree, facts)

    def build(draft: Path) -> None:
        _copy(tree, settings, draft)
        if patch:
            (draft / _UNPATCHED).write_text(", ".join(_apply(patch, draft, suite)))

    folder = cache / f"{suite.name}-{cache_key(version, settings.staged, patch)}"
    build_once(folder, build)
    if settings.patch:
        facts["patch"] = f"{settings.patch.name} {cache_key(patch)[:8]}"
        if files := (folder / _UNPATCHED).is_file() and (folder / _UNPATCHED).read_text():
            said = f"{settings.patch.name} does not fit {files}, so that part of it is left out"
            facts["warning"] = "; ".join(filter(None, [facts.get("warning"), said]))
    return Source(folder, facts)


def _location(given: str, config: Config) -> str:
    given = given.removeprefix("file://")
    remote = re.match(r"[^/]+:", given)
    return given if remote else str(located(given, config.root))


def _clone(
    suite: Suite, url: str, ref: str, cache: Path, refresh: bool
) -> tuple[Path, dict[str, str]]:
    include = suite.settings.staged
    shown = scrub(url)
    # A ref points to a commit's folder, so moving it never changes files under a running test.
    pointer = cache / f"{suite.name}-{cache_key(shown, ref, include)}.commit"
    commit = pointer.read_text().strip() if pointer.is_file() else ""

    def folder() -> Path:
        return cache / f"{suite.name}-{cache_key(commit, include)}"

    if refresh or not commit or not folder().is_dir():
        with scratch_folder(cache) as scratch:
            commit = _fetch(url, ref, include, Path(scratch))
            build_once(folder(), lambda draft: _copy(Path(scratch), suite.settings, draft))
        write_text(pointer, commit)
    return folder(), {"git": shown, "ref": ref, "commit": commit}


def _fetch(url: str, ref: str, include: list[str], folder: Path) -> str:
    """Check out what `include` names of `ref` in `folder`, and return its commit."""

    def step(*arguments: str, timeout: float = FETCH_SECONDS) -> str:
        done = git(*arguments, cwd=folder, timeout=timeout)
        if done.code != 0:
            fatal = re.search(r"^fatal: (.*)", done.stderr, re.M)
            said = fatal[1] if fatal else done.last_error
            raise UnavailableError(scrub(f"cannot fetch {ref} from {url}: {said}"))
        return done.stdout.strip()

    names = [ref, f"origin/{ref}"]
    if Path(url).is_absolute():  # borrows the objects, so a partial clone serves too
        step("clone", "--quiet", "--shared", "--no-checkout", url, ".")
    else:
        step("init", "--quiet")
        # The short deadline is what makes an offline run give up in seconds.
        listed = step("ls-remote", url, ref, timeout=ANSWER_SECONDS)
        if listed or re.fullmatch(r"[0-9a-f]{40}", ref):
            step("fetch", "--quiet", "--depth=1", "--no-tags", url, ref)
            names = ["FETCH_HEAD"]
        elif re.fullmatch(r"[0-9a-f]{7,39}", ref):  # servers do not expand a short commit
            step("fetch", "--quiet", "--tags", url, "+refs/heads/*:refs/remotes/origin/*")
    commit = next(filter(None, (_commit(name, folder) for name in names)), "")
    if not commit:
        raise UnavailableError(f"{scrub(url)} has no tag, branch or commit {ref}")
    if present := step("ls-tree", "-z", "--name-only", commit, "--", *include).strip("\0"):
        step("--literal-pathspecs", "checkout", "--quiet", commit, "--", *present.split("\0"))
    return commit


def _commit(name: str, repository: Path) -> str:
    done = git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}", cwd=repository)
    return done.stdout.strip()


def _describe_checkout(suite: Suite, tree: Path, ref: str) -> dict[str, str]:
    if not tree.is_dir():
        raise InputError(f"suites.{suite.name}.checkout is {tree}, which is no folder.")
    facts = {"checkout": str(tree)}
    head, wanted = _commit("HEAD", tree), _commit(ref or "HEAD", tree)
    if head:
        facts["commit"] = head
    if wanted != head:
        facts["warning"] = f"the checkout is not at {ref}, so its tests may not fit this stack"
    return facts


def _files(tree: Path, include: list[str]) -> list[Path]:
    """What `include` names in the tree, less git's and Python's own folders."""
    found = []
    for start in [tree / name for name in include] or [tree]:
        if start.is_file():
            found.append(start)
        for folder, folders, names in os.walk(start):
            folders[:] = [f for f in folders if f not in (".git", "__pycache__")]
            links = [f for f in folders if Path(folder, f).is_symlink()]
            found += [Path(folder, name) for name in names + links if name != ".git"]
    return sorted(set(found))


def _state_of(tree: Path, include: list[str]) -> str:
    files = _files(tree, include)
    return cache_key([(path, path.lstat().st_size, path.lstat().st_mtime_ns) for path in files])


def _copy(tree: Path, settings: SuiteConfig, draft: Path) -> None:
    for path in _files(tree, [*settings.staged, HELPERS] if settings.staged else []):
        name = path.relative_to(tree)
        aside = settings.staged and any(map(name.is_relative_to, settings.helpers))
        target = draft / HELPERS / name if aside else draft / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target, follow_symlinks=False)


def try_patch(patch: str, folder: Path, *options: str) -> processes.Finished:
    with tempfile.NamedTemporaryFile("w", suffix=".patch", encoding="utf-8") as file:
        file.write(patch if patch.endswith("\n") else patch + "\n")
        file.flush()
        return git("apply", "--whitespace=nowarn", *options, file.name, cwd=folder)


def patched_files(patch: str) -> list[str]:
    return sorted(set(re.findall(r"^(?:\+\+\+ b|--- a)/(\S+)", patch, re.M)))


def lacking(patch: str, folder: Path, files: list[str]) -> dict[str, bool]:
    """The files that do not have their part of the patch, and whether that part fits each."""

    def applies(file: str, *options: str) -> bool:
        return try_patch(patch, folder, "--check", f"--include={file}", *options).code == 0

    found = {}
    for file in files:
        # Exact matches come first: a loose one can find a second place for the same hunk.
        if applies(file, "--reverse"):
            continue
        if applies(file):
            found[file] = True
        elif not applies(file, "--reverse", LOOSELY):
            found[file] = applies(file, LOOSELY)
    return found


def _apply(patch: str, folder: Path, suite: Suite) -> list[str]:
    """Apply the part of the patch that falls on what was staged, and return the unfit files.

    A vendor's patch may lag behind its own release. A file gets all of its hunks or none, since
    some of them could leave it broken. Raises InputError unless most files fit.
    """
    names = [name.rstrip("/") for name in suite.settings.include]
    options = [f"--include={name}{tail}" for name in names for tail in ("", "/*")]
    done = try_patch(patch, folder, *options)
    if done.code == 0:
        return []
    files = [f for f in patched_files(patch) if any(within(f, name) for name in names or ["."])]
    fits = lacking(patch, folder, files)
    unfit = [file for file in fits if not fits[file]]
    fitting = [f"--include={file}" for file in fits if fits[file]]
    if 2 * len(unfit) >= len(files) or (
        fitting and try_patch(patch, folder, LOOSELY, *fitting).code != 0
    ):
        raise InputError(
            f"{suite.settings.patch} does not apply to suite '{suite.name}': {done.last_error}. "
            "Use the patch that was made for this version."
        )
    return unfit
