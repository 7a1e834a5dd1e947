"""The dealings with the store: opening kept stacks, keeping one, and rebuilding one."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import BUNDLED, Config
from harness.gate.baseline import Baseline, BaselineEntry, Recording, all_baselines
from harness.history.project import project_of
from harness.results import records
from harness.results.changes import driver_changes
from harness.results.folder import CACHES
from harness.results.kept import KeptStack, KeptSuite, NotKept
from harness.runner.journal import Journal
from harness.runner.measuring import timed_benchmarks
from harness.runner.references import Reference, References
from harness.runner.worker import WorkerContext, worker_environment
from harness.shared.digests import file_digest
from harness.shared.fingerprint import Fingerprint
from harness.stack import restoring
from harness.stack.keeping import Keeper, SuiteUse
from harness.stack.kept_variables import (
    is_as_recorded,
    keepable,
    left_by_setup,
    recorded,
)
from harness.stack.opening import Stack, open_stack
from harness.stack.probing import probe
from harness.stack.rebuilding import rebuild
from harness.stack.store import Claim, Store, files_under, hide_from_pytest
from harness.util.errors import InputError, StackError, UnavailableError
from harness.util.files import shown
from harness.util.formatting import count
from harness.workflows.inputs import Inputs

NOT_KEPT = "The stack was not kept"
_SCRATCH = ".kept-stacks"


def store_of(config: Config) -> Store:
    claim = Claim(str(config.baselines), tuple(project_of(config)))
    return Store(config.store, config.cache, claim)


def store_holding(config: Config, store: Store, kept: KeptStack, *, may_write: bool) -> Store:
    """The store that has a stack. Earlier releases kept stacks in the cache, by default.

    If it may, it first copies such a stack to `store`, where deleting the cache cannot lose it.
    """
    former = Store(config.cache / "store", config.cache)

    def only_there() -> list[str]:
        return [d for d in kept.digests if former.path(d).is_dir() and not store.path(d).is_dir()]

    for digest in only_there() if may_write else []:
        with suppress(UnavailableError):
            store.put(dict(files_under(former.path(digest))), digest)
    return former if only_there() else store


@contextmanager
def scratch_for_kept(config: Config, run: Path) -> Iterator[None]:
    """Clear the folder in which kept stacks are made ready; and after the run, its caches too."""
    shutil.rmtree(run / _SCRATCH, ignore_errors=True)
    try:
        yield
    finally:
        bytecode = Store(config.store, config.cache).bytecode_of(run.resolve())
        for folder in (run / _SCRATCH, run / CACHES, bytecode):
            shutil.rmtree(folder, ignore_errors=True)


def open_baseline(
    inputs: Inputs, baseline: Baseline, candidate: WorkerContext, journal: Journal
) -> References:
    """Journal what has changed since each benchmark was recorded, and open its kept stack.

    Raises InputError if a resumed run began with another baseline.
    """
    groups: dict[tuple[str, str, str], dict[str, BaselineEntry]] = defaultdict(dict)
    for name, entry in baseline.benchmarks.items():
        suite = next((s for s in candidate.suites.values() if s.covers(name)), None)
        if suite and entry.size in ("", candidate.size):
            groups[entry.recording, entry.suite, suite.name][name] = entry
            _check_resumable(name, entry, journal)
    kept_source: dict[str, Reference] = {}
    todays_source: dict[str, Reference] = {}
    opener = _Opener(inputs, candidate, journal.folder.resolve() / _SCRATCH)
    for (key, recorded_suite, suite_name), entries in groups.items():
        recording, suite = baseline.recordings[key], candidate.suites[suite_name]
        kept = recording.kept.suites.get(recorded_suite) if recording.kept else None
        bundled = suite.root == BUNDLED and suite.name in (*inputs.config.bundled, "suites")
        edited = {n: _edited(n, entry, suite, kept, bundled) for n, entry in entries.items()}
        journal.add(records.BaselineOpened(key, edited, bundled, False))
        if kept is None or not inputs.config.gate.keep_stack:
            continue
        try:
            old, new = opener.open(recording, kept, suite, any(edited.values()))
        except (UnavailableError, StackError) as error:
            date, why = recording.date[:10], str(error).splitlines()[0].rstrip(".")
            said = f"The stack kept on {date} cannot be used, so stored timings decide: {why}."
            journal.add(records.Note(said))
            continue
        journal.add(records.BaselineOpened(key, edited, bundled, True))
        driver = driver_changes(recording.stack, candidate.fingerprint)
        changes = [f"the driver has changed ({change})" for change in driver]
        journal.add(records.OutsideChanged(list(entries), changes))
        kept_source |= dict.fromkeys(entries, old)
        todays_source |= dict.fromkeys(entries, new)
    return References(None, kept_source, todays_source)


def kept_with_todays_source(
    inputs: Inputs, baseline: Baseline, candidate: WorkerContext, suite: Suite, folder: Path
) -> Iterator[WorkerContext]:
    """Each kept stack that can be opened, newest first, for any suite. `folder` is scratch."""
    opener = _Opener(inputs, candidate, folder)
    for recording in sorted(baseline.recordings.values(), key=lambda r: r.date, reverse=True):
        if recording.kept and recording.kept.suites and inputs.config.gate.keep_stack:
            own = recording.kept.suites.get(suite.name)
            with suppress(UnavailableError, StackError):
                kept = own or next(iter(recording.kept.suites.values()))
                context = opener.open(recording, kept, suite, edited=False)[1].context
                yield context if own else replace(context, suites={suite.name: suite})


def _check_resumable(name: str, entry: BaselineEntry, journal: Journal) -> None:
    state = journal.state
    paired = state.evidence[name].count("kept-pair") or state.evidence[name].count("stack-pair")
    if paired and state.recordings[name] != entry.recording:
        raise InputError(
            f"The baseline of {name} has changed since {journal.folder} began, and one run "
            "cannot speak for both. Start a new run."
        )


def _edited(
    name: str, entry: BaselineEntry, suite: Suite, kept: KeptSuite | None, bundled: bool
) -> str:
    """One thing in a benchmark's source that has changed since it was recorded, or ''."""
    folders = Path(os.path.relpath(suite.path_of(name), suite.root)).parents
    # Only a run that keeps its stack is sure to have listed every conftest.
    conftests = (
        {str(folder / "conftest.py"): "" for folder in folders} if kept and not suite.app else {}
    )
    for file, digest in (conftests | entry.sources).items():
        counts = file.startswith("suites/") or not bundled
        if counts and file_digest(str(suite.root / file)) != digest:
            return file
    if kept and not is_as_recorded(suite.settings.env, kept.env, kept.all_env):
        return f"suites.{suite.name}.env"
    return ""


class _Opener:
    """Opens kept stacks for one run, and checks each tree once."""

    def __init__(self, inputs: Inputs, candidate: WorkerContext, scratch: Path) -> None:
        self._inputs, self._candidate, self._scratch = inputs, candidate, scratch
        self._store = store_of(inputs.config)
        self._problems: dict[Path, str] = {}
        self._opened = 0

    def open(
        self, recording: Recording, kept: KeptSuite, suite: Suite, edited: bool
    ) -> tuple[Reference, Reference]:
        """A kept stack with its own source, and with today's.

        Raises UnavailableError if the store lacks it, and StackError if its set-up fails.
        """
        assert recording.kept
        config, today = self._inputs.config, self._candidate.stack
        may_write = not self._inputs.request.pull_request
        store = store_holding(config, self._store, recording.kept, may_write=may_write)
        self._require(store, [digest for digest in kept.libraries if digest != kept.source])
        self._require(store, [kept.source] if edited else [])  # if it is not, today's is the same
        stack = recording.kept
        stack_env = recorded(stack.env, stack.all_env, store, left_by_setup(today))
        suite_env = recorded(kept.env, kept.all_env, store, suite.settings.env)
        if stack_env is None or suite_env is None:
            raise UnavailableError(
                f"its variables have changed, and the old ones cannot be read in {store.folder}"
            )
        stack = replace(stack, env=stack_env)
        if may_write:
            store.mark_used(stack.digests)
        variables = restoring.kept_variables(store, stack, recording.stack, today, config.root)
        wrapper, python = None, stack.python
        if stack.image:
            self._require(store, [stack.image.tree])
            wrapper = restoring.wrapper_for(store, stack.image, today)
        else:
            python = restoring.interpreter_for(stack, today)
        fingerprint = recording.stack
        if definition := fingerprint.definition:
            definition = replace(definition, library=variables.kept_copy(definition.library))
            fingerprint = replace(fingerprint, definition=definition)
        self._opened += 1
        folder = self._scratch / str(self._opened)
        hide_from_pytest(self._scratch)

        def reference(runs: Suite, label: str) -> Reference:
            own = replace(variables, source=(str(suite.root), runs.root))
            given, environ = (store, stack, kept, own), self._inputs.environ
            if wrapper:
                restored = restoring.restore_image(
                    *given, environ, wrapper=wrapper, source=runs.root, live=suite.root
                )
            else:
                restored = restoring.restore(
                    *given,
                    own(environ),
                    python=python,
                    source=runs.root,
                    live=suite.root,
                    folder=folder / label,
                )
            context = replace(
                self._candidate,
                stack=restored.stack,
                fingerprint=fingerprint,
                cwd=runs.root if self._candidate.cwd == suite.root else self._candidate.cwd,
                suites={suite.name: replace(runs, packages=None)},
            )
            return Reference(context, restored)

        new = reference(suite, "with-todays-source")
        if wrapper:
            _check_image(new.context.stack, recording.stack)
        # An application may read beyond the project, where a copy of its source could not follow.
        if self._problem(store, kept.source) or (suite.app and not edited):
            return new, new
        copy = folder / "source" / suite.root.name
        restoring.copy_source(store.path(kept.source), suite.root, copy)
        unkept = suite.settings.env.keys() - keepable(suite.settings.env).keys() - {"PYTHONPATH"}
        suite_env = suite_env | {name: suite.settings.env[name] for name in unkept}
        old = replace(
            suite,
            root=copy,
            settings=replace(suite.settings, env=suite_env),
            pytest_settings=copy / (kept.settings or os.devnull),
        )
        return reference(old, "with-its-source"), new

    def _problem(self, store: Store, digest: str) -> str:
        if (tree := store.path(digest)) not in self._problems:
            self._problems[tree] = store.problem(digest)
        return self._problems[tree]

    def _require(self, store: Store, digests: list[str]) -> None:
        for digest in digests:
            if problem := self._problem(store, digest):
                raise UnavailableError(
                    f"it is {problem} in {store.folder}. `harness fetch` may rebuild it"
                )


def _check_image(stack: Stack, recorded: Fingerprint) -> None:
    """Raise UnavailableError if a wrapper's binds give a kept image another jax."""
    found = probe(stack, "cpu", start=False).fingerprint
    names = ["jax", "jaxlib", *filter(None, [recorded.plugin.get("name")])]
    if found.jax_digest != recorded.jax_digest or any(
        found.packages.get(name) != recorded.packages.get(name) for name in names
    ):
        raise UnavailableError("its jax or its plugin is not in its image, and has changed")


def keep_stack(
    inputs: Inputs, context: WorkerContext, journal: Journal, show: Callable[[str], None]
) -> None:
    """Put the stack under test in the store, with the source of the benchmarks that it timed."""
    config, state = inputs.config, journal.state
    if inputs.request.pull_request:
        why = f"{NOT_KEPT}: a pull request only reads the store."
        journal.add(records.StackNotKept(NotKept(why, failed=False)))
        return
    show("keeping the stack")
    keeper = Keeper(store_of(config), context.stack, context.fingerprint.python, config.root)
    timed, wrapper = timed_benchmarks(state, context.known), context.stack.wrapper
    can_be_kept = wrapper is None or bool(wrapper.image and wrapper.image.digest)
    for suite in context.suites.values():
        names = [name for name in timed if state.cases[name].suite == suite.name]
        timings = [timing for name in names for timing in timed[name].timings if timing.loaded]
        use = SuiteUse(
            suite,
            worker_environment(suite, context, {}),
            context.cwd_of(suite),
            [suite.app_folder / "app" if suite.app else suite.path_of(name) for name in names],
            {file for timing in timings for file in timing.sources},
            [timing.loaded for timing in timings if timing.loaded],
            definition.library if (definition := context.fingerprint.definition) else "",
        )
        try:
            if timings:
                keeper.add(use)
        except (UnavailableError, OSError, ValueError) as error:
            benchmarks = f"the {count(len(names), 'benchmark')} of suite '{suite.name}'"
            why = f"{NOT_KEPT} for {benchmarks}, so stored timings alone will decide: {error}"
            journal.add(records.StackNotKept(NotKept(why, failed=can_be_kept)))
    try:
        if kept := keeper.result():
            journal.add(records.StackKept(kept))
    except UnavailableError as error:
        journal.add(records.StackNotKept(NotKept(f"{NOT_KEPT}: {error}")))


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
