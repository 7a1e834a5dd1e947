"""The first step of a run: starts each stack's backend, and stages the suites."""

import functools
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config.plan import Suite
from harness.config.settings import Config
from harness.gate import statistics
from harness.kept.opening import SCRATCH, KeptStacks, open_baseline
from harness.kept.store import Store
from harness.results import records
from harness.results.changes import stack_changes
from harness.results.folder import CACHES, SEARCH_STATE
from harness.results.records import StackRole
from harness.runner.journal import Journal
from harness.runner.nodes import Machine
from harness.runner.pairing import why_in_turn
from harness.runner.references import Reference, References
from harness.runner.worker import WorkerContext
from harness.shared.digests import file_digest
from harness.shared.fingerprint import Fingerprint
from harness.stack.cards import for_card
from harness.stack.diagnosis import mismatches, require_started
from harness.stack.opening import Stack, is_the_hosts, open_stack
from harness.stack.patches import half_applied
from harness.stack.probing import Probe, probe
from harness.stack.requirements import stage_packages
from harness.stack.staging import requirements_of, stage
from harness.stack.wheels import find_wheels, install_wheels, with_wheels
from harness.util.background import in_background
from harness.util.cache import cache_key
from harness.util.errors import InputError, StackError, UnavailableError
from harness.util.files import shown
from harness.workflows.inputs import Criteria, Inputs, criteria_for

log = logging.getLogger(__name__)

_WHEELS, _REFERENCE_WHEELS = "installed", "installed-reference"
_NEEDS_SHARING = (
    "it starts a second process on a device, which is in exclusive-process mode. "
    "Run `nvidia-smi -c DEFAULT`, or start MPS."
)


@dataclass(frozen=True)
class Prepared:
    criteria: Criteria
    candidate: WorkerContext
    """The stack under test."""
    references: References
    kept_stacks: KeptStacks


def prepare(
    inputs: Inputs, journal: Journal, machine: Machine, show: Callable[[str], None]
) -> Prepared:
    """Make ready all that workers need, and journal it.

    Raises StackError if a stack does not start, and InputError if a stack or a suite is not the
    one that the run began with.
    """
    config, request = inputs.config, inputs.request
    _check_sources(journal, config.root)
    show("starting the backend")
    early = in_background(lambda: _get_ahead(inputs))
    stack, found = _start_candidate(inputs, journal, machine)
    log.info("Stack '%s' computes on %s", stack.name, found.fingerprint.hardware)
    criteria = criteria_for(inputs, found.fingerprint, journal)
    baseline, quota = criteria.gate.baseline, request.has_quota
    stored = baseline.benchmarks if baseline and not quota else {}
    pinned = config.gate.cores if quota and found.fingerprint.on_cpu else 0
    candidate = WorkerContext(
        stack=stack,
        fingerprint=found.fingerprint,
        request=request,
        size=criteria.size,
        known=criteria.known,
        cwd=config.root,
        gated=bool(quota or baseline),
        folder=journal.folder,
        suites=_stage_suites(inputs, stack, found, journal, show),
        # What one stack passes, another may still fail.
        search_state=Path(
            request.kept or config.reports / SEARCH_STATE,
            found.fingerprint.backend,
            request.stack,
        ),
        cache=config.cache,
        sample_cores=pinned,
        stored_cores={name: entry.cores for name, entry in stored.items()},
        keeping=request.recording and config.gate.keep_stack,
    )
    references, kept_stacks = References(), KeptStacks(config, inputs.environ, candidate)
    if baseline and stored:
        show("opening the baseline")
        references = open_baseline(kept_stacks, baseline, journal)
    if request.against:
        reference = _start_reference(inputs, candidate, journal, machine, early.result())
        references = replace(references, against=Reference(reference))
        criteria = replace(criteria, gate=replace(criteria.gate, against=reference.fingerprint))
    if (request.against or references.kept_source) and (why := why_in_turn(found.fingerprint)):
        journal.add(records.Note(f"The two sides of a pair run one after the other: {why}."))
    return Prepared(criteria, candidate, references, kept_stacks)


@contextmanager
def scratch_folders(config: Config, run: Path) -> Iterator[None]:
    """Clear the folders in which `prepare` makes stacks ready, before the run and after it."""

    def clear(*others: Path) -> None:
        for folder in (run / _WHEELS, run / _REFERENCE_WHEELS, run / SCRATCH, *others):
            shutil.rmtree(folder, ignore_errors=True)

    clear()
    try:
        yield
    finally:
        clear(run / CACHES, Store(config.store, config.cache).bytecode_of(run.resolve()))


def _start_candidate(inputs: Inputs, journal: Journal, machine: Machine) -> tuple[Stack, Probe]:
    request, scratch = inputs.request, journal.folder / _WHEELS
    stack = open_stack(inputs.config, request.stack, inputs.environ)
    examine = functools.partial(
        machine.probe, backend=request.backend, journal=journal, role="stack"
    )
    stack, found = _probe_with(request.install, scratch, request.commit, stack, examine)
    found = for_card(found, request.compile_for)
    require_started(found)
    backend = found.fingerprint.backend
    for flag, other in (("--base", inputs.base), ("--from", inputs.old)):
        if other and other.stack.backend not in (backend, "auto"):
            raise InputError(
                f"{flag} ran on {other.stack.backend}, and this run is on {backend}. "
                "Name a run on the same backend."
            )
    if inputs.expected and (changes := stack_changes(inputs.expected, found.fingerprint)):
        raise InputError(
            "That run was paired, or timed too few processes, so it must be timed again; but "
            f"this is not its stack ({'; '.join(changes[:3])}). Do this where it ran."
        )
    _journal_stack(journal, "stack", found.fingerprint)
    if names := ", ".join(found.idle_plugins):
        text = f"The plugin {names} registered no platform, so `auto` chose the CPU."
        text += " If that is meant, give --backend cpu."
        journal.add(records.Gap(text, "the plugin", f"the plugin {names}"))
    return stack, found


def _probe_with(
    given: list[str], scratch: Path, commit: str, stack: Stack, examine: Callable[[Stack], Probe]
) -> tuple[Stack, Probe]:
    """Lay any wheels over a stack, in the folder `scratch`, and probe it."""
    if not (wheels := find_wheels(list(map(Path, given)))):
        return stack, examine(stack)
    found = examine(stack := install_wheels(stack, wheels, scratch / "packages"))
    return stack, replace(
        found, fingerprint=with_wheels(found.fingerprint, wheels, scratch, commit)
    )


def _stage_suites(
    inputs: Inputs, stack: Stack, found: Probe, journal: Journal, show: Callable[[str], None]
) -> dict[str, Suite]:
    suites, suite_records, notes = {}, [], mismatches(found.fingerprint)
    for name, planned in inputs.plan.suites.items():
        show(f"staging {name}")
        suite, suite_record = stage(planned, inputs.config, stack, found.fingerprint)
        if found.fingerprint.exclusive and (planned.settings.search or planned.settings.ranks):
            suite, suite_record = None, replace(suite_record, unavailable=_NEEDS_SHARING)
        suite_records.append(suite_record)
        if suite is None:
            continue
        suites[name] = suite
        if warning := suite_record.source.get("warning"):
            notes.append(f"{name}: {warning}.")
        patch = suite.settings.patch
        if patch and (problem := half_applied(patch, found, inputs.config.cache)):
            notes.append(problem)
        _journal_suite(journal, suite)
    roots = {name: str(suite.root) for name, suite in suites.items()}
    journal.add(records.AllStaged(suite_records, roots, notes))
    return suites


def _get_ahead(inputs: Inputs) -> tuple[Stack, Probe] | None:
    """While the candidate starts, load the statistics, and probe the reference on the CPU.

    A GPU may take only one process at a time.
    """
    config, request = inputs.config, inputs.request
    if request.against or any(config.baselines.glob("*.json")):
        statistics.load()
    if request.against_install:
        return None
    if not request.against or request.site or request.backend not in ("auto", "cpu"):
        return None
    stack = open_stack(config, request.against, inputs.environ)
    return stack, probe(stack, "cpu")


def _start_reference(
    inputs: Inputs,
    candidate: WorkerContext,
    journal: Journal,
    machine: Machine,
    early: tuple[Stack, Probe] | None,
) -> WorkerContext:
    """The reference runs the candidate's tests, with the packages that it lacks staged for it."""
    name, cache, suites = inputs.request.against, inputs.config.cache, {}
    backend = candidate.fingerprint.backend
    if early and backend == "cpu":
        stack, found = early
    else:
        stack = early[0] if early else open_stack(inputs.config, name, inputs.environ)
        wheels, scratch = inputs.request.against_install, journal.folder / _REFERENCE_WHEELS
        examine = functools.partial(
            machine.probe, backend=backend, journal=journal, role="reference stack"
        )
        stack, found = _probe_with(wheels, scratch, "", stack, examine)
    found = for_card(found, inputs.request.compile_for)
    try:
        require_started(found)
        for key, suite in candidate.suites.items():
            requires = requirements_of(suite)
            packages = stage_packages(requires, stack, found.fingerprint, cache, patient=False)
            suites[key] = replace(suite, packages=packages)
    except (StackError, UnavailableError) as error:
        raise StackError(f"The reference stack '{name}' cannot be used. {error}") from None
    _journal_stack(journal, "reference stack", found.fingerprint)
    _check_sameness(candidate, stack, found, journal)
    return replace(candidate, stack=stack, fingerprint=found.fingerprint, suites=suites)


def _check_sameness(candidate: WorkerContext, other: Stack, found: Probe, journal: Journal) -> None:
    """Say so if the reference is the stack under test in all that can be seen.

    Raises StackError if two containers were asked for, and nothing shows that both were used.
    """
    new, old, own = candidate.fingerprint, found.fingerprint, candidate.stack
    if own.name == other.name or stack_changes(replace(old, image=new.image), new):
        return
    both = f"Stacks '{own.name}' and '{other.name}' have the same packages, plugin and variables"
    if own.wrapper and other.wrapper and own.wrapper.command() != other.wrapper.command():
        if found.site and is_the_hosts(other, found.site / "jax"):
            raise StackError(
                f"{both}, since the containers import the host's {found.site / 'jax'}. "
                "Set each stack's `python` to its image's own."
            )
        if not (new.image and old.image):
            raise StackError(
                f"{both}, though their wrappers differ, so one image may have run for both. "
                "Give each stack an `image` that is a file, or is in Docker or Podman."
            )
    if any(own.env.get(n) != other.env.get(n) for n in own.own_variables | other.own_variables):
        return
    if new.image == old.image:
        journal.add(records.Note(f"{both}. If they were meant to differ, one of them is wrong."))
    else:
        journal.add(records.Note(f"{both}. Their images differ only in other files."))


def _check_sources(journal: Journal, root: Path) -> None:
    """Refuse to resume if a file that the workers read has changed. Temporary ones may be gone."""
    for file, digest in journal.state.sources.items():
        if (now := file_digest(file)) != digest and (now or Path(file).is_relative_to(root)):
            raise InputError(
                f"{shown(Path(file))} has changed since {journal.folder} began, and one run "
                "cannot speak for both versions. Undo the change, or start a new run."
            )


def _journal_stack(journal: Journal, role: StackRole, stack: Fingerprint) -> None:
    if role not in journal.state.stacks:
        journal.add(records.StackProbed(role, stack))
    elif changes := stack_changes(journal.state.stacks[role], stack):
        raise InputError(
            f"The {role} has changed since {journal.folder} began ({'; '.join(changes[:3])}), "
            "and one run cannot speak for both. Start a new run."
        )


def _journal_suite(journal: Journal, suite: Suite) -> None:
    digest = cache_key(suite.root, sorted(suite.settings.env.items()))
    if suite.name not in journal.state.suite_digests:
        journal.add(records.SuiteStaged(suite.name, digest))
    elif journal.state.suite_digests[suite.name] != digest:
        raise InputError(
            f"The source or env of suite '{suite.name}' has changed since {journal.folder} began. "
            "Start a new run."
        )
