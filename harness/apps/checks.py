"""Holds the outputs of applications, and the arrays that benchmarks return, to an older stack's.

The rest of this package is imported only where it is used, since NumPy would slow every other run.
"""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.config.apps import DEFAULT_TIMEOUT
from harness.config.plan import Suite
from harness.config.settings import Config
from harness.gate.baseline import Baseline
from harness.kept.location import store_of
from harness.kept.store import files_under
from harness.programs.watching import Watch
from harness.results import records
from harness.results.records import Measure
from harness.results.run import Request, Run
from harness.runner.forking import ForkServers
from harness.runner.journal import Journal
from harness.runner.measuring import timed_benchmarks
from harness.runner.outcomes import case_status
from harness.runner.references import References
from harness.runner.replays import CaseRunner
from harness.runner.trials import Setting, Trials
from harness.runner.worker import LEFT_OUT, WorkerContext, outputs_folder
from harness.shared import apps, captures
from harness.shared.digests import file_digest
from harness.shared.ids import file_of
from harness.shared.messages import CaseKind
from harness.shared.outputs import ComparedOutputs, ExpectedResults, Output
from harness.shared.signature import headline
from harness.util.errors import UnavailableError
from harness.util.files import write_text

if TYPE_CHECKING:
    from harness.apps.oracle import Oracle

HANG_FACTOR = 10
MIN_HANG_SECONDS = 60
"""With no `timeout`, an application has hung once it has taken that many times the old stack's
time, and at least this long."""

_NO_ORACLE = (
    "there is nothing to compare its results with. Record them with `harness baseline record`, "
    "or name an older stack with --against"
)


@dataclass
class OutputChecks:
    """Call `begin`, and the two `check` methods once the cases that they are about have run."""

    candidate: WorkerContext
    config: Config
    references: References
    baseline: Baseline | None
    old: Run | None
    """The run of an upgrade's old stack."""
    journal: Journal
    servers: ForkServers
    show: Callable[..., None]
    _errors: dict[str, str] = field(default_factory=dict)
    """For each case that the reference stack cannot run, why."""

    def begin(self) -> WorkerContext:
        """List each application's first cases, and run it on the reference stack.

        Returns the context of the stack under test, with the time limits that follow from that.
        """
        context = self.candidate
        suites = dict(context.suites)
        for suite in self._applications:
            case, reference = apps.case_id(suite.name), self.references.against
            only_phases = set(suite.scopes) <= set(_phases(suite)) and not self._request.recording
            first: list[tuple[str, CaseKind]] = [(case, "exclusive")]
            if only_phases or self._is_left_out(case):
                first = [(name, "benchmark") for name in suite.scopes if only_phases]
            self.journal.add(records.CasesFound(suite.name, first))
            self.journal.add(records.PathsDiscovered(suite.name, [suite.name]))
            if only_phases or not reference or self._expected(case, suite):
                continue
            started = time.monotonic()
            ran = self._observe(case, suite, reference.context, "old")
            if ran and suite.app and suite.app.timeout is None:
                limit = max(HANG_FACTOR * round(time.monotonic() - started), MIN_HANG_SECONDS)
                settings = replace(suite.settings, timeout=min(limit, DEFAULT_TIMEOUT))
                suites[suite.name] = replace(suite, settings=settings)
        return replace(context, suites=suites)

    def check_applications(self) -> None:
        """Compare the results of each that has run to its end, and list its benchmarks."""
        state, context = self.journal.state, self.candidate
        if context.request.purpose == "old stack":
            return
        for suite in self._applications:
            case = state.cases.get(apps.case_id(suite.name))
            if case is None or case.id in state.comparisons:
                continue
            if case_status(case, state, context.known).outcome not in ("passed", "flaky"):
                continue
            oracle = self._oracle(case.id, suite) if not self._request.has_quota else None
            if case.id not in self._errors:
                names = [name for name in self._benchmarks(suite, oracle) if suite.covers(name)]
                self.journal.add(records.CasesFound(suite.name, [(n, "benchmark") for n in names]))
            self._conclude(case.id, suite, oracle)

    def check_benchmarks(self) -> None:
        """Compare what each benchmark has returned, if its digest is not the old stack's.

        The bundled ones check their own results, against references that no release changes, and
        so do captures.
        """
        state, context = self.journal.state, self.candidate
        for name, evidence in timed_benchmarks(state, context.known).items():
            suite = context.suites.get(state.cases[name].suite)
            digests = {timing.returned for timing in evidence.timings} - {""}
            if (
                suite is None
                or not digests
                or name in {*state.comparisons, *self._errors}
                or suite.is_bundled
                or file_of(name).endswith(captures.INDEX)
            ):
                continue
            old, older = self._old_side(name, suite)
            if old and digests == {old.digest}:
                same = ComparedOutputs(old.name, [Output("result", "identical", 0.0)])
                self.journal.add(records.OutputsCompared(name, same))
            elif (old or self._request.recording) and self._observe(name, suite, context, "new"):
                ran = older is None or self._observe(name, suite, older, "old")
                oracle = self._oracle(name, suite, older) if old and ran else None
                self._conclude(name, suite, oracle, min(digests))

    @property
    def _applications(self) -> list[Suite]:
        return [suite for suite in self.candidate.suites.values() if suite.app]

    @property
    def _request(self) -> Request:
        return self.candidate.request

    def _is_left_out(self, case: str) -> bool:
        file = self.journal.folder / LEFT_OUT
        return self._request.purpose == "old stack" and case in json.loads(file.read_text())

    def _runner(self, case: str, suite: Suite, context: WorkerContext) -> CaseRunner:
        side = "new" if context.stack is self.candidate.stack else "old"
        scratch = outputs_folder(self.journal.folder, case) / f"work-{side}"
        shutil.rmtree(scratch, ignore_errors=True)

        def show(_: str) -> None:
            self.show(f"comparing {case}", f"on stack '{context.stack.name}'")

        trials = Trials(case, suite.name, scratch, self.servers, show)
        return CaseRunner(trials, Setting(replace(context, gated=False)))

    def _observe(self, case: str, suite: Suite, context: WorkerContext, side: str) -> bool:
        """Run a case, watched, into its folder for that side. Returns whether it gave outputs."""
        folder = outputs_folder(self.journal.folder, case) / side
        shutil.rmtree(folder, ignore_errors=True)
        if error := self._runner(case, suite, context).observe(Watch(str(folder), "all")):
            self._errors[case] = f"stack '{context.stack.name}' cannot run it ({headline(error)})"
        return not error

    def _expected(self, case: str, suite: Suite) -> ExpectedResults | None:
        """The baseline's record of a case, if it is of the same work."""
        if not (expected := self.baseline and self.baseline.results_of(case)):
            return None
        if suite.app:
            return expected if expected.command == suite.app.command else None
        edited = self.journal.state.evidence[case].edited
        return None if edited or expected.seed != self._request.seed else expected

    def _old_side(self, name: str, suite: Suite) -> tuple["_Returned | None", WorkerContext | None]:
        """What a benchmark returned before; and unless that is a record, the stack that did."""
        references, evidence = self.references, self.journal.state.evidence[name]
        if expected := self._expected(name, suite):
            return _Returned("the baseline", expected.returned), None
        kept = evidence.returned.get(
            Measure.STACK_ALONE if evidence.edited else Measure.STACK_AND_SOURCE
        )
        for digest, reference in (
            (evidence.returned.get(Measure.REFERENCE_STACK), references.against),
            (kept, references.todays_source.get(name)),
        ):
            if digest and reference and not self._request.has_quota:
                return _Returned(_name_of(reference.context), digest), reference.context
        return None, None

    def _oracle(
        self, case: str, suite: Suite, live: WorkerContext | None = None
    ) -> "Oracle | None":
        from harness.apps.observation import Observation
        from harness.apps.oracle import oracle_in

        request, reference = self.candidate.request, self.references.against
        if expected := self._expected(case, suite):
            return baseline_oracle(expected, self.config, read_only=request.pull_request)
        live = live or (reference.context if reference else None)
        if live and case not in self._errors:
            folder = outputs_folder(self.journal.folder, case) / "old"
            return oracle_in(folder, _name_of(live), self._runner(case, suite, live))
        old, earlier = self.old, outputs_folder(Path(request.recorded), case) / "new"
        same = old and old.request.apps.get(suite.name) == request.apps.get(suite.name)
        if request.recorded and old and same and Observation(earlier).is_complete:
            return oracle_in(earlier, f"run {old.id}")
        return None

    def _benchmarks(self, suite: Suite, oracle: "Oracle | None") -> list[str]:
        """The ids of an application's benchmarks. It also writes each stack's hottest programs for
        its workers to time."""
        from harness.apps.by_programs import hottest
        from harness.apps.observation import Observation

        assert suite.app
        compiling = self._request.compile_for
        whole = _phases(suite) if suite.app.timing == "whole" and not compiling else []
        if whole and self.candidate.fingerprint.on_cpu:
            return whole
        folder = outputs_folder(self.journal.folder, apps.case_id(suite.name))
        new = Observation(folder / "new")
        old = oracle.observation if oracle and oracle.observation else new
        hot = hottest(old.programs, new.programs)
        for label, both in hot.items():
            for side, program in zip(("old", "new"), both, strict=True):
                write_text(folder / f"hot-{side}" / label, json.dumps(program, default=vars))
        if not (whole or compiling):
            said = f"Only the hottest programs of {suite.name} were timed, as its `timing` asks."
            self.journal.add(records.Note(said))
        return [*whole, *(apps.program_id(suite.name, label) for label in hot)]

    def _conclude(
        self, case: str, suite: Suite, oracle: "Oracle | None", returned: str = ""
    ) -> None:
        """Journal the comparison; or, in a recording, the results for the baseline."""
        from harness.apps.comparing import compare
        from harness.apps.observation import Observation
        from harness.shared.tolerance import Rule

        folder, app = outputs_folder(self.journal.folder, case), suite.app
        runner = self._runner(case, suite, self.candidate)
        found, new = ComparedOutputs(), Observation(folder / "new")
        if app:
            for process in new.processes:
                self.journal.add(records.AppCompiled(process.primitives))
        if self._request.compile_for:
            pass  # nothing ran on the card, so no value is checked
        elif self._request.recording:
            self._record(case, suite, runner, returned)
        elif oracle:
            rule = Rule(rtol=app.rtol, atol=app.atol) if app else Rule()
            found = compare(suite.name if app else "the benchmark", oracle, new, runner, rule)
            found = self._with_edits(found, self._expected(case, suite), suite)
        elif not self._request.has_quota:
            found = ComparedOutputs(doubt=self._errors.get(case, _NO_ORACLE))
        if app and found.oracle and not found.change:
            for pattern in app.outputs:
                if not any(apps.matches_output(name, pattern) for name in new.files):
                    found = replace(
                        found, doubt=f"it wrote no {pattern}, which its `outputs` names"
                    )
        # A benchmark has checks of its own, so only a difference that is beyond rounding and has
        # no spread to explain it withholds its pass.
        if not (
            app or any(o.verdict == "too-sensitive" and o.spread is None for o in found.outputs)
        ):
            found = replace(found, doubt="")
        self.journal.add(records.OutputsCompared(case, found))
        for scratch in folder.glob("work-*") if app or found.change else [folder]:
            shutil.rmtree(scratch, ignore_errors=True)

    def _with_edits(
        self, found: ComparedOutputs, expected: ExpectedResults | None, suite: Suite
    ) -> ComparedOutputs:
        sources = expected.sources.items() if expected and found.change else ()
        for file, digest in sources:
            if file_digest(str(suite.root / file)) != digest:
                edit = f"{file} has been edited since. If that is meant, record the baseline again."
                return replace(found, change=f"{found.change}\n{edit}")
        return found

    def _record(self, case: str, suite: Suite, runner: CaseRunner, returned: str) -> None:
        """Measure all that a later comparison could ask of this stack, and store it."""
        from harness.apps.by_programs import measure_programs
        from harness.apps.oracle import oracle_in

        folder = outputs_folder(self.journal.folder, case) / "new"
        oracle, tree = oracle_in(folder, "", runner), ""
        while oracle.vary():
            pass
        if suite.app or oracle.has_sensitive_outputs:
            measure_programs(oracle)
        if not self._request.pull_request:
            try:
                tree = store_of(self.config).put(dict(files_under(folder)))
            except UnavailableError as error:
                self.journal.add(
                    records.Note(f"The large outputs of {case} were not stored: {error}")
                )
        sources = {
            str(Path(file).relative_to(suite.root)): digest
            for file, digest in self.journal.state.sources.items()
            if suite.app and file in oracle.files_imported and Path(file).is_relative_to(suite.root)
        }
        expected = replace(
            oracle.summary(tree),
            command=suite.app.command if suite.app else "",
            seed=self._request.seed,
            returned=returned,
            sources=sources,
        )
        self.journal.add(records.ResultsRecorded(case, expected))


@dataclass(frozen=True)
class _Returned:
    name: str
    """That of the oracle."""
    digest: str


def baseline_oracle(
    expected: ExpectedResults, config: Config, *, read_only: bool, runner: CaseRunner | None = None
) -> "Oracle":
    """The whole record if the store has it, or else what the baseline itself holds."""
    from harness.apps.oracle import oracle_from, oracle_in

    store = store_of(config)
    if not expected.tree or store.problem(expected.tree):
        return oracle_from(expected, "the baseline")
    if not read_only:
        store.mark_used([expected.tree])
    return replace(oracle_in(store.path(expected.tree), "the baseline", runner), is_stored=True)


def _phases(suite: Suite) -> list[str]:
    return [apps.case_id(suite.name, phase) for phase in apps.PHASES]


def _name_of(context: WorkerContext) -> str:
    return f"stack '{context.stack.name}'"
