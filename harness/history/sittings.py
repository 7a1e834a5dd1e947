"""What earlier runs have timed of a baseline's kept stack."""

from collections import defaultdict

from harness.gate.baseline import Baseline, BaselineEntry, Sitting, node_key
from harness.gate.past import EarlierSittings, side_of
from harness.history.store import ANY_PURPOSE, History, Query
from harness.results.changes import driver_changes
from harness.results.records import Measure
from harness.results.run import Benchmark, Run, load_timings
from harness.shared.fingerprint import Fingerprint
from harness.util.times import utc

RUNS_READ = 30
"""So many of the first runs after a recording are read, and so many of the last. The first keep a
slow drift of the machine from moving the level; it shows as variation instead."""


def read_sittings(
    history: History, baseline: Baseline, stack: Fingerprint, started: str
) -> EarlierSittings:
    """The sittings of the runs that began before `started`, the start of a run of `stack`."""
    names = {
        name: {entry.recording, *(sitting.run for sitting in entry.earlier)}
        for name, entry in baseline.benchmarks.items()
    }
    recordings = set().union(*names.values())
    query = Query(stack.backend, stack.hardware, before=utc(started), purposes=ANY_PURPOSE)
    runs = [
        past
        for past in reversed(history.find(query))
        if past.head.kept_pairs
        and past.head.purpose != "pull request"
        and not recordings.isdisjoint(past.head.baseline_runs)
    ]
    unchanged, upgraded = defaultdict(list), defaultdict(list)
    for past in [*runs[:RUNS_READ], *runs[RUNS_READ:][-RUNS_READ:]]:
        run = past.head
        with history.noting_damage(past.folder):
            for benchmark in load_timings(past.folder):
                entry = baseline.benchmarks.get(benchmark.id)
                if not entry or names[benchmark.id].isdisjoint(run.baseline_runs):
                    continue
                if not _timed_kept_stack(benchmark, run, entry):
                    continue
                node = node_key(benchmark.node or run.stack.host)
                kept = side_of(benchmark.pairs, kept=True)
                sitting = Sitting(run.id, utc(run.started), node, kept)
                if not (run.outside_changes or benchmark.outside):
                    unchanged[benchmark.id].append(sitting)
                elif not driver_changes(run.stack, stack) and driver_changes(
                    baseline.recordings[entry.recording].stack, stack
                ):
                    upgraded[benchmark.id].append(sitting)
    return EarlierSittings(node_key(stack.host), utc(started), dict(unchanged), dict(upgraded))


def _timed_kept_stack(benchmark: Benchmark, run: Run, entry: BaselineEntry) -> bool:
    """Whether its pairs were with the kept stack, running the source that the baseline timed."""
    factors = {factor.name for factor in benchmark.factors}
    with_kept = not run.against or Measure.STACK_AND_SOURCE in factors
    same_source = all(
        entry.sources.get(file, now) == now for file, now in benchmark.sources.items()
    )
    return with_kept and same_source and len(benchmark.pairs) > 1
