"""The fourth step of a run: holds it to the gate and to other runs, and gives the verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from harness.analysis.diff import diff
from harness.analysis.errors import bound_for
from harness.analysis.inherited import with_inherited
from harness.analysis.known import KnownFailures
from harness.analysis.losses import find_losses, losses_since_base
from harness.analysis.upgrade import compare_with_old, upgrade_gaps
from harness.analysis.verdict import with_verdict
from harness.config.settings import Config
from harness.gate.advice import OVERLOADED
from harness.gate.baseline import baseline_path
from harness.gate.evidence import Evidence
from harness.gate.rules import Gate
from harness.history.lost_tests import unaccepted
from harness.history.store import ANY_PURPOSE, History, PastRun, Query, earlier_than
from harness.results.changes import driver_changes, stack_changes
from harness.results.records import Measure
from harness.results.run import FAILING, UPGRADE_HALVES, Run
from harness.shared import apps, captures
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import Scopes
from harness.util.credentials import MASK, is_harmless
from harness.util.files import shown
from harness.util.formatting import count
from harness.util.text import first_lines
from harness.workflows.inputs import Criteria, Inputs
from harness.workflows.record import Unassessed

MAX_NAMED = 5
MAX_EARLIER_RUNS = 10
"""How far back a test's last pass is looked for, past runs that did not reach it."""


def assess(unassessed: Unassessed, inputs: Inputs, criteria: Criteria, folder: Path) -> Run:
    """Return the finished run. `folder` is its own."""
    run = _gated(unassessed, inputs.config, criteria.gate)
    gaps = list(unassessed.gaps)
    if inputs.base:
        run = with_inherited(run, inputs.base)
    if inputs.old:
        run = compare_with_old(run, inputs.old)
        gaps += upgrade_gaps(run, inputs.old)
    elif run.purpose == "upgrade" and not run.stopped:
        gaps.append("The old stack has not run yet. Go on with `harness run --resume`.")
    elif run.purpose not in UPGRADE_HALVES and run.stack.python:  # it could be probed
        run = _compared_with_earlier(run, inputs, criteria, folder)
    lost = unaccepted(
        run.lost, criteria.accepted_losses, candidate=run.purpose in ("pull request", "upgrade")
    )
    pinned = [*_pinned_only(run, criteria.gate), *_no_free_cores(unassessed.evidence)]
    notes = [*run.notes, *_not_replayed(run), *_unbounded(run, criteria.known), *pinned]
    unchecked = [*run.unchecked, "threading"] if pinned else run.unchecked
    run = replace(run, lost=lost, notes=notes, unchecked=unchecked)
    doubts = [
        f"{shown(Path(file))} changed during the run. Start a new one."
        for file in unassessed.edited
    ]
    doubts += [*_no_longer_staged(run, inputs, criteria, folder), *_ungated(run, inputs, criteria)]
    return with_verdict(run, gaps, doubts=doubts, flaky_fails=inputs.plan.flaky_fails)


def _no_longer_staged(run: Run, inputs: Inputs, criteria: Criteria, folder: Path) -> Iterator[str]:
    """A doubt for each suite that a tier calls optional, if it ran before and is missing now."""
    lacking = [suite for suite in run.suites if suite.unavailable and suite.optional]
    for suite in (s for s in lacking if not inputs.config.suites.get(s.name, s).optional):
        earlier = History.of(run.request, folder).find(Query(purposes=ANY_PURPOSE))
        runs = [*(past.head for past in earlier), *filter(None, [inputs.base])]
        listed = (case.id for passes in criteria.passes for case in passes.cases)
        if any(s.name == suite.name and s.source for r in runs for s in r.suites) or any(
            map(Scopes(suite.paths).hold, listed)
        ):
            yield f"Suite '{suite.name}' has run before, and could not be staged this time."


def _ungated(run: Run, inputs: Inputs, criteria: Criteria) -> Iterator[str]:
    """A doubt if benchmarks went ungated although the project has baselines for other hardware."""
    request, gate = run.request, criteria.gate
    if gate.baseline or gate.against or not request.use_baseline or inputs.request.has_quota:
        return
    others = sorted(inputs.config.baselines.glob("*.json"))
    if others and any(b.verdict == "new" and b.decides for b in run.benchmarks):
        yield (
            f"The project has baselines, such as {others[0].name}, but none for "
            f"{run.stack.backend} on {run.stack.hardware}. Record one, or give --no-baseline."
        )


def _pinned_only(run: Run, gate: Gate) -> Iterator[str]:
    pinned = [b for b in run.benchmarks if b.method == "stored" and b.samples[0].cores]
    if gate.all_cores and (unchecked := [b for b in pinned if not b.factors]):
        yield (
            f"A loss of threading could go unnoticed in {count(len(unchecked), 'benchmark')}, "
            "whose stored timings are pinned. Keep the baseline's stack, or give --against."
        )


def _no_free_cores(evidence: Mapping[str, Evidence]) -> Iterator[str]:
    """A note if the machine was too busy for a loss of threading to show."""
    pairs = (found.pairs.get(Measure.ALL_CORES) for found in evidence.values())
    if busy := sum(min(pair.queue for pair in own) > OVERLOADED for own in pairs if own):
        yield (
            f"A loss of threading could go unnoticed in {count(busy, 'benchmark')}, because other "
            "processes kept the machine's cores busy."
        )


def _not_replayed(run: Run) -> Iterator[str]:
    skipped = [
        c for c in run.cases if c.outcome == "skipped" and f"{captures.INDEX}::program[" in c.id
    ]
    yield from (f"{case.id}: {case.message}" for case in skipped[:MAX_NAMED])
    if more := len(skipped[MAX_NAMED:]):
        yield f"{count(more, 'more captured program')} could not be replayed."


def _unbounded(run: Run, known: KnownFailures) -> Iterator[str]:
    if cases := known.unbounded(run.cases):
        yield (
            f"{count(len(cases), 'known failure')} would stay excused however wrong the values "
            f"became. Give each entry a bound, such as `max_difference = "
            f"{bound_for(cases[0].message)}` for {cases[0].id}."
        )


def _gated(unassessed: Unassessed, config: Config, gate: Gate) -> Run:
    """Give each benchmark its verdict, and say what it was compared with."""
    run, evidence = unassessed.run, unassessed.evidence
    benchmarks, (verdicts, tier) = [], gate.judge_all(evidence)
    for found in run.benchmarks:
        judged = verdicts.get(found.id) or gate.missing(found.id, found.reason)
        if run.request.compile_for or apps.is_compile_phase(found.id):
            judged = replace(judged, quantity="compile time")
        benchmarks.append(
            replace(judged, suite=found.suite, node=found.node, reproduce=found.reproduce)
        )
    run = replace(run, benchmarks=benchmarks, tier_timing=tier)
    if gate.against:
        differences = [
            *stack_changes(gate.against, run.stack),
            *_declared(config, run, gate.against),
        ]
        run = replace(run, against=gate.against, against_changes=differences)
    if gate.baseline is None:
        return run
    recordings = gate.baseline.recordings
    entries = filter(None, (gate.stored(benchmark.id) for benchmark in benchmarks))
    used = dict.fromkeys(entry.recording for entry in entries) or list(recordings)[-1:]
    name = shown(baseline_path(config, run.stack), config.root)
    if run.request.recorded:
        name = " and ".join(f"run {key}" for key in used)
    changes = (line for key in used for line in stack_changes(recordings[key].stack, run.stack))
    kept = [
        b.id
        for b in benchmarks
        if b.pairs and b.id in evidence and gate.uses_kept(b.id, evidence[b.id])
    ]
    outside = (change for name in kept for change in evidence[name].outside_changes)
    return replace(
        run,
        baseline=name,
        baseline_runs=list(used),
        stack_changes=list(dict.fromkeys(changes)),
        kept_pairs=bool(kept),
        outside_changes=list(dict.fromkeys(outside)),
    )


def _declared(config: Config, run: Run, reference: Fingerprint) -> Iterator[str]:
    """The differences between two stacks' `env` tables that their fingerprints leave out."""
    old, new = (config.stack(name).env for name in (run.request.against, run.request.stack))
    for name in sorted({*old, *new} - {*reference.env, *run.stack.env}):
        if old.get(name) != new.get(name):
            values = (env.get(name, "none") for env in (old, new))
            was, now = (v if v == "none" or is_harmless(name, v) else MASK for v in values)
            yield f"${name}: {was} -> {now}"


def _compared_with_earlier(run: Run, inputs: Inputs, criteria: Criteria, folder: Path) -> Run:
    """Add the lost tests, and what changed in the stack since the last run like this one."""
    store = History.of(run.request, folder)
    baseline = criteria.gate.baseline
    same_stack = replace(earlier_than(run, folder), stack_name=run.stack.name)
    series = store.find(replace(same_stack, series=run.series))
    unreadable = set(store.damaged)
    if inputs.base and not run.request.benchmarks_only:
        run = replace(run, lost=losses_since_base(run, inputs.base))
    elif not run.request.benchmarks_only:
        alike = [past for past in series if past.head.request.seed == run.request.seed]
        earlier = (whole for _, whole in store.load(alike[:MAX_EARLIER_RUNS]))
        lost = [loss for listed in criteria.passes for loss in losses_since_base(run, listed)]
        latest = {loss.id: loss for loss in (*lost, *find_losses(run, earlier))}
        run = replace(run, lost=[latest[name] for name in sorted(latest)])
    # Each tier reports a change once, so that its own new failures are laid to it.
    if previous := _previous(series, run) or _previous(store.find(same_stack), run):
        run = _since_previous(run, previous, store)
    elif baseline and baseline.recordings:
        newest = max(baseline.recordings.values(), key=lambda recording: recording.date)
        if drivers := driver_changes(newest.stack, run.stack):
            run = replace(run, driver_changes=drivers, new_faults=diff(None, run).new_faults)
    damaged = [path.name for path in store.damaged if path not in unreadable]
    notes = [f"The earlier run {name} is damaged, and was passed over." for name in damaged]
    return replace(run, notes=[*run.notes, *notes])


def _since_previous(run: Run, previous: PastRun, store: History) -> Run:
    """Add what changed in the stack, the faults that came with a new driver, and a note on the
    tests that have stopped failing for no visible reason."""
    old = previous.head
    run = replace(run, previous=old.id, previous_changes=stack_changes(old.stack, run.stack))
    drivers = driver_changes(old.stack, run.stack)
    if not drivers and (run.previous_changes or old.verdict != "fail"):
        return run
    found = diff(next((whole for _, whole in store.load([previous])), None), run)
    if drivers:
        return replace(run, driver_changes=drivers, new_faults=found.new_faults)
    if mended := [n for n in found.changed(FAILING, ["passed"]) if not run.searches.role(n)]:
        note = (
            f"{count(len(mended), 'test')} failed in {old.id} and passed now, on the same stack. "
            "Unless the source or data was edited, the fault comes and goes: "
            f"{', '.join(first_lines(mended, MAX_NAMED, 'and {} more'))}"
        )
        return replace(run, notes=[*run.notes, note])
    return run


def _previous(runs: list[PastRun], run: Run) -> PastRun | None:
    """The last that ran to its end; on this host if any did, since hosts are upgraded in turn."""
    finished = [past for past in runs if not past.head.stopped]
    here = [past for past in finished if past.head.stack.host == run.stack.host]
    return next(iter(here or finished), None)
