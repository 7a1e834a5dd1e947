"""The rule by which old runs and saved wheels are removed. docs/ci.md states it."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path

from harness.config.settings import Config
from harness.gate.baseline import Recording, all_baselines
from harness.history.project import project_of
from harness.history.store import ANY_PURPOSE, MERGED, History, PastRun, Query
from harness.jenkins import wheels
from harness.kept.location import store_holding, store_of
from harness.kept.store import Claim, Pruned
from harness.results import bisection
from harness.results.folder import JOURNAL, RESULTS, RunFolder
from harness.results.run import UPGRADE_HALVES, Series
from harness.tickets import ledger
from harness.util.errors import InputError
from harness.util.files import read_text, writing
from harness.util.git import checkout_of, git
from harness.util.times import utc
from harness.util.validation import read_stored

RUN_DAYS = 400
"""A year of history, and a month to spare."""
PULL_REQUEST_DAYS = 30
WHEEL_DAYS = 30
STACK_DAYS = 90

_DIGEST = "[0-9a-f]{32}"
# Another checkout, an environment or a store of kept stacks, and a bisection with its steps.
_NOT_SEARCHED = {".git", "pyvenv.cfg", bisection.NAME}


@dataclass
class Pruning:
    runs: list[Path] = field(default_factory=list)
    wheels: list[Path] = field(default_factory=list)
    """The folders to remove."""
    spared: dict[Path, str] = field(default_factory=dict)
    """Why each folder stays that is old enough to go, or whose age is not known."""


def plan_pruning(top: Path, config: Config, run_days: int) -> Pruning:
    """What the rule removes under `top`. Raises InputError if a baseline or ledger is damaged."""
    folders = list(_search(top))
    plan, recordings, project = Pruning(), _recordings(config), project_of(config)
    tested = {d: "a baseline has it" for r in recordings.values() for d in _installed(r)}
    for parent in dict.fromkeys(path.parent for path, mark in folders if mark == RESULTS):
        store = History(parent)
        runs = store.find(Query(purposes=ANY_PURPOSE))
        own = {past.folder for past in filter(History(project=project).is_own, runs)}
        ticketed = _ticketed(runs, config.jira.ledger or parent / ledger.NAME)
        needed = _latest([past for past in runs if past.folder in own])
        needed |= dict.fromkeys(ticketed, "an open ticket needs it")
        plan.spared |= dict.fromkeys(store.damaged, "its results.json cannot be read")
        for past in reversed(runs):
            if past.folder in ticketed:
                tested |= dict.fromkeys(_installed(past), "an open ticket needs it")
            days = (
                min(PULL_REQUEST_DAYS, run_days)
                if past.head.purpose == "pull request"
                else run_days
            )
            if past.folder.is_symlink() or not _is_older(_last_active(past), days):
                continue
            if past.folder not in own:
                plan.spared[past.folder] = "it is another project's"
            elif past.head.id in recordings:
                plan.spared[past.folder] = "a baseline names it"
            elif past.head.purpose in UPGRADE_HALVES:
                plan.spared[past.folder] = "it is an upgrade's sign-off"
            elif why := needed.get(past.folder) or _foreign(RunFolder(past.folder).foreign()):
                plan.spared[past.folder] = why
            else:
                plan.runs.append(past.folder)
    _plan_wheels(plan, [path for path, mark in folders if mark == wheels.NAME], tested)
    return plan


def _search(top: Path) -> Iterator[tuple[Path, str]]:
    """Each folder of a run or of wheels, with the file that marks it. Links are not followed."""
    for entry in sorted(os.scandir(top), key=lambda entry: entry.name):
        if entry.name.startswith(".") or not entry.is_dir(follow_symlinks=False):
            continue
        if not os.access(folder := Path(entry), os.R_OK | os.X_OK):
            continue
        names = {path.name for path in folder.iterdir()}
        if mark := next((name for name in (RESULTS, wheels.NAME) if name in names), ""):
            yield folder, mark
        elif not names & {*_NOT_SEARCHED, JOURNAL}:
            yield from _search(folder)


def _recordings(config: Config) -> dict[str, Recording]:
    """What the project's baselines were recorded from, by run id."""
    baselines = all_baselines(config).values()
    return {run: found for baseline in baselines for run, found in baseline.recordings.items()}


def _installed(source: Recording | PastRun) -> list[str]:
    return list((source.head if isinstance(source, PastRun) else source).stack.installed.values())


def _series(runs: list[PastRun]) -> list[list[PastRun]]:
    """The whole runs of each series, candidates aside, in the order given."""
    found: dict[Series, list[PastRun]] = {}
    for past in runs:
        if past.head.purpose in MERGED and past.head.is_whole:
            found.setdefault(past.head.series, []).append(past)
    return list(found.values())


def _latest(runs: list[PastRun]) -> dict[Path, str]:
    """The runs that later ones are compared with. `runs` come newest first."""
    needed = {}
    for series in _series(runs):
        if good := next((past for past in series if past.head.verdict == "pass"), None):
            needed[good.folder] = "it is the last of its tier that passed"
        needed[series[0].folder] = "it is the last of its tier"
    return needed


def _ticketed(runs: list[PastRun], file: Path) -> set[Path]:
    """For each cause that is not fixed: its first run, the one before that, and its latest."""
    if not os.path.lexists(file):
        return set()
    fix = "Nothing was removed. Restore it, or delete it and run `harness tickets`."
    entries = read_stored(ledger.Ledger, file, ledger.FORMAT, fix).causes.values()
    unfixed = [entry for entry in entries if entry.waiting or entry.unsent]

    def identity(stamp: str) -> str:
        return stamp.rpartition(" ")[0]  # without the duration, which resuming changes

    firsts = {identity(entry.first) for entry in unfixed}
    told = [entry.told.stamp for entry in unfixed if entry.told]
    named = firsts | set(map(identity, [*told, *(entry.latest for entry in unfixed)]))
    pairs = (pair for series in _series(runs) for pair in pairwise(series))
    before = {earlier.folder for later, earlier in pairs if identity(later.stamp) in firsts}
    return before | {past.folder for past in runs if identity(past.stamp) in named}


def _last_active(past: PastRun) -> str:
    """When the run began, or if that is later, when it last wrote to its journal."""
    journal = past.folder / JOURNAL
    seconds = journal.stat().st_mtime if journal.exists() else 0
    written = datetime.fromtimestamp(seconds, timezone.utc)
    return max(past.stamp.partition(" ")[0], utc(written.isoformat()))


def _is_older(date: str, days: int) -> bool:
    return "" < utc(date) <= utc((datetime.now(timezone.utc) - timedelta(days=days)).isoformat())


def _foreign(others: list[str]) -> str:
    return f"it holds {others[0]}, which the harness did not write" if others else ""


def _plan_wheels(plan: Pruning, folders: list[Path], tested: dict[str, str]) -> None:
    """`tested` says why the wheel with each digest is needed."""
    builds = {}
    for folder in folders:
        try:
            builds[folder] = wheels.load_wheels(folder)
        except InputError:
            plan.spared[folder] = f"its {wheels.NAME} cannot be read"
    newest = {path.parent: path for path in sorted(builds, key=lambda path: builds[path].date)}
    for folder, saved in builds.items():
        if not _is_older(saved.date, WHEEL_DAYS):
            continue
        others = sorted({path.name for path in folder.iterdir()} - {wheels.NAME, *saved.wheels})
        why = "it is the branch's newest" if newest[folder.parent] == folder else ""
        why = why or next((tested[d] for d in saved.wheels.values() if d in tested), "")
        if why := why or _foreign(others):
            plan.spared[folder] = why
        else:
            plan.wheels.append(folder)


def remove(plan: Pruning) -> None:
    """Remove the plan's folders. Raises InputError if one cannot be removed."""
    for folder in plan.runs:
        with writing(folder), suppress(FileNotFoundError):  # another build may be pruning too
            RunFolder(folder).remove()
    for folder in plan.wheels:
        with writing(folder), suppress(FileNotFoundError):
            # The record goes last, so that the next call finishes what an interrupted one began.
            for path in sorted(folder.iterdir(), key=lambda path: path.name == wheels.NAME):
                path.unlink()
            folder.rmdir()


def prune_stacks(config: Config, days: int, *, dry_run: bool) -> Pruned:
    """Remove the kept stacks that have gone unused for `days`, and that no baseline names.

    A project speaks only for its own baselines, so a tree that another has claimed stays.
    """
    store, project = store_of(config), set(project_of(config))
    for recording in _recordings(config).values():
        if recording.kept:
            store_holding(config, store, recording.kept, may_write=not dry_run)
    named_in = functools.cache(_digests_named)

    def holds(claim: Claim, digest: str) -> bool:
        is_own = claim.baselines == str(config.baselines) or not project.isdisjoint(claim.project)
        return not is_own or digest in named_in(Path(claim.baselines))

    spared = set(named_in(config.baselines))
    for digest, claims in store.claims().items():
        if digest in spared:
            continue
        standing = [file for file, claim in claims.items() if holds(claim, digest)]
        if standing:
            spared.add(digest)
        if not dry_run:
            for file in claims.keys() - standing:
                with writing(file):
                    file.unlink(missing_ok=True)
    return store.prune(days, spared, dry_run=dry_run)


def _digests_named(baselines: Path) -> set[str]:
    """Each digest in a folder of baselines, as it is here or on any branch of its checkout."""
    texts = [read_text(file) for file in baselines.glob("*.json")]
    if top := checkout_of(baselines):
        tips = git("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes", cwd=top)
        search = ["grep", "-h", "-E", _DIGEST, *set(tips.stdout.split()), "--", str(baselines)]
        texts.append(git(*search, cwd=top).stdout)
    return {digest for text in texts for digest in re.findall(_DIGEST, text)}
