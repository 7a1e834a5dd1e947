"""What a run knows so far. It is built from the journal's records alone, so it can be rebuilt."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from harness.gate.evidence import Evidence, sample_of
from harness.results import records
from harness.results.kept import KeptStack, NotKept
from harness.results.records import Attempt, StackRole
from harness.runner.time_limit import TimeLimit
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import within
from harness.shared.messages import CaseKind
from harness.shared.outputs import ComparedOutputs, ExpectedResults
from harness.shared.searches import Searches, SearchRole
from harness.util.times import now


@dataclass(slots=True)
class CaseState:
    """A case while the run goes on."""

    id: str
    suite: str
    kind: CaseKind
    attempts: list[Attempt] = field(default_factory=list)
    crowded: bool = False
    """It needs its device to itself."""

    @property
    def only_early(self) -> bool:
        """Whether it failed when it was tried early, and has yet to run in its turn."""
        return bool(self.attempts) and self.attempts[-1].stage == records.Stage.EARLY


class RunState:
    def __init__(self) -> None:
        self.started = now()
        self.stacks: dict[StackRole, Fingerprint] = {}
        self.suite_digests: dict[str, str] = {}
        self.staged = records.AllStaged([], {}, [])
        self.cases: dict[str, CaseState] = {}
        self.covers: dict[str, records.CaseCovers] = {}
        self.search_tests: dict[str, SearchRole] = {}
        self.searches = Searches(self.search_tests)
        self.workers: dict[int, records.WorkerStarted] = {}
        self.ran: dict[int, list[str]] = defaultdict(list)
        """The tests that each worker ran, in order."""
        self.unchecked: set[int] = set()
        """The workers whose device has not been found working since they started."""
        self.discovered: set[tuple[str, str]] = set()
        """The (suite, path) pairs whose tests are all among the cases."""
        self.reopened: set[str] = set()
        """The paths that must be discovered again, though some of their tests have run."""
        self.tried_early: set[str] = set()
        self.split_suites: set[str] = set()
        self.files: dict[str, dict[str, None]] = defaultdict(dict)
        """The test files in the folders of each suite that has `split = true`."""
        self.evidence: dict[str, Evidence] = defaultdict(Evidence)
        self.recordings: dict[str, str] = {}
        """The recording of the baseline that each benchmark is compared with."""
        self.kept: KeptStack | None = None
        self.not_kept: list[NotKept] = []
        self.comparisons: dict[str, ComparedOutputs] = {}
        self.app_primitives: set[str] = set()
        self.expected: dict[str, ExpectedResults] = {}
        self.reference_benchmarks: set[str] = set()
        self.primitives: dict[str, set[str]] = defaultdict(set)
        self.sources: dict[str, str] = {}
        self.edited: set[str] = set()
        self.notes: dict[str, None] = {}
        self.gaps: dict[str, str] = {}
        """What is lacking in the evidence, and the first log that shows it."""
        self.unchecked_subjects: dict[str, None] = {}
        self.limit: TimeLimit | None = None
        self.turns: records.TurnsBegun | None = None
        self.compared: dict[str, records.FindingCompared] = {}
        self.replay: records.ReplayWanted | None = None
        self.budget_spent = self.measuring_seconds = self.elapsed = 0.0
        self._raised_budget: float | None = None
        self.done = self.failures = 0

    def budget(self, first: float) -> float:
        """All that the gate may spend, in a run that began with the budget `first`."""
        return first if self._raised_budget is None else self._raised_budget

    def apply(self, record: records.Record) -> None:
        match record:
            case Attempt():
                self._add_attempt(record)
            case records.Header():
                self.started = record.started
            case records.StackProbed(role, stack):
                self.stacks[role] = stack
            case records.SuiteStaged(name, digest):
                self.suite_digests[name] = digest
            case records.AllStaged():
                self.staged = record
            case records.WorkerStarted(number):
                self.workers[number] = record
                self.unchecked.add(number)
            case records.WorkerChecked(worker):
                self.unchecked.discard(worker)
            case records.DeviceLost(worker, message):
                self.unchecked.discard(worker)
                self._withdraw_failures(worker, message)
            case records.Requeued():
                self._forget_not_run()
                self.not_kept.clear()
            case records.FilesListed(suite, files):
                self.files[suite].update(dict.fromkeys(files))
            case records.CasesFound(suite, tests):
                for case_id, kind in tests:
                    if (case := self.cases.get(case_id)) and case.only_early:
                        self.cases[case_id] = self.cases.pop(case_id)  # to its own place
                    self.cases.setdefault(case_id, CaseState(case_id, suite, kind))
            case records.CaseCovers(case_id):
                self.covers[case_id] = record
            case records.SearchTestFound(name, search_role):
                self.search_tests[name] = search_role
            case records.PathsDiscovered(suite, paths):
                self.discovered.update((suite, path) for path in paths)
            case records.TriedEarly(suite):
                self.tried_early.add(suite)
            case records.SuiteSplit(suite):
                self.split_suites.add(suite)
            case records.SourcesRead(digests):
                self.sources |= digests
            case records.SourceEdited(file):
                self.edited.add(file)
            case records.PrimitivesCompiled(primitives):
                for name, dtypes in primitives.items():
                    self.primitives[name].update(dtypes)
            case records.ReferenceCollected(tests):
                self.reference_benchmarks.update(tests)
            case records.BaselineOpened(recording, edited, bundled, kept):
                for name, file in edited.items():
                    evidence = self.evidence[name]
                    evidence.edited, evidence.bundled, evidence.kept = file, bundled, kept
                    self.recordings[name] = recording
            case records.PairTimed(name, pair, sources, measure, screen, returned):
                evidence = self.evidence[name]
                evidence.returned[measure] = returned
                evidence.reference_sources |= sources
                evidence.pairs[measure].append(pair)
                evidence.screens += [screen] if screen else []
            case records.OutputsCompared(case_id, comparison):
                self.comparisons[case_id] = comparison
            case records.AppCompiled(names):
                self.app_primitives.update(names)
            case records.ResultsRecorded(case_id, expected):
                self.expected[case_id] = expected
            case records.KeptSampled(name, sample):
                self.evidence[name].kept_samples.append(sample)
            case records.OutsideChanged(tests, changes):
                for name in tests:
                    self.evidence[name].outside_changes |= dict.fromkeys(changes)
            case records.StackKept(kept_stack):
                self.kept = kept_stack
            case records.StackNotKept(problem):
                self.not_kept.append(problem)
            case records.ReferenceUntimed(name, outcome, why, measure):
                self.evidence[name].untimed[measure].append((outcome, why))
            case records.CandidateUntimed(name):
                self.evidence[name].candidate_untimed = True
            case records.ReferenceEndedEarly(name):
                self.evidence[name].reference_ended_early += 1
            case records.PairOutOfMemory(name):
                self.evidence[name].out_of_memory = True
            case records.TimeSpent(seconds, again, measure, tests):
                self.budget_spent += seconds if again else 0
                self.measuring_seconds += seconds
                for name in tests:
                    self.evidence[name].seconds[measure] = seconds / len(tests)
            case records.BudgetAdded(seconds):
                self._raised_budget = self.budget_spent + seconds
            case records.LimitSet(seconds, ends):
                self.limit, self.turns = TimeLimit(seconds, ends), None
            case records.TurnsBegun():
                self.turns = record
            case records.Crowded(tests):
                for name in tests:
                    self.cases[name].crowded = True
            case records.FindingCompared(name):
                self.compared[name] = record
            case records.ReplayWanted():
                self.replay = record
            case records.TimeElapsed(seconds):
                self.elapsed += seconds
            case records.Note(text):
                self.notes[text] = None
            case records.Gap(text, log, subject):
                self.unchecked_subjects[subject] = None
                self.gaps.setdefault(text, log)

    def _add_attempt(self, attempt: Attempt) -> None:
        case = self.cases[attempt.id]
        if not case.attempts:
            self.done += 1
            self.failures += attempt.surprise
        case.attempts.append(attempt)
        if case.kind not in ("file", "exit") and attempt.outcome != "not-run":
            self.ran[attempt.worker].append(case.id)
        if timing := attempt.timing:
            self.evidence[case.id].timings.append(timing)
            if not timing.sample.is_paired:
                self.evidence[case.id].samples.append(sample_of(timing))

    def _withdraw_failures(self, worker: int, message: str) -> None:
        """What failed on a device that was then found dead is no evidence against the test."""
        for case in self.cases.values():
            for place, attempt in enumerate(case.attempts):
                if attempt.worker == worker and attempt.failed:
                    text = f"{message} Before that, this test said: {attempt.message}"
                    case.attempts[place] = replace(attempt, outcome="not-run", message=text)

    def _forget_not_run(self) -> None:
        for case in list(self.cases.values()):
            case.attempts = [a for a in case.attempts if a.outcome != "not-run"]
            if case.kind == "exit" and not case.attempts:
                del self.cases[case.id]
            if case.kind == "file" and not case.attempts:
                del self.cases[case.id]
                around = {pair for pair in self.discovered if within(case.id, pair[1])}
                self.discovered -= around
                self.reopened |= {path for _, path in around}
        self.done = sum(bool(case.attempts) for case in self.cases.values())
