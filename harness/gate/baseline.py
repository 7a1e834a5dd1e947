"""Baselines: reviewed reference timings, one diffable file for each backend and hardware."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.config.settings import Config
from harness.results.changes import stack_changes
from harness.results.kept import KeptStack
from harness.results.run import Benchmark, Run, Sample
from harness.shared.apps import case_id
from harness.shared.fingerprint import Fingerprint
from harness.shared.outputs import ExpectedResults
from harness.util.errors import InputError
from harness.util.files import locked, write_text
from harness.util.times import utc
from harness.util.validation import read_stored

FORMAT = 3
"""In format 2, a kept stack has its set-up lines and all its variables. Format 1 has no kept stack,
and every sample was taken by the method `trimmed`."""
MIN_PROCESSES = 3

_FIX = "Restore it from version control, or delete it and run `harness baseline record`."


@dataclass(frozen=True)
class Recording:
    date: str
    reason: str
    stack: Fingerprint
    kept: KeptStack | None = None
    results: dict[str, ExpectedResults] = field(default_factory=dict)
    """What each application gave, and what each benchmark returned, by the id of its case."""


@dataclass(frozen=True)
class Sitting:
    """The processes that timed a benchmark on one node at one time."""

    run: str
    date: str
    node: str
    """As `node_key` gives it."""
    samples: list[Sample]


def node_key(host: str) -> str:
    """What tells a node from the others without naming it, since baselines are published."""
    return hashlib.sha256(host.partition(".")[0].lower().encode()).hexdigest()[:8] if host else ""


@dataclass(frozen=True)
class BaselineEntry:
    recording: str
    """A key of the baseline's recordings: the id of the run that measured it."""
    samples: list[Sample]
    size: str = ""
    sources: dict[str, str] = field(default_factory=dict)
    """The digest of each of the suite's files that the benchmark imported."""
    weights: list[float] = field(default_factory=list)
    """The fit of the samples to their controls."""
    suite: str = ""
    node: str = ""
    earlier: list[Sitting] = field(default_factory=list)
    """The sittings of earlier recordings of the same stack and source, oldest first."""

    @property
    def cores(self) -> int:
        """How many cores its samples were pinned to, or 0. New samples get the same."""
        return self.samples[0].cores


def entry_of(benchmark: Benchmark, run: Run) -> BaselineEntry:
    b, node = benchmark, node_key(benchmark.node or run.stack.host)
    return BaselineEntry(run.id, b.samples, b.size, b.sources, b.weights, b.suite, node)


@dataclass(frozen=True)
class Baseline:
    format: int
    recordings: dict[str, Recording]
    benchmarks: dict[str, BaselineEntry]

    def sittings(self, name: str) -> list[Sitting]:
        """All of a benchmark's, oldest first."""
        entry = self.benchmarks[name]
        recording = self.recordings.get(entry.recording)
        last = Sitting(
            entry.recording, recording.date if recording else "", entry.node, entry.samples
        )
        return [*entry.earlier, last]

    def results_of(self, case: str) -> ExpectedResults | None:
        return next((r.results[case] for r in self.recordings.values() if case in r.results), None)

    def without_other_commands(self, commands: Mapping[str, str]) -> "Baseline":
        """Leave out each of these applications that was recorded with another command."""
        others = {
            name
            for name, command in commands.items()
            if (recorded := self.results_of(case_id(name))) and recorded.command != command
        }
        return replace(
            self, benchmarks={n: e for n, e in self.benchmarks.items() if e.suite not in others}
        )


def hardware_path(config: Config, stack: Fingerprint) -> Path:
    """The file of the first baseline for a stack's backend and hardware."""
    label = re.sub(r"\((r|tm)\)", "", (config.gate.machine or stack.hardware).lower())
    slug = re.sub(r"[^\w.]+", "-", label).strip("-.")
    own = stack.name in config.stacks and config.stacks[stack.name].own_baseline
    start = re.sub(r"[^\w.-]+", "-", stack.name) + "@" if own else ""
    return config.baselines / f"{start}{stack.backend}-{slug}.json"


def baseline_path(config: Config, stack: Fingerprint) -> Path:
    """A stack's baseline file. If its hardware's is for the other precision, it has its own."""
    first = hardware_path(config, stack)
    own = first.with_suffix(".x64.json" if stack.x64 else ".x32.json")
    if own.exists():
        return own
    recordings = baseline.recordings.values() if (baseline := load_baseline(first)) else ()
    return own if {recording.stack.x64 for recording in recordings} == {not stack.x64} else first


def baseline_for(config: Config, stack: Fingerprint) -> Baseline | None:
    """A stack's baseline, with only the benchmarks that were recorded at its precision."""
    if (baseline := load_baseline(baseline_path(config, stack))) is None:
        return None
    fitting = {
        name: entry
        for name, entry in baseline.benchmarks.items()
        if baseline.recordings[entry.recording].stack.x64 == stack.x64
    }
    recordings = {
        key: found if found.stack.x64 == stack.x64 else replace(found, results={})
        for key, found in baseline.recordings.items()
    }
    return replace(baseline, recordings=recordings, benchmarks=fitting)


def nearest_baselines(config: Config, stack: Fingerprint) -> dict[Path, Baseline]:
    """The baselines at either precision; and if there are none, those of the same model with other
    cores or another share of a card."""
    first = hardware_path(config, stack)
    files = [first.with_suffix(suffix) for suffix in (".json", ".x32.json", ".x64.json")]
    found = {file: baseline for file in files if (baseline := load_baseline(file))}
    if found or config.gate.machine:
        return found
    model = stack.hardware.partition(",")[0]
    pattern = hardware_path(config, replace(stack, hardware=model)).stem + "*.json"
    return {
        file: baseline
        for file in sorted(config.baselines.glob(pattern))
        if (baseline := load_baseline(file))
        and any(r.stack.hardware.partition(",")[0] == model for r in baseline.recordings.values())
    }


def all_baselines(config: Config) -> dict[Path, Baseline]:
    files = sorted(config.baselines.glob("*.json"))
    return {file: baseline for file in files if (baseline := load_baseline(file))}


def load_baseline(path: Path) -> Baseline | None:
    """Read a baseline, or return None if there is no such file. Raises InputError if damaged."""
    if path.parent.exists() and not path.parent.is_dir():
        raise InputError(f"{path.parent} is not a folder. Correct `baselines` in harness.toml.")
    if not path.exists() and not path.is_symlink():
        return None
    baseline = read_stored(Baseline, path, FORMAT, _FIX)
    for name, reference in baseline.benchmarks.items():
        if len(reference.samples) < MIN_PROCESSES:
            raise InputError(f"{path} is damaged: {name} has under {MIN_PROCESSES} samples. {_FIX}")
        if reference.recording not in baseline.recordings:
            raise InputError(f"{path} is damaged: {name} names no recording in it. {_FIX}")
        if any(len(sitting.samples) < MIN_PROCESSES for sitting in reference.earlier):
            raise InputError(f"{path} is damaged: {name} has a sitting of too few samples. {_FIX}")
        earlier = (sample for sitting in reference.earlier for sample in sitting.samples)
        if len({sample.cores for sample in (*reference.samples, *earlier)}) > 1:
            raise InputError(f"{path} is damaged: {name} has samples on unlike cores. {_FIX}")
    return baseline


def update_baseline(
    path: Path,
    run_id: str,
    recording: Recording,
    entries: Callable[[Baseline], dict[str, BaselineEntry]],
    vanished: Callable[[str, BaselineEntry], bool],
) -> list[str]:
    """Store the `entries` that follow from the present baseline, and keep the others.

    Drops and returns those that have vanished.
    """
    with locked(path):
        old = load_baseline(path) or Baseline(FORMAT, {}, benchmarks={})
        new = entries(old)
        dropped = [n for n, entry in old.benchmarks.items() if n not in new and vanished(n, entry)]
        benchmarks = {name: ref for name, ref in old.benchmarks.items() if name not in dropped}
        benchmarks |= new
        used = {reference.recording for reference in benchmarks.values()}
        # A case's results are those of the last recording that has any, until it is dropped.
        gone = {*recording.results, *dropped}
        gone |= {
            case_id(old.benchmarks[name].suite) for name in dropped if name.endswith("::total")
        }
        recordings = {
            key: replace(found, results={c: r for c, r in found.results.items() if c not in gone})
            for key, found in old.recordings.items()
        } | {run_id: recording}
        recordings = {k: v for k, v in recordings.items() if k in used or v.results}
        if new or dropped or recording.results:
            baseline = Baseline(FORMAT, recordings, benchmarks=dict(sorted(benchmarks.items())))
            write_text(path, _render(baseline))
    return dropped


def _render(baseline: Baseline) -> str:
    """JSON with a sample to a line, so that a review shows what moved."""
    text = json.dumps(baseline, default=vars, indent=2)
    sample = re.compile(r'\{\n +"seconds": [^"{}][^{}]*\}|\[(\n +-?\d[^\n"]*)+\n +\]')
    return sample.sub(lambda match: json.dumps(json.loads(match[0])), text) + "\n"


def timings_before(old: Run, stored: Baseline | None, new: Fingerprint) -> Baseline:
    """The old run's timings, or the baseline's where those are better or all that there is."""
    recordings = {old.id: Recording(old.started, "", old.stack)}
    if (old.stack.hardware, old.stack.x64) != (new.hardware, new.x64):
        return Baseline(FORMAT, recordings, {})
    benchmarks = {b.id: entry_of(b, old) for b in old.benchmarks if len(b.samples) >= MIN_PROCESSES}
    if stored:
        # One from after the old run may hold the very change that is looked for.
        later = {
            key
            for key, found in stored.recordings.items()
            if stack_changes(found.stack, old.stack) and utc(found.date) >= utc(old.started)
        }
        recordings |= {k: v for k, v in stored.recordings.items() if k not in later}
        for name, reference in stored.benchmarks.items():
            recording = stored.recordings[reference.recording]
            same = not stack_changes(recording.stack, old.stack)
            if reference.recording in later:
                continue
            own = benchmarks.get(name)
            if own is None or (
                same and (recording.kept or len(reference.samples) > len(own.samples))
            ):
                benchmarks[name] = reference
    return Baseline(FORMAT, recordings, benchmarks)
