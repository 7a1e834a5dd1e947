"""Opens a baseline's kept stacks for a run, and notes what has changed since they were kept."""

import functools
import os
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import BUNDLED, Config
from harness.gate.baseline import Baseline, BaselineEntry, Recording
from harness.kept.location import store_holding, store_of
from harness.kept.restoring import Restorer, copy_source, kept_variables
from harness.kept.store import Store
from harness.kept.variables import (
    KeptVariables,
    is_as_recorded,
    keepable,
    left_by_setup,
    recorded,
)
from harness.results import records
from harness.results.changes import driver_changes
from harness.results.kept import KeptSuite
from harness.results.records import Measure
from harness.runner.journal import Journal
from harness.runner.references import Reference, References
from harness.runner.worker import WorkerContext
from harness.shared.digests import file_digest
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack
from harness.stack.probing import probe
from harness.util.errors import InputError, StackError, UnavailableError
from harness.util.files import hide_from_pytest

SCRATCH = ".kept-stacks"
"""The folder in a run's own in which they are made ready."""


@dataclass
class KeptStacks:
    """Opens kept stacks beside the `candidate`, and checks each tree of the store only once."""

    config: Config
    environ: Mapping[str, str]
    candidate: WorkerContext
    _problems: dict[Path, str] = field(default_factory=dict)

    @functools.cached_property
    def _store(self) -> Store:
        return store_of(self.config)

    def with_todays_source(self, baseline: Baseline, suite: Suite) -> Iterator[WorkerContext]:
        """Each of its stacks that can be opened, newest first, ready to run any suite."""
        for recording in sorted(baseline.recordings.values(), key=lambda r: r.date, reverse=True):
            if recording.kept and recording.kept.suites and self.config.gate.keep_stack:
                own = recording.kept.suites.get(suite.name)
                with suppress(UnavailableError, StackError):
                    kept = own or next(iter(recording.kept.suites.values()))
                    context = self.open(recording, kept, suite, edited=False)[1].context
                    yield context if own else replace(context, suites={suite.name: suite})

    def open(
        self, recording: Recording, kept: KeptSuite, suite: Suite, edited: bool
    ) -> tuple[Reference, Reference]:
        """A kept stack with its own source, and with today's.

        Raises UnavailableError if the store lacks it, and StackError if its set-up fails.
        """
        stack, config, today = recording.kept, self.config, self.candidate.stack
        assert stack
        may_write = not self.candidate.request.pull_request
        store = store_holding(config, self._store, stack, may_write=may_write)
        # Unless the source was edited, today's is the same and can stand in for it.
        needed = [digest for digest in kept.libraries if digest != kept.source]
        needed += [kept.source] if edited else []
        needed += [stack.image.tree] if stack.image else []
        if problem := next(filter(None, (self._problem(store, digest) for digest in needed)), ""):
            raise UnavailableError(
                f"it is {problem} in {store.folder}. `harness fetch` may rebuild it"
            )
        stack_env = recorded(stack.env, stack.all_env, store, left_by_setup(today))
        suite_env = recorded(kept.env, kept.all_env, store, suite.settings.env)
        if stack_env is None or suite_env is None:
            raise UnavailableError(
                f"its variables have changed, and the old ones cannot be read in {store.folder}"
            )
        if may_write:
            store.mark_used(stack.digests)
        stack = replace(stack, env=stack_env)
        variables = kept_variables(store, stack, recording.stack, today, config.root)
        restorer = Restorer(store, stack, kept, variables, today, self.environ)
        scratch = self.candidate.folder.resolve() / SCRATCH
        hide_from_pytest(scratch)
        folder = scratch / uuid.uuid4().hex[:8]

        def reference(runs: Suite, label: str) -> Reference:
            restored = restorer.restore(runs.root, suite.root, folder / label)
            context = replace(
                self.candidate,
                stack=restored.stack,
                fingerprint=_with_kept_plugin(recording.stack, variables),
                cwd=runs.root if self.candidate.cwd == suite.root else self.candidate.cwd,
                suites={suite.name: replace(runs, packages=None)},
            )
            return Reference(context, restored.changes)

        new = reference(suite, "with-todays-source")
        if stack.image:
            _check_image(new.context.stack, recording.stack)
        # An application may read beyond the project, where a copy of its source could not follow.
        if self._problem(store, kept.source) or (suite.app and not edited):
            return new, new
        copy = folder / "source" / suite.root.name
        copy_source(store.path(kept.source), suite.root, copy)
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


def open_baseline(stacks: KeptStacks, baseline: Baseline, journal: Journal) -> References:
    """Journal what has changed since each benchmark was recorded, and open its kept stack.

    Raises InputError if a resumed run began with another baseline.
    """
    config, candidate = stacks.config, stacks.candidate
    groups: dict[tuple[str, str, str], dict[str, BaselineEntry]] = defaultdict(dict)
    for name, entry in baseline.benchmarks.items():
        suite = next((s for s in candidate.suites.values() if s.covers(name)), None)
        if suite and entry.size in ("", candidate.size):
            groups[entry.recording, entry.suite, suite.name][name] = entry
            _check_resumable(name, entry, journal)
    kept_source: dict[str, Reference] = {}
    todays_source: dict[str, Reference] = {}
    for (key, recorded_suite, suite_name), entries in groups.items():
        recording, suite = baseline.recordings[key], candidate.suites[suite_name]
        kept = recording.kept.suites.get(recorded_suite) if recording.kept else None
        bundled = suite.root == BUNDLED and suite.name in (*config.bundled, "suites")
        edited = {n: _edited(n, entry, suite, kept, bundled) for n, entry in entries.items()}
        journal.add(records.BaselineOpened(key, edited, bundled, False))
        if kept is None or not config.gate.keep_stack:
            continue
        try:
            old, new = stacks.open(recording, kept, suite, any(edited.values()))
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


def _check_resumable(name: str, entry: BaselineEntry, journal: Journal) -> None:
    state = journal.state
    evidence = state.evidence[name]
    paired = evidence.count(Measure.STACK_AND_SOURCE) or evidence.count(Measure.STACK_ALONE)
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


def _with_kept_plugin(stack: Fingerprint, variables: KeptVariables) -> Fingerprint:
    """The fingerprint, with any PJRT library that the harness registers taken from the store."""
    if not stack.definition:
        return stack
    library = variables.kept_copy(stack.definition.library)
    return replace(stack, definition=replace(stack.definition, library=library))


def _check_image(stack: Stack, recorded: Fingerprint) -> None:
    """Raise UnavailableError if a wrapper's binds give a kept image another jax."""
    found = probe(stack, "cpu", start=False).fingerprint
    names = ["jax", "jaxlib", *filter(None, [recorded.plugin.get("name")])]
    if found.jax_digest != recorded.jax_digest or any(
        found.packages.get(name) != recorded.packages.get(name) for name in names
    ):
        raise UnavailableError("its jax or its plugin is not in its image, and has changed")
