"""The run record, results.json: the only thing that reports, history and tickets read."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from harness.errors import InputError
from harness.files import read_json, write_text
from harness.schema import check_format, dump, load_stored

FORMAT = 1

_HEAD_BYTES = 1 << 16
_FIX = "Restore it, or write it anew with `harness run --resume`."

Verdict = Literal["pass", "fail", "undecided"]
Outcome = Literal[
    "passed", "failed", "crashed", "timeout", "flaky", "skipped", "known-failure", "not-run"
]
TimingVerdict = Literal["pass", "improved", "regression", "inconclusive", "new", "missing"]

FAILING = frozenset({"failed", "crashed", "timeout"})
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "undecided": 3}
DECISIONS: dict[Verdict, str] = {"pass": "accept", "fail": "reject", "undecided": "undecided"}


def _positive(value: Any) -> Any:
    if type(value) in (int, float) and value <= 0:
        raise ValueError("must be above zero")
    return value


Positive = Annotated[float, _positive]


@dataclass
class Fingerprint:
    """What was under test. Fields stay empty where the stack did not start or did not say."""

    name: str = ""
    backend: str = ""
    platform: str = ""
    """What JAX_PLATFORMS calls the backend in this stack."""
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    plugin: dict[str, str] = field(default_factory=dict)
    driver: dict[str, str] = field(default_factory=dict)
    toolkit: dict[str, str] = field(default_factory=dict)
    devices: list[str] = field(default_factory=list)
    hardware: str = ""
    """What one device is. Baselines are kept under it."""
    env: dict[str, str] = field(default_factory=dict)
    x64: bool = False
    jax_digest: str = ""
    jax_modified: list[str] = field(default_factory=list)
    """Files of jax that differ from what was installed."""
    installed: dict[str, str] = field(default_factory=dict)
    """The wheels laid over the stack for this run, with their digests."""
    host: str = ""


@dataclass(slots=True)
class Case:
    id: str
    outcome: Outcome
    duration: float = 0.0
    message: str = ""
    suite: str = ""
    note: str = ""
    """How the outcome was reached, or the reason of a known failure."""
    log: str = ""
    """The traceback, stack dump and output, as a path inside the run's folder."""
    reproduce: str = ""
    device: str = ""
    """The mask that its worker had, if the run was spread over devices."""
    node: str = ""
    """The cluster's node that ran it. Empty in a local run."""
    unconfirmed: bool = False
    """It failed once, and the run stopped before it was tried again."""
    inherited: bool = False
    """The base run fails the same way, so this does not decide the verdict."""


@dataclass
class Sample:
    """One process's timing of one benchmark, and the state of the machine around it."""

    seconds: Positive
    host: Positive
    """Seconds that a fixed workload took on the host's cores."""
    load: float = 0.0
    """The share of those cores that other processes used."""
    clock: Positive | None = None
    """The GPU's clock in MHz."""
    throttled: bool = False
    compile_seconds: float | None = None
    peak_bytes: int | None = None


@dataclass
class Pair:
    """One benchmark in two fresh processes, one in each stack."""

    seconds: Positive
    reference_seconds: Positive
    error: float = 0.0
    """The standard error that the rounds leave in the log of their ratio."""
    rounds: int = 1
    cores: int = 0
    """How many cores each side had."""
    live: bool = True
    """False if one whole process followed the other, for want of room for both."""
    compile_seconds: float | None = None
    reference_compile_seconds: float | None = None
    peak_bytes: int | None = None
    reference_peak_bytes: int | None = None


@dataclass
class Cost:
    """The verdict on a benchmark's compile time or peak memory."""

    name: str
    verdict: TimingVerdict
    ratio: float
    low: float
    high: float
    threshold: float


@dataclass
class Benchmark:
    id: str
    verdict: TimingVerdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""
    suite: str = ""
    size: str = ""
    """The model size, if its test asks for one."""
    threshold: float = 0.0
    advisory: bool = False
    seconds: Positive | None = None
    reference_seconds: Positive | None = None
    throughput: float | None = None
    """In `unit` per second."""
    unit: str = ""
    method: Literal["", "stored", "paired"] = ""
    more_seconds: float | None = None
    """How much more measuring would settle an inconclusive verdict."""
    costs: list[Cost] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    node: str = ""
    """The cluster's node that timed it; several, joined by commas, if the run had to move."""
    reproduce: str = ""
    inherited: bool = False

    @property
    def decides(self) -> bool:
        return not (self.advisory or self.inherited)


@dataclass
class SuiteRecord:
    name: str
    paths: list[str] = field(default_factory=list)
    """What was asked of it, as the starts of case ids."""
    source: dict[str, str] = field(default_factory=dict)
    unavailable: str = ""
    optional: bool = False


@dataclass
class Loss:
    """A test that used to pass."""

    id: str
    now: Literal["skipped", "gone"]
    passed_in: str
    passed_at: str
    reason: str = ""


@dataclass
class Upgrade:
    """How the new stack's outcomes differ from the old one's, as lists of case ids."""

    old: Fingerprint
    old_run: str
    changes: list[str]
    partial: bool = False
    """The old stack's run stopped early, or did not reach the tests that fail."""
    newly_broken: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    """They fail, and the old stack skipped them or has no outcome for them."""
    already_broken: list[str] = field(default_factory=list)
    newly_known: list[str] = field(default_factory=list)
    """They passed, and are now known failures."""
    fixed: list[str] = field(default_factory=list)


@dataclass
class Request:
    """What a run was asked to do. `--resume` goes on with the same."""

    targets: list[str]
    backend: str = "auto"
    stack: str = "default"
    against: str = ""
    keyword: str = ""
    jobs: int = 1
    site: str = ""
    size: str = ""
    seed: int = 0
    draw: int = 0
    """The seed of whatever is to be fresh in each run, if `seed` is 0."""
    kept: str = ""
    """The folder for what suites keep from run to run, if not the usual one."""
    strict: bool = False
    benchmarks_only: bool = False
    install: list[str] = field(default_factory=list)
    commit: str = ""
    base: str = ""
    role: Literal["", "upgrade", "old"] = ""
    """An upgrade's old stack is `against`, whose own run has the role `old`; or is `recorded`."""
    recorded: str = ""
    config: str = ""
    cwd: str = ""


@dataclass(kw_only=True)
class Run:
    format: int = FORMAT
    verdict: Verdict
    reasons: list[str] = field(default_factory=list)
    """Why the verdict is not `pass`."""
    notes: list[str] = field(default_factory=list)
    """What the reader should know, though it does not decide the verdict."""
    stopped: str = ""
    """Why the run ended before its plan did."""
    id: str = ""
    started: str = ""
    duration: float = 0.0
    request: Request = field(default_factory=lambda: Request([]))
    size: str = ""
    stack: Fingerprint
    base: str = ""
    """The id of the run whose faults this one is not blamed for."""
    baseline: str = ""
    stack_changes: list[str] = field(default_factory=list)
    """Since the baseline was recorded."""
    against: Fingerprint | None = None
    against_changes: list[str] = field(default_factory=list)
    """From the reference stack to this one."""
    previous: str = ""
    """The id of the last run like this one."""
    previous_changes: list[str] = field(default_factory=list)
    driver_changes: list[str] = field(default_factory=list)
    suites: list[SuiteRecord] = field(default_factory=list)
    benchmarks: list[Benchmark]
    upgrade: Upgrade | None = None
    lost: list[Loss] = field(default_factory=list)
    """Those whose loss nobody has accepted."""
    new_faults: list[str] = field(default_factory=list)
    """After a change of driver, the ids that had no fault before it."""
    primitives: dict[str, list[str]] = field(default_factory=dict)
    """For each of JAX's primitives, the dtypes at which a passing test compiled it."""
    cases: list[Case]

    def counts(self) -> Counter[str]:
        return Counter(case.outcome for case in self.cases)


def process_seconds(benchmark: Benchmark, run: Run) -> tuple[list[float], int]:
    """Each process's time for a benchmark that was timed, and the cores it was pinned to, or 0."""
    if benchmark.samples or not benchmark.pairs:
        return [sample.seconds for sample in benchmark.samples] or [benchmark.seconds or 0.0], 0
    cores = benchmark.pairs[0].cores if run.stack.backend == "cpu" else 0
    return [pair.seconds for pair in benchmark.pairs], cores


def folder_of(run: Path) -> Path:
    """A run can be named by its results.json too."""
    return (run.parent if run.is_file() else run).resolve()


def save_run(run: Run, folder: Path) -> None:
    """Write results.json, a case to a line so that grep and diff work on it."""
    head = json.dumps({**dump(run), "cases": []}, default=dump, indent=1, allow_nan=False)
    cases = ",\n".join("  " + json.dumps(dump(case)) for case in run.cases)
    write_text(folder / "results.json", head.removesuffix("]\n}") + f"\n{cases}\n ]\n}}\n")


def load_run(folder: Path) -> Run:
    """Read a run from its folder, or from the path of its results.json."""
    file = folder if folder.is_file() else folder / "results.json"
    if not file.is_file():
        if (folder / "journal.jsonl").is_file():
            raise InputError(f"{folder} has not finished. Use `harness run --resume {folder}`.")
        raise InputError(f"{folder} holds no results.json. Name a run's own folder in reports/.")
    return _loaded(read_json(file, _FIX), file)


def load_head(file: Path) -> Run:
    """A run without its benchmarks and all that `save_run` writes after them, which is most."""
    try:
        with file.open("rb") as stream:
            start, found, _ = stream.read(_HEAD_BYTES).partition(b',\n "benchmarks": ')
        data = json.loads(start + b"}") if found else None
    except (OSError, ValueError):
        data = None
    if isinstance(data, dict) and "stack" in data:
        return _loaded({**data, "benchmarks": [], "cases": []}, file)
    return load_run(file)


def _loaded(data: object, file: Path) -> Run:
    check_format(data, FORMAT, file, _FIX)
    assert isinstance(data, dict)
    if cases := _as_written(data.get("cases")):
        return replace(load_stored(Run, {**data, "cases": []}, file, _FIX), cases=cases)
    return load_stored(Run, data, file, _FIX)


def _as_written(cases: object) -> list[Case]:
    """The cases, if each is just as this release writes it: ten times faster than the schema."""
    blank = dump(Case("", "passed"))
    names, kinds, outcomes = list(blank), list(map(type, blank.values())), get_args(Outcome)
    if isinstance(cases, list) and all(
        type(case) is dict
        and list(case) == names
        and list(map(type, case.values())) == kinds
        and case["outcome"] in outcomes
        and math.isfinite(case["duration"])
        for case in cases
    ):
        return [Case(*case.values()) for case in cases]
    return []
