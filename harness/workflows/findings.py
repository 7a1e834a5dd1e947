"""Tries a search's findings on the baseline's stack, and on a second device."""

import functools
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.errors import same_symptom
from harness.analysis.existing import is_compared
from harness.history.store import History, Query
from harness.results import records
from harness.results.changes import driver_changes
from harness.results.folder import EARLIER, TRIALS
from harness.results.records import Attempt, FindingCompared
from harness.results.run import FAILING
from harness.runner.forking import ForkServers
from harness.runner.journal import Journal
from harness.runner.nodes import NODE_VARIABLE, device_masks
from harness.runner.outcomes import case_status
from harness.runner.state import CaseState
from harness.runner.trials import Setting, Trial, Trials
from harness.runner.worker import WorkerContext
from harness.shared.searches import PASSED
from harness.util.times import utc
from harness.workflows.inputs import Inputs
from harness.workflows.prepare import Prepared

TRIES = 3
"""On the other stack, since a fault that depends on threads or on memory may not show each time."""
EARLIER_RUNS = 3


@dataclass
class FindingJudge:
    inputs: Inputs
    prepared: Prepared
    journal: Journal
    show: Callable[[str], None]

    def __post_init__(self) -> None:
        self._scratch = self.journal.folder.resolve() / TRIALS
        self._reference = functools.cache(self._open_reference)

    def close(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def compare_new(self) -> None:
        """Journal what another stack makes of each finding that is still unjudged."""
        state, inputs = self.journal.state, self.inputs
        for case in list(state.cases.values()):
            failed = any(attempt.failed for attempt in case.attempts)
            if not failed or case.id in state.compared:
                continue
            status = case_status(case, state, self.prepared.candidate.known)
            compared = is_compared(case.id, inputs.request, state.searches)
            if compared and status.attempt and status.outcome in FAILING:
                self.journal.add(found := self._compare(case, status.attempt))
                if found.result == "shared" and not inputs.config.jira.existing:
                    self._forget(case)

    def _compare(self, case: CaseState, failure: Attempt) -> FindingCompared:
        if (reference := self._reference(case.suite)) is None:
            why = (
                "There is no other stack to try it on: give --against, or record a baseline of "
                "any benchmark, which keeps its stack."
            )
            return FindingCompared(case.id, "unknown", why)
        name, context = reference
        worker = self.journal.state.workers[failure.worker]
        mask = {key: value for key, value in worker.mask.items() if key != NODE_VARIABLE}

        def fails(context: WorkerContext, mask: dict[str, str], tries: int) -> Trial:
            for _ in range(tries):
                trial = self._try(case, context, mask)
                if trial.outcome != "passed":
                    break
            return trial

        old, candidate = fails(context, mask, TRIES), self.prepared.candidate
        if old.outcome not in (*FAILING, "passed"):
            return FindingCompared(case.id, "unknown", f"It cannot be run on {name}: {old.message}")
        if old.outcome in FAILING and same_symptom(old.message, failure.message):
            other = self._other_device(case, mask)
            if other and fails(candidate, other, TRIES).outcome == "passed":
                device = " ".join(map("=".join, other.items()))
                why = f"It fails on {name} too, but passes with {device}: suspect the device."
                return FindingCompared(case.id, "new", why)
            return FindingCompared(case.id, "shared", f"It fails alike on {name}.")
        if fails(candidate, mask, TRIES).outcome not in FAILING:
            why = f"It fails too seldom to tell whether {name} has the fault."
            return FindingCompared(case.id, "unknown", why)
        there = "passes" if old.outcome == "passed" else "fails in another way"
        return FindingCompared(case.id, "new", f"It {there} on {name}.")

    def _try(self, case: CaseState, context: WorkerContext, mask: dict[str, str]) -> Trial:
        """Run the case where it sees none of the run's notes, and changes none."""
        folder = self._scratch / "trial"
        shutil.rmtree(folder, ignore_errors=True)
        context = replace(context.for_trials(folder), folder=folder)
        with closing(ForkServers()) as servers:
            trials = Trials(case.id, case.suite, folder, servers, lambda _: None)
            self.show("trying findings on another stack")
            setting = Setting(context, mask=mask).with_variables({"HARNESS_COMPARING": "1"})
            return trials.run(setting, fresh=True)

    def _open_reference(self, suite: str) -> tuple[str, WorkerContext] | None:
        prepared, baseline = self.prepared, self.prepared.criteria.gate.baseline
        if baseline:
            own = prepared.candidate.suites[suite]
            for context in prepared.kept_stacks.with_todays_source(baseline, own):
                return "the baseline's stack", context
        if against := prepared.references.against:
            return f"stack '{against.context.stack.name}'", against.context
        return None

    def _other_device(self, case: CaseState, mask: dict[str, str]) -> dict[str, str] | None:
        """A device that it did not fail on. Without a mask, it ran on the first."""
        context = self.prepared.candidate
        if context.fingerprint.on_cpu or case.kind == "exclusive":
            return None
        masks = device_masks(
            context.fingerprint, context.stack.env, len(context.fingerprint.devices)
        )
        return next((other for other in masks if other != (mask or masks[0])), None)

    def _forget(self, case: CaseState) -> None:
        """Delete an existing finding's saved script, or every night would add more to run."""
        name = case.id.rpartition("[")[2].removesuffix("]")
        for file in (self.prepared.candidate.search_state / case.suite).glob("*.*"):
            if file.stem == name:
                file.unlink()

    def plan_replay(self) -> None:
        """Add the test that runs earlier programs again, if what both stacks share is in doubt."""
        request, state = self.inputs.request, self.journal.state
        if state.replay or request.purpose == "old stack" or not (why := self._shared_suspect()):
            return
        searched = (c for c in state.cases.values() if c.attempts and state.searches.role(c.id))
        replays = {state.searches.case_beside(case.id, "replay"): case.suite for case in searched}
        for name in filter(None, replays):
            self.journal.add(records.ReplayWanted(why))
            if self._fetch_passed():
                self.journal.add(records.CasesFound(replays[name], [(name, "exclusive")]))

    def _shared_suspect(self) -> str:
        state, stack = self.journal.state, self.prepared.candidate.fingerprint
        baseline = self.prepared.criteria.gate.baseline
        if baseline:
            for recording in baseline.recordings.values():
                for change in driver_changes(recording.stack, stack):
                    return f"the driver has changed ({change})"
        for evidence in state.evidence.values():
            for change in evidence.outside_changes:
                return change
        shared = [name for name, found in state.compared.items() if found.result == "shared"]
        alone = any(not self._other_device(state.cases[name], {}) for name in shared)
        return "there is no second device to try" if alone and not stack.on_cpu else ""

    def _fetch_passed(self) -> bool:
        """Copy the lists of the last runs before any outside change. False if there is none."""
        request, stack = self.inputs.request, self.prepared.candidate.fingerprint
        baseline, folder = self.prepared.criteria.gate.baseline, self.journal.folder
        recorded = (
            [recording.stack for recording in baseline.recordings.values()] if baseline else []
        )
        history = History.of(request, folder, Path(request.recorded or folder))
        names = {stack.name, *(old.name for old in recorded)}
        started = utc(self.journal.state.started)  # in whole seconds, which two runs may share
        runs = (
            files
            for past in history.find(Query(stack.backend, stack.hardware))
            if utc(past.head.started) <= started
            and past.folder.resolve() != folder.resolve()
            and past.head.stack.name in names
            and not past.head.outside_changes
            and not any(driver_changes(old, past.head.stack) for old in recorded)
            and (files := list(past.folder.glob(PASSED)))
        )
        lists = list(zip(range(EARLIER_RUNS), runs, strict=False))
        for number, files in lists:
            for file in files:
                (copies := folder / EARLIER / file.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copies / f"{number}-{file.name}")
        return bool(lists)
