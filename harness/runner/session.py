"""One run, from the probe of its stack to its last measurement."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.backends.changes import stack_changes
from harness.backends.diagnosis import pairing_problems, require_started
from harness.backends.probe import Probe
from harness.backends.stack import open_stack
from harness.config import Config
from harness.errors import InputError, StackError, UnavailableError
from harness.gate.baseline import Baseline, baseline_path, load_baseline
from harness.gate.rules import Gate
from harness.history.accepted import Acceptance, accepted_path, load_accepted
from harness.results import Fingerprint, Request, SuiteRecord, load_run
from harness.runner.balance import Durations, past_durations
from harness.runner.journal import Journal
from harness.runner.known import KnownFailures, all_entries
from harness.runner.measuring import Measurer, Quota
from harness.runner.nodes import Machine
from harness.runner.pairing import Pairing, Reference
from harness.runner.patches import half_applied
from harness.runner.plan import Plan, Suite, make_plan
from harness.runner.requirements import stage_packages
from harness.runner.sources import cache_key
from harness.runner.staging import stage
from harness.runner.supervisor import Supervisor, Watcher
from harness.runner.tasks import Scheduler
from harness.runner.wheels import find_wheels, overlay, record_wheels
from harness.runner.worker import Setting
from harness.upgrade.recorded import timings_before

INTERRUPTED = "The run was interrupted."


@dataclass
class Session:
    """Making one checks the user's input. Its fields fill in as far as `execute` gets."""

    config: Config
    request: Request
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    use_baseline: bool = True
    machine: Machine = field(default_factory=Machine)
    expected: Fingerprint | None = None
    """The stack of the run that this one measures again."""

    def __post_init__(self) -> None:
        self.plan: Plan = make_plan(self.config, self.request.targets, Path(self.request.cwd))
        self.config.stack(self.request.stack)
        if self.request.against:
            self.config.stack(self.request.against)
        if self.request.site:
            self.config.site(self.request.site)
        self.base = load_run(Path(self.request.base)) if self.request.base else None
        self.recorded = load_run(Path(self.request.recorded)) if self.request.recorded else None
        self.accepted: list[Acceptance] = []
        self._entries = all_entries(self.config)
        self.fingerprint = Fingerprint(name=self.request.stack, backend=self.request.backend)
        self.known = KnownFailures([], self.fingerprint)
        self.gate = Gate(self.config.gate)
        self._reference: Reference | None = None
        self.size = self.request.size
        self.suites: dict[str, Suite] = {}
        self.records: dict[str, SuiteRecord] = {}
        self.notes: list[str] = []
        self.stopped = ""

    def execute(self, journal: Journal, watcher: Watcher, quota: Quota | None = None) -> None:
        """Run the tests, then measure: to the quota, or else until the gate decides."""
        scratch = journal.folder / "installed"
        try:
            setting = self._prepare(journal, watcher, scratch, storing=quota is not None)
            supervisor = Supervisor(self.suites, setting, journal, watcher, self.machine)
            workers = len(self.machine.slots(setting))
            if workers < self.request.jobs:
                self.notes.append(f"--jobs {self.request.jobs} became {workers}, one to a device.")
            durations = self._durations(journal) if workers > 1 else Durations({})
            scheduler = Scheduler(
                self.suites, self.known, workers, self.gate.starts_paired, durations
            )
            pairing = self._pair_with(supervisor, journal)
            budget = self.plan.budget(self.config)
            measurer = Measurer(self.gate, journal, scheduler, supervisor, pairing, budget, quota)
            while True:
                if tasks := scheduler.next_tasks(journal.state):
                    supervisor.run(tasks)
                elif not measurer.measure_once_more():
                    return
        except StackError as error:
            self.stopped = str(error)
        except KeyboardInterrupt:
            self.stopped = INTERRUPTED
            journal.reload()  # the interrupt may have fallen inside a record
            if self.request.site:  # a scheduler signals the workers too
                journal.withdraw_unsettled()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def recall(self, journal: Journal) -> None:
        """Fill the fields in from a journal that a job wrote, on a machine that has no device."""
        if fingerprint := journal.stacks.get("stack"):
            self._adopt(fingerprint)
            self.gate = replace(self.gate, against=journal.stacks.get("reference stack"))
        prepared = journal.prepared
        self.notes = list(prepared.get("notes", []))
        self.records = {r["name"]: SuiteRecord(**r) for r in prepared.get("records", [])}
        self.suites = {
            name: replace(suite, root=Path(prepared["roots"][name]))
            for name, suite in self.plan.suites.items()
            if name in prepared.get("roots", {})
        }

    def _adopt(self, fingerprint: Fingerprint) -> None:
        self.fingerprint = fingerprint
        self.size = self.size or self.plan.size(fingerprint.backend)
        self.known = KnownFailures(self._entries, fingerprint)
        path = baseline_path(self.config, fingerprint)
        self.accepted = load_accepted(accepted_path(path))
        self.gate = Gate(self.config.gate, self._baseline(path))

    def _durations(self, journal: Journal) -> Durations:
        homes = {journal.folder.parent, self.config.reports}
        return past_durations(homes, self.fingerprint.backend, self.suites)

    def _prepare(
        self, journal: Journal, watcher: Watcher, scratch: Path, *, storing: bool
    ) -> Setting:
        watcher(journal.state, "starting the backend")
        stack = open_stack(self.config, self.request.stack, self.environ)
        wheels = find_wheels([Path(wheel) for wheel in self.request.install])
        if wheels:
            shutil.rmtree(scratch, ignore_errors=True)  # a killed run's
            stack = overlay(stack, wheels, scratch)
        found = self.machine.probe(stack, self.request.backend, journal, "stack")
        self.fingerprint = fingerprint = found.fingerprint
        if wheels:
            record_wheels(fingerprint, wheels, scratch, self.request.commit)
        require_started(found)
        for flag, other in (("--base", self.base), ("--from", self.recorded)):
            if other and other.stack.backend not in (fingerprint.backend, "auto"):
                raise InputError(
                    f"{flag} ran on {other.stack.backend}, and this run is on "
                    f"{fingerprint.backend}. Name a run on the same backend."
                )
        if self.expected and (changes := stack_changes(self.expected, fingerprint)):
            raise InputError(
                "That run was paired, or timed too few processes, so it must be timed again; but "
                f"this is not its stack ({'; '.join(changes[:3])}). Do this where it ran."
            )
        _check_unchanged(journal, "stack", fingerprint)
        self._adopt(fingerprint)
        self.notes += pairing_problems(fingerprint)
        for name, suite in self.plan.suites.items():
            watcher(journal.state, f"staging {name}")
            staged, self.records[name] = stage(suite, self.config, stack, fingerprint)
            if staged:
                self.suites[name] = staged
                self._note_source(staged, found)
                _check_same_suite(journal, staged)
        kept = Path(self.request.kept or self.config.reports / "kept")
        setting = Setting(
            stack,
            fingerprint,
            self.request,
            self.size,
            self.known,
            self.config.root,
            storing or self.gate.baseline is not None,
            journal.folder,
            # What one stack passes, another may still fail.
            kept / fingerprint.backend / self.request.stack,
        )
        if self.request.against:
            self._reference = self._open_reference(setting, journal)
            self.gate = replace(self.gate, against=self._reference.setting.fingerprint)
            _check_unchanged(journal, "reference stack", self._reference.setting.fingerprint)
        roots = {name: str(suite.root) for name, suite in self.suites.items()}
        journal.add("prepared", records=[*self.records.values()], roots=roots, notes=self.notes)
        return setting

    def _baseline(self, path: Path) -> Baseline | None:
        if self.recorded:
            return timings_before(self.recorded, load_baseline(path), self.fingerprint)
        # An upgrade from a live stack pairs every benchmark.
        return load_baseline(path) if self.use_baseline and not self.request.role else None

    def _note_source(self, suite: Suite, found: Probe) -> None:
        if warning := self.records[suite.name].source.get("warning"):
            self.notes.append(f"{suite.name}: {warning}.")
        patch = suite.settings.patch
        if patch and (problem := half_applied(patch, found, self.config.cache)):
            self.notes.append(problem)

    def _open_reference(self, setting: Setting, journal: Journal) -> Reference:
        name = self.request.against
        stack = open_stack(self.config, name, self.environ)
        found = self.machine.probe(stack, self.fingerprint.backend, journal, "reference stack")
        suites = {}
        try:
            require_started(found)
            for key, suite in self.suites.items():
                # The same tests' source on both sides, with the packages that this stack lacks.
                requires = suite.settings.requires
                packages = stage_packages(
                    requires, stack, found.fingerprint, self.config.cache, patient=False
                )
                suites[key] = replace(suite, packages=packages)
        except (StackError, UnavailableError) as error:
            raise StackError(f"The reference stack '{name}' cannot be used. {error}") from None
        return Reference(replace(setting, stack=stack, fingerprint=found.fingerprint), suites)

    def _pair_with(self, supervisor: Supervisor, journal: Journal) -> Pairing | None:
        if self._reference is None:
            return None
        cores = self.config.gate.cores
        pairing = Pairing(supervisor, self._reference, journal, cores, self.gate.threshold)
        for suite in self.suites.values():
            if not suite.settings.split:  # to collect such a suite twice would take too long
                journal.add("elsewhere", tests=pairing.benchmarks_of_reference(suite))
        return pairing


def _check_unchanged(journal: Journal, role: str, stack: Fingerprint) -> None:
    if role not in journal.stacks:
        journal.add("stack", role=role, stack=stack)
    elif changes := stack_changes(journal.stacks[role], stack):
        raise InputError(
            f"The {role} has changed since {journal.folder} began ({'; '.join(changes[:3])}), "
            "and one run cannot speak for both. Start a new run."
        )


def _check_same_suite(journal: Journal, suite: Suite) -> None:
    digest = cache_key(suite.root, sorted(suite.settings.env.items()))
    if suite.name not in journal.suites:
        journal.add("suite", name=suite.name, digest=digest)
    elif journal.suites[suite.name] != digest:
        raise InputError(
            f"The source or env of suite '{suite.name}' has changed since {journal.folder} began. "
            "Start a new run."
        )
