"""The run record, results.json: the only thing that reports, history and tickets read."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from harness.results.explanation import Explanation
from harness.results.folder import JOURNAL, RESULTS
from harness.results.kept import KeptStack, NotKept
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import exit_id, file_of, within
from harness.shared.messages import Method, Outcome
from harness.shared.outputs import ExpectedResults, Output
from harness.shared.searches import Searches, SearchRole
from harness.util.errors import InputError
from harness.util.files import write_text
from harness.util.formatting import count
from harness.util.validation import check_format, load_stored, read_stored

FORMAT = 1

_HEAD_BYTES = 1 << 16
_FIX = "Restore it, or write it anew with `harness run --resume`."

Verdict = Literal["pass", "fail", "undecided"]
TimingVerdict = Literal["pass", "improved", "regression", "inconclusive", "new", "missing"]

Purpose = Literal["routine", "pull request", "experiment", "upgrade", "old stack", "recording"]
UPGRADE_HALVES: tuple[Purpose, ...] = ("upgrade", "old stack")

FAILING = frozenset({"failed", "crashed", "timeout"})
FAILING_OR_FLAKY = FAILING | {"flaky"}
PASSING_TIMINGS = ("pass", "improved")
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "undecided": 3}
DECISIONS: dict[Verdict, str] = {"pass": "accept", "fail": "reject", "undecided": "undecided"}


Positive = Annotated[float, Field(gt=0)]


@dataclass(frozen=True)
class Turn:
    """When a test last ran on this stack. All is empty if it never has."""

    run: str = ""
    date: str = ""
    passed: bool = False


@dataclass(frozen=True)
class Share:
    """What a run with a limit on its time, or with a sample of a suite, has covered."""

    ran: int
    tests: int
    """Those that are known: the `unseen_files` have never been collected."""
    fraction: float
    """`ran` over `tests`; or with unseen files, a guess from their expected time."""
    unseen_files: int = 0
    never_run: int = 0
    oldest: str = ""
    """The date of the oldest result, among the tests that wait and have one."""
    runs: int = 0
    """How many runs like this one it takes to run them all, or 0 if no later run will."""


@dataclass(frozen=True)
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
    cause: Explanation | None = None
    operation: str = ""
    dtypes: list[str] = field(default_factory=list)
    """What its `operation` marker says that it checks."""
    other_errors: list[str] = field(default_factory=list)
    """Beside `message`: those of its other subtests, phases and attempts."""
    rate: tuple[int, int] | None = None
    """If it fails only sometimes: in how many attempts it did, of how many."""
    unreviewed: bool = False
    """It is a known failure only by the list that comes with the harness."""
    waiting: Turn | None = None
    """It is `not-run` only because it waits for its turn. Its duration is that of its last."""
    after_others: bool = False
    """It fails only after the tests that came before it."""
    undecided: bool = False
    """It is a finding that nothing shows to be new, so it cannot fail the run."""
    outputs: list[Output] = field(default_factory=list)
    """What an application wrote and printed, or a benchmark returned. The worst come first."""
    oracle: str = ""
    """What those were compared with, in words."""
    judged_by: str = ""
    """How they were found to be the same."""
    unjudged: str = ""
    """Why its results are neither shown to be the same nor to have changed."""
    underlying: Outcome | None = None
    """How it failed, if its outcome is `flaky`, `known-failure` or `existing`, or it fails only
    `after_others`: `failed`, `crashed` or `timeout`. `not-run` for a known `run = false`."""

    @property
    def decides(self) -> bool:
        """Whether a failure of it would fail the run."""
        return not (self.inherited or self.undecided)

    @property
    def way_of_failing(self) -> Outcome:
        """Its outcome, as it would be if nothing excused it."""
        return self.underlying or self.outcome


@dataclass(frozen=True)
class Sample:
    """One process's timing of one benchmark, and the state of the machine around it.

    It has every field of the worker's Measurement, from which gate/evidence.py makes it.
    """

    seconds: Positive
    host: Positive
    """Seconds that a fixed workload took on the host's cores; 1 if that was not measured."""
    load: float = 0.0
    """The share of those cores that other processes used."""
    clock: Positive | None = None
    """The GPU's clock in MHz."""
    throttled: bool = False
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    method: Method = "trimmed"
    """The default is for the first release's files. Whatever is measured now is a `mean`."""
    cores: int = 0
    """How many cores it was pinned to, or 0."""
    first_call_seconds: float | None = None
    controls: list[Positive] = field(default_factory=list)
    """The seconds of each control that was timed in turn with it. Empty if it had none, or if
    other processes competed for its core."""


@dataclass(frozen=True)
class Pair:
    """One benchmark in two fresh processes, one in each stack."""

    seconds: Positive
    reference_seconds: Positive
    error: float = 0.0
    """The standard error that the rounds leave in the log of their ratio."""
    rounds: int = 1
    cores: int = 0
    """How many cores each process had."""
    live: bool = True
    """False if one whole process followed the other, for want of room for both."""
    compile_seconds: float | None = None
    reference_compile_seconds: float | None = None
    peak_bytes: int | None = None
    reference_peak_bytes: int | None = None
    method: Method = "trimmed"
    fresh: bool = False
    """The two processes had timed no other benchmark before it."""
    trimmed_ratio: Positive | None = None
    """The ratio without the most unequal rounds, and the standard error of its log."""
    trimmed_error: float = 0.0
    first_call_seconds: float | None = None
    reference_first_call_seconds: float | None = None
    shared_servers: bool = False
    """Its processes were forked from servers that other pairs may have used too."""
    queue: float = 0.0
    """How many processes wanted each of the machine's cores: its load average over their number."""


@dataclass(frozen=True)
class Cost:
    """The verdict on a benchmark's compile time or peak memory, or on one of its comparisons."""

    name: str
    verdict: TimingVerdict
    ratio: float
    low: float
    high: float
    threshold: float


@dataclass(frozen=True)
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
    """Which kind of comparison gave its verdict."""
    quantity: Literal["run time", "compile time"] = "run time"
    """What its seconds are."""
    more_seconds: float | None = None
    """How much more measuring would settle an inconclusive verdict."""
    costs: list[Cost] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    node: str = ""
    """The cluster's node that timed it; several, joined by commas, if the run had to move."""
    reproduce: str = ""
    inherited: bool = False
    sources: dict[str, str] = field(default_factory=dict)
    """The digest of each of the suite's files that it read."""
    weights: list[float] = field(default_factory=list)
    """The fit of its samples to their controls."""
    factors: list[Cost] = field(default_factory=list)
    """Each of its comparisons, if it had several. Its own figures are those of the worst."""
    kept_samples: list[Sample] = field(default_factory=list)
    """Today's samples of its baseline's kept stack."""
    outside: bool = False
    """It has regressed, and the cause is outside the stack."""
    cause: Explanation | None = None

    @property
    def decides(self) -> bool:
        return not (self.advisory or self.inherited)

    @property
    def deciding_cost(self) -> Cost | None:
        """The cost that gave it its verdict, if its run time did not."""
        limit = 1 + self.threshold
        by_time = {
            "regression": (self.ratio or 0) > limit and (self.low or 0) > 1,
            "inconclusive": (self.high or 0) > limit,
        }
        if by_time.get(self.verdict, True):
            return None
        return next((cost for cost in self.costs if cost.verdict == self.verdict), None)


@dataclass(frozen=True)
class SuiteRecord:
    name: str
    paths: list[str] = field(default_factory=list)
    """What was asked of it, as the starts of case ids."""
    source: dict[str, str] = field(default_factory=dict)
    unavailable: str = ""
    optional: bool = False

    @property
    def names_files(self) -> bool:
        """Whether it was narrowed to some files or tests."""
        return any(file_of(path).endswith(".py") for path in self.paths)


@dataclass(frozen=True)
class Loss:
    """A test that used to pass."""

    id: str
    now: Literal["skipped", "gone", "unreviewed"]
    passed_in: str
    passed_at: str
    reason: str = ""


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Waiver:
    """Somebody lets an upgrade go ahead that was not accepted. It changes no verdict."""

    by: str
    reason: str
    date: str


@dataclass(frozen=True)
class DerivedStack:
    """A stack of the config with another Python or image, or with further variables."""

    base: str
    python: str = ""
    env: dict[str, str] = field(default_factory=dict)
    image: str = ""


@dataclass(frozen=True)
class GivenApp:
    """An application that `--app` names."""

    command: str
    cwd: str


@dataclass(frozen=True)
class Request:
    """What a run was asked to do. `--resume` goes on with the same."""

    targets: list[str]
    backend: str = "auto"
    stack: str = "default"
    against: str = ""
    keyword: str = ""
    marker: str = ""
    exit_first: bool = False
    jobs: int = 1
    site: str = ""
    size: str = ""
    seed: int = 0
    draw: int = 0
    """A new random number for each run, from which the searches draw programs if `seed` is 0."""
    kept: str = ""
    """$HARNESS_KEPT, or '': the folder of the searches' state. The name is a stored one."""
    strict: bool = False
    benchmarks_only: bool = False
    install: list[str] = field(default_factory=list)
    against_install: list[str] = field(default_factory=list)
    """Wheels to lay over the reference stack."""
    commit: str = ""
    base: str = ""
    role: Literal["", "upgrade", "old"] = ""
    """Which half of an upgrade it is. Read it as `purpose`."""
    recorded: str = ""
    """For an upgrade whose old stack cannot run: the folder of a run that it made earlier."""
    config: str = ""
    cwd: str = ""
    reports: str = ""
    """The config's folder of runs."""
    project: list[str] = field(default_factory=list)
    """What the project is known by. Two runs are of one project if they share any of these."""
    pull_request: bool = False
    stacks: dict[str, DerivedStack] = field(default_factory=dict)
    """Those that `stack` and `against` may name, beside the config's."""
    apps: dict[str, GivenApp] = field(default_factory=dict)
    """By their targets, `apps/NAME`: those that `targets` may name, beside the config's."""
    compile_for: str = ""
    """The card to compile every program for, in place of checking values and speed."""
    use_baseline: bool = True
    budget: float | None = None
    """The gate's, in place of the tier's."""
    explain: bool = False
    """Its new faults are to be explained once it has its verdict."""
    recording: bool = False
    """It times benchmarks for a baseline."""
    samples: int = 0
    pairs: int = 0
    """How many of each a benchmark gets, if it `has_quota`."""
    reason: str | None = None
    """The --reason of `baseline record`. Unless it is None, the run ends by storing a baseline."""
    max_time: float | None = None
    """The seconds that the whole run may take."""
    with_tests: list[str] = field(default_factory=list)
    """The suites whose other tests run too, in spite of `benchmarks_only`."""
    selection: list[str] = field(default_factory=list)
    """Its targets in one spelling, wherever they were typed: names, and paths from the project."""

    @property
    def purpose(self) -> Purpose:
        """Why it is run. An experiment is a run of a stack that flags made, as `--env` does.

        `upgrade` is the run of the new stack, and `old stack` the one that it is held to.
        """
        if self.role:
            return "old stack" if self.role == "old" else "upgrade"
        if self.pull_request or self.base:
            return "pull request"
        if self.recording:
            return "recording"
        return "experiment" if self.stack in self.stacks else "routine"

    @property
    def is_live_upgrade(self) -> bool:
        """Whether it is an upgrade whose old stack can still run."""
        return self.purpose == "upgrade" and bool(self.against)

    @property
    def has_quota(self) -> bool:
        """Whether each benchmark gets a fixed amount of measuring, whatever the gate asks for."""
        return bool(self.samples or self.pairs)

    @property
    def filters(self) -> str:
        """Its `-k` and `-m` as they were given, or ''."""
        given = {"-k": self.keyword, "-m": self.marker}
        return " ".join(f"{flag} {shlex.quote(text)}" for flag, text in given.items() if text)

    @property
    def is_filtered(self) -> bool:
        """Whether it selects only some of its targets' tests."""
        return bool(self.filters or self.benchmarks_only)


class Series(NamedTuple):
    """Runs with the same Series are comparable, as one nightly is with the next."""

    backend: str
    hardware: str
    stack: str
    x64: bool
    tier: str
    """The targets and filters."""
    size: str


@dataclass(frozen=True, kw_only=True)
class Run:
    format: int = FORMAT
    verdict: Verdict
    reasons: list[str] = field(default_factory=list)
    """Why the verdict is not `pass`."""
    notes: list[str] = field(default_factory=list)
    """What the reader should know, though it does not decide the verdict."""
    unchecked: list[str] = field(default_factory=list)
    """A few words for each thing that it could not check, such as `threading`."""
    stopped: str = ""
    """Why the run ended before its plan did."""
    waiver: Waiver | None = None
    id: str = ""
    started: str = ""
    duration: float = 0.0
    request: Request = field(default_factory=lambda: Request([]))
    size: str = ""
    stack: Fingerprint
    base: str = ""
    """The id of the run whose faults this one is not blamed for."""
    baseline: str = ""
    baseline_runs: list[str] = field(default_factory=list)
    """The ids of the runs whose timings in it were used."""
    stack_changes: list[str] = field(default_factory=list)
    """Since the baseline was recorded."""
    kept_pairs: bool = False
    """Some of its benchmarks were paired with the baseline's kept stack."""
    outside_changes: list[str] = field(default_factory=list)
    """Since then, in what that stack depends on and cannot keep."""
    against: Fingerprint | None = None
    against_changes: list[str] = field(default_factory=list)
    """From the reference stack to this one."""
    previous: str = ""
    """The id of the last run like this one."""
    previous_changes: list[str] = field(default_factory=list)
    driver_changes: list[str] = field(default_factory=list)
    suites: list[SuiteRecord] = field(default_factory=list)
    tier_timing: Cost | None = None
    """The verdict on the geometric mean of its benchmarks, if several were compared."""
    app_primitives: list[str] = field(default_factory=list)
    """The primitives that its applications compiled."""
    share: Share | None = None
    """How much of its tests it ran, if some wait for their turn."""
    benchmarks: list[Benchmark]
    kept: KeptStack | None = None
    """Its own stack, if it put that in the store."""
    not_kept: list[NotKept] = field(default_factory=list)
    expected: dict[str, ExpectedResults] = field(default_factory=dict)
    """If it is a recording, what later runs are to expect of each case that gives outputs."""
    upgrade: Upgrade | None = None
    lost: list[Loss] = field(default_factory=list)
    """Those whose loss nobody has accepted."""
    new_faults: list[str] = field(default_factory=list)
    """After a change of driver, the ids that had no fault before it."""
    primitives: dict[str, list[str]] = field(default_factory=dict)
    """For each of JAX's primitives, the dtypes at which a passing test compiled it."""
    search_tests: dict[str, SearchRole] = field(default_factory=dict)
    """The role of each test function that belongs to a search of random inputs."""
    unexplained: int = 0
    """How many faults the last explanation had no time for."""
    cases: list[Case]

    @property
    def unexplained_note(self) -> str:
        cases = count(self.unexplained, "case")
        return f"There was no time to explain {cases}. `harness explain` goes on with them."

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, self.unexplained_note] if self.unexplained else self.notes

    @property
    def searches(self) -> Searches:
        return Searches(self.search_tests)

    def counts(self) -> Counter[str]:
        return Counter(case.outcome for case in self.cases)

    @property
    def scopes(self) -> list[str]:
        """What its suites were asked to run, as the starts of case ids."""
        return [path for suite in self.suites for path in suite.paths]

    @property
    def purpose(self) -> Purpose:
        request = self.request
        return "pull request" if self.base and not request.role else request.purpose

    @property
    def series(self) -> Series:
        request, stack = self.request, self.stack
        targets = request.selection or {os.path.normpath(t.strip()) for t in request.targets}
        words = [*sorted(targets), request.filters]
        if request.benchmarks_only:
            words.append("(benchmarks)")
        tier = " ".join(filter(None, words))
        return Series(stack.backend, stack.hardware, stack.name, stack.x64, tier, self.size)

    @property
    def is_whole(self) -> bool:
        """Whether it selected every test in its scopes, and reached its end."""
        return not (self.stopped or self.request.is_filtered)

    @property
    def rotates(self) -> bool:
        """Whether its limit has left tests to later runs."""
        return bool(self.share and self.share.runs)

    def clean_exits(self, *, whole_suites: bool = False) -> list[str]:
        """The exit id of each suite that ran tests, and whose processes all ended well.

        Another selection of its tests may still fail so, unless it was one of the `whole_suites`.
        """
        ran = {case.suite for case in self.cases if case.outcome not in ("skipped", "not-run")}
        ran -= {case.suite for case in self.cases if case.id == exit_id(case.suite)}
        if whole_suites:
            ran &= {suite.name for suite in self.suites if self.is_whole and not suite.names_files}
            ran -= {case.suite for case in self.cases if case.waiting}
        return [] if self.stopped else [exit_id(name) for name in sorted(ran)]

    def not_asked(self, scopes: Iterable[str]) -> list[str]:
        """The `scopes` that this run's selection does not wholly cover."""
        asked = [] if self.request.is_filtered else self.scopes
        return [scope for scope in scopes if not any(within(scope, path) for path in asked)]


def process_seconds(benchmark: Benchmark, run: Run) -> tuple[list[float], int]:
    """Each process's time for a benchmark that was timed, and the cores it was pinned to, or 0."""
    if benchmark.samples or not benchmark.pairs:
        seconds = [sample.seconds for sample in benchmark.samples]
        return seconds or [benchmark.seconds or 0.0], benchmark.samples[0].cores if seconds else 0
    cores = benchmark.pairs[0].cores if run.stack.on_cpu else 0
    return [pair.seconds for pair in benchmark.pairs], cores


def folder_of(run: Path) -> Path:
    """A run's folder, given either that or its results.json."""
    return (run.parent if run.is_file() else run).resolve()


def save_run(run: Run, folder: Path) -> None:
    """Write results.json, a case to a line so that grep and diff work on it."""
    head = json.dumps({**vars(run), "cases": []}, default=vars, indent=1, allow_nan=False)
    cases = ",\n".join("  " + json.dumps(vars(case), default=vars) for case in run.cases)
    write_text(folder / RESULTS, head.removesuffix("]\n}") + f"\n{cases}\n ]\n}}\n")


def load_run(folder: Path) -> Run:
    """Read a run from its folder or its results.json. Raises InputError if absent or damaged."""
    file = folder if folder.is_file() else folder / RESULTS
    if not file.is_file():
        if (folder / JOURNAL).is_file():
            raise InputError(f"{folder} has not finished. Use `harness run --resume {folder}`.")
        raise InputError(f"{folder} holds no results.json. Name a run's own folder in reports/.")
    run = read_stored(Run, file, FORMAT, _FIX)
    return _with_unexplained(replace(run, cases=list(map(_with_underlying, run.cases))))


def _with_unexplained(run: Run) -> Run:
    """Earlier releases stored `unexplained` only in a note."""
    for note in run.notes:
        if found := re.match(r"There was no time to explain ([\d,]+) case", note):
            notes = [other for other in run.notes if other != note]
            return replace(run, notes=notes, unexplained=int(found[1].replace(",", "")))
    return run


def _with_underlying(case: Case) -> Case:
    """Earlier releases stored no `underlying`, so it is read from the messages that they wrote."""
    excused = case.outcome in ("flaky", "known-failure", "existing")
    if case.underlying or not (excused or case.after_others):
        return case
    starts: dict[Outcome, str] = {
        "crashed": "The process ",
        "timeout": "No result after ",
        "not-run": "Not run: ",
    }
    found = (outcome for outcome, start in starts.items() if case.message.startswith(start))
    return replace(case, underlying=next(found, "failed"))


def load_head(file: Path) -> Run:
    """Read a run quickly, without its cases, benchmarks and the other keys that follow them."""
    try:
        with file.open("rb") as stream:
            start, found, _ = stream.read(_HEAD_BYTES).partition(b',\n "benchmarks": ')
        data = json.loads(start + b"}") if found else None
    except (OSError, ValueError):
        data = None
    if isinstance(data, dict) and "stack" in data:
        check_format(data, FORMAT, file, _FIX)
        return load_stored(Run, {**data, "benchmarks": [], "cases": []}, file, _FIX)
    return load_run(file)


def load_timings(folder: Path) -> list[Benchmark]:
    """Read a run's benchmarks, without the time that its cases would take."""
    file = folder / RESULTS
    with file.open("rb") as stream:
        lines = list(takewhile(lambda line: not line.startswith(b' "cases": ['), stream))
    try:
        data = json.loads(b"".join(lines) + b'"cases": []}')
    except ValueError:
        return load_run(folder).benchmarks
    return load_stored(Run, data, file, _FIX).benchmarks


def read_log(case: Case, folder: Path) -> str:
    """The text of a case's log, or '' if it has none inside the run's folder."""
    return read_run_file(case.log, folder)


def read_run_file(name: str, folder: Path) -> str:
    """The text of a file that a run names, or '' if it is not inside the run's folder."""
    path = (folder / name).resolve()
    # A record can come from elsewhere, and must not make us publish any other file.
    if path.is_relative_to(folder.resolve()) and path.is_file():
        return path.read_text(encoding="utf-8", errors="replace")
    return ""
