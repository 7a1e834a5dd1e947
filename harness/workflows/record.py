"""The third step of a run: turns its journal into a Run, as yet without verdicts."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.errors import bound_for
from harness.analysis.existing import with_existing
from harness.analysis.known import KnownFailures
from harness.config.plan import Plan
from harness.gate.baseline import BaselineEntry
from harness.gate.evidence import Evidence
from harness.gate.rules import Gate
from harness.results.folder import FIGURES
from harness.results.records import Attempt, Stage
from harness.results.run import FAILING, Benchmark, Case, Run, SuiteRecord
from harness.runner.journal import Journal
from harness.runner.measuring import timed_benchmarks
from harness.runner.nodes import NODE_VARIABLE
from harness.runner.outcomes import case_status, earlier_tests
from harness.runner.state import CaseState, RunState
from harness.runner.tasks import starting_groups
from harness.shared import apps
from harness.shared.ids import file_of, within
from harness.shared.signature import signature
from harness.util.credentials import scrub
from harness.util.files import shown, write_text
from harness.workflows.inputs import Criteria, Inputs
from harness.workflows.reproduce import Reproducer

_STOPPED = "The run stopped before it."


@dataclass(frozen=True)
class Unassessed:
    run: Run
    """Each case has its outcome. Each benchmark is `missing`, or `new` until assessed."""
    evidence: dict[str, Evidence]
    """The measurements of each benchmark that is not missing."""
    gaps: list[str]
    edited: list[str]
    """The source files that changed while it ran."""


def record(inputs: Inputs, criteria: Criteria, journal: Journal, stopped: str) -> Unassessed:
    """Build the run from the journal, and write the lists of tests that reproduce commands name."""
    state, reproducer = journal.state, Reproducer(inputs, criteria)
    staged = {suite.name: suite for suite in state.staged.records}
    suites = [
        staged.get(name, SuiteRecord(name, list(suite.scopes)))
        for name, suite in inputs.plan.suites.items()
    ]
    cases = [_case(case, criteria.known, journal, reproducer) for case in state.cases.values()]
    if inputs.plan.flaky_passes or state.edited:  # an edit may be why it then passed
        cases = [
            replace(c, outcome="flaky", underlying=c.way_of_failing) if c.rate else c for c in cases
        ]
    cases = [_with_outputs(case, state, criteria.known, reproducer) for case in cases]
    cases += [case for suite in suites for case in _never_collected(suite, inputs, state)]
    rota = criteria.rota()
    waiting = rota.waiting(state, filtered=inputs.request.is_filtered)
    forbidden = {case.id for case in cases if case.outcome != "not-run"}
    waiting = {name: case for name, case in waiting.items() if name not in forbidden}
    cases = list(({case.id: case for case in cases} | waiting).values())
    evidence = timed_benchmarks(state, criteria.known)
    run = Run(
        verdict="undecided",
        notes=[*state.staged.notes, *state.notes, *_figures(journal.folder)],
        unchecked=list(filter(None, state.unchecked_subjects)),
        stopped=stopped,
        id=journal.folder.name,
        started=state.started,
        duration=round(state.elapsed, 2),
        request=inputs.request,
        size=criteria.size,
        stack=criteria.stack,
        suites=suites,
        share=rota.share(cases, state),
        benchmarks=[],
        kept=state.kept,
        not_kept=state.not_kept,
        expected=state.expected,
        app_primitives=sorted(state.app_primitives),
        primitives={name: sorted(dtypes) for name, dtypes in sorted(state.primitives.items())},
        search_tests=state.search_tests,
        cases=cases,
    )
    found = [Benchmark(name, "new") for name in evidence]
    found += _missing_benchmarks(run, inputs.plan, criteria.gate, state, evidence)
    run = replace(
        run,
        benchmarks=[_located(benchmark, state, reproducer) for benchmark in found],
        cases=[case for case in cases if not _only_times_an_app(case, state)],
    )
    return Unassessed(
        with_existing(run, state.compared, state.replay),
        evidence,
        [f"{text} See {log}." for text, log in state.gaps.items()],
        sorted(state.edited),
    )


def _case(case: CaseState, known: KnownFailures, journal: Journal, reproducer: Reproducer) -> Case:
    state = journal.state
    status = case_status(case, state, known)
    if (attempt := status.attempt) is None:
        found = Case(case.id, status.outcome, 0.0, status.note or _STOPPED, case.suite, status.note)
        if status.outcome != "known-failure":
            return found
        return replace(found, underlying="not-run", unreviewed=known.is_unreviewed(case.id, None))
    worker, target, covers = state.workers[attempt.worker], case.id, state.covers.get(case.id)
    mask = {name: value for name, value in worker.mask.items() if name != NODE_VARIABLE}
    if case.kind == "exit" or status.after_others:  # it takes what its process ran before it
        ran = (
            state.ran[attempt.worker]
            if case.kind == "exit"
            else earlier_tests(case, attempt, state)
        )
        order = [*ran, case.id] if ran and status.after_others else ran or worker.paths
        file = journal.folder / "orders" / f"{attempt.worker}-{len(ran) + 1}.txt"
        write_text(file, "\n".join(order) + "\n")
        target = f"@{shown(file, reproducer.cwd)}"
    failure = attempt.outcome if attempt.failed else "failed"  # pytest's xfail has no other word
    stands_for_another = status.after_others or status.outcome in ("flaky", "known-failure")
    return Case(
        case.id,
        status.outcome,
        attempt.duration,
        attempt.message,
        case.suite,
        status.note,
        attempt.log,
        reproduce=reproducer.command(target, mask) if attempt.failed else "",
        device=next(iter(mask.values()), ""),
        node=worker.mask.get(NODE_VARIABLE, ""),
        unconfirmed=status.needs in (Stage.FIRST, Stage.RETRY),
        other_errors=_other_errors(case, attempt, known) if status.outcome in FAILING else [],
        underlying=failure if stands_for_another else None,
        rate=status.rate,
        after_others=status.after_others,
        unreviewed=status.outcome == "known-failure"
        and known.is_unreviewed(case.id, attempt.message),
        operation=covers.operation if covers else "",
        dtypes=covers.dtypes if covers else [],
    )


def _other_errors(case: CaseState, shown: Attempt, known: KnownFailures) -> list[str]:
    """One of each error, and size of mismatch, that the case has had beside the one it shows."""
    errors = (e for a in case.attempts if a.failed for e in (a.message, *a.other_errors))
    kinds: dict[tuple[str, float | None], str] = {}
    for error in (shown.message, *(e for e in errors if not known.expecting(case.id, e))):
        kinds.setdefault((signature(error), bound_for(error)), error)
    return list(kinds.values())[1:]


def _with_outputs(
    case: Case, state: RunState, known: KnownFailures, reproducer: Reproducer
) -> Case:
    """A case that ran to its end still fails if its results have changed."""
    if (found := state.comparisons.get(case.id)) is None:
        is_app = case.id == apps.case_id(case.suite) and case.outcome == "passed"
        unreached = is_app and reproducer.request.purpose != "old stack"
        return (
            replace(case, unjudged="the run stopped before its results were compared")
            if unreached
            else case
        )
    case = replace(case, outputs=found.outputs, oracle=found.oracle, unjudged=found.doubt)
    if not found.change:
        return replace(case, judged_by=found.note)
    listed = known.expecting(case.id, found.change)
    return replace(
        case,
        outcome="known-failure" if listed else "failed",
        underlying="failed" if listed else None,
        message=found.change,
        note=listed.label if listed else "",
        reproduce=reproducer.timing_command(case.id),
    )


def _only_times_an_app(case: Case, state: RunState) -> bool:
    """An application is one case, unless it fails as it is timed."""
    own = apps.case_id(case.suite)
    is_timing = case.suite.startswith(apps.PREFIX) and case.id != own and own in state.cases
    return is_timing and case.outcome in ("passed", "skipped")


def _never_collected(suite: SuiteRecord, inputs: Inputs, state: RunState) -> Iterator[Case]:
    """A case for each path that the run did not reach, and each named test that is not there."""
    if suite.unavailable and suite.optional:
        return
    name, planned = suite.name, replace(inputs.plan.suites[suite.name], scopes=tuple(suite.paths))
    groups = [list(map(file_of, planned.scopes))]
    if root := state.staged.roots.get(name):
        groups = starting_groups(replace(planned, root=Path(root)), state)
    unreached = [path for group in groups for path in group if (name, path) not in state.discovered]
    for path in dict.fromkeys(unreached):
        if path not in state.cases:
            yield Case(path, "not-run", message=suite.unavailable or _STOPPED, suite=name)
    if unreached or inputs.request.is_filtered or inputs.request.purpose == "old stack":
        return
    for scope in planned.scopes:
        absent = "::" in scope and scope not in state.cases
        if absent and not any(within(one, scope) or within(scope, one) for one in state.cases):
            yield Case(scope, "not-run", message="Its file has no such test.", suite=name)


def would_have_found(run: Run, plan: Plan, name: str, entry: BaselineEntry | None) -> bool:
    """Whether the run would have found a baseline's benchmark, if that still exists.

    It could not tell under -k, and one of another model size belongs to another run.
    """
    if run.request.filters or entry is None or entry.size not in ("", run.size):
        return False
    return any(
        plan.suites[suite.name].covers(name) for suite in run.suites if not suite.unavailable
    )


def _missing_benchmarks(
    run: Run, plan: Plan, gate: Gate, state: RunState, timed: Container[str]
) -> Iterator[Benchmark]:
    """The benchmarks that the baseline or the reference has, and that this run did not time."""
    outcomes = {case.id: case.outcome for case in run.cases}
    stored = gate.baseline.benchmarks if gate.baseline else {}
    for name in sorted({*stored, *state.reference_benchmarks}):
        outcome = outcomes.get(name)
        if (ran := outcomes.get(apps.case_id(file_of(name)))) in (*FAILING, "known-failure"):
            outcome = outcome or ran  # an application that fails is not timed
        if name in timed or outcome == "known-failure":
            continue
        if name not in stored and outcome == "skipped" and state.evidence[name].untimed:
            continue  # the reference does not time it either
        vanished = state.staged.roots and would_have_found(run, plan, name, stored.get(name))
        if outcome or name in state.reference_benchmarks or vanished:
            yield Benchmark(name, "missing", reason=_why_missing(outcome))


def _why_missing(outcome: str | None) -> str:
    if outcome is None:
        return "no test has this id now; if it was renamed or removed, record the baseline again"
    if outcome in FAILING:
        return "its own check failed"
    return "its test timed nothing" if outcome in ("passed", "flaky") else f"its test was {outcome}"


def _located(benchmark: Benchmark, state: RunState, reproducer: Reproducer) -> Benchmark:
    """Add its suite, the nodes that timed it, and the command that times it again."""
    if (case := state.cases.get(benchmark.id)) is None:
        return benchmark
    nodes = (state.workers[attempt.worker].mask.get(NODE_VARIABLE) for attempt in case.attempts)
    node = ",".join(dict.fromkeys(filter(None, nodes)))
    return replace(
        benchmark, suite=case.suite, node=node, reproduce=reproducer.timing_command(case.id)
    )


def _figures(run: Path) -> list[str]:
    """What the suites measured, a sentence each."""
    files = sorted((run / FIGURES).glob("*.txt"))
    return [scrub(file.read_text(encoding="utf-8", errors="replace")).strip() for file in files]
