"""Every message between the controller and a process inside a stack. Each travels as JSON.

WorkerTask    to the worker, in task.json
Event         from the worker, in events.jsonl, written at once so that a crash loses none
Ready, Round  from a paired worker, through a named pipe. The controller answers with a number
              of calls to time, with SCREEN, or with 0 to let the test finish
ProbeFacts    from the probe
Layout        from worker/layout.py, when a stack is to be kept

An `offset` is the size of the worker's output at that moment, which divides it among tests.
"""

import json
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Literal

from harness.shared.fingerprint import Fingerprint
from harness.shared.searches import SearchRole

WORKER_PLUGIN = "harness-worker"
"""The name under which a worker registers with pytest."""
REQUEST_PIPE, REPLY_PIPE = "requests", "replies"
SCREEN = -1
"""Asks a paired worker for a brief timing with the controls."""
CANNOT_WRITE = 174
"""The exit code of a worker that cannot write its events or its output."""
FORK_READY, FORK_PID, FORK_EXIT = "ready", "pid", "exit-code"
"""The files by which a fork server answers: one in its own folder, and two in each worker's."""

CaseKind = Literal["test", "exclusive", "isolated", "benchmark", "file", "exit"]
"""An `exclusive` test needs every device, and an `isolated` one a process of its own. A `file` is
one that could not be collected. An `exit` is a failure of a suite's process outside any test."""
Outcome = Literal[
    "passed",
    "failed",
    "crashed",
    "timeout",
    "flaky",
    "skipped",
    "known-failure",
    "not-run",
    "existing",
]
"""No worker reports `existing`: a finding that the baseline's stack shares."""


@dataclass(frozen=True)
class WorkerTask:
    """What one pytest process is to do. Ids are paths from `root`, with `prefix` before them."""

    arguments: list[str]
    backend: str
    size: str
    seed: int
    root: str
    prefix: str
    paths: list[str]
    ignore: list[str]
    list_files: bool
    tests: list[str] | None
    """Run these, in order. With None, report the tests within `scopes`, and run some `kinds`."""
    scopes: list[str]
    kinds: list[CaseKind]
    benchmarks_only: bool
    never_run: list[str]
    left_out: str
    """A JSON file of ids to treat as absent, or ''."""
    gated: bool
    """Its timings will be stored in a baseline, or compared with one."""
    cores: list[int]
    """The cores that it starts on. Empty if it is not pinned."""
    paired: bool
    interleaved: bool
    list_loaded: bool
    """Its timings are to say what the process had loaded."""
    list_opened: bool
    """Their sources are to include the data files and native libraries that it read."""
    variables: dict[str, list[str]]
    """The variables that it must have, as `variable_digests` gives them."""
    wheels: str
    """The folder of the wheels under test, or ''."""
    run_folder: str
    exit_first: bool = False
    only: str = ""
    """A JSON file of the only ids to run, or ''."""
    watch: dict[str, Any] = field(default_factory=dict)
    """The fields of a Watch, if it is to be watched."""
    app: dict[str, Any] = field(default_factory=dict)
    """The fields of an AppTask, if it runs an application."""


Method = Literal["trimmed", "mean"]
"""How a process's time was worked out from its rounds. Workers take the mean, which misses no slow
call. Files that name no method are from the first release, which left out the slowest tenth of the
rounds and took the memory of the whole process."""


@dataclass(frozen=True)
class Measurement:
    """One process's figures for a benchmark, as in a Sample. Paired workers have no `host`."""

    seconds: float
    host: float | None = None
    load: float = 0.0
    clock: float | None = None
    throttled: bool = False
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    method: Method = "trimmed"
    cores: int = 0
    first_call_seconds: float | None = None

    @property
    def is_paired(self) -> bool:
        return self.host is None


@dataclass(frozen=True)
class Loaded:
    """What a process has loaded from outside its site-packages, standard library and harness."""

    modules: dict[str, str] = field(default_factory=dict)
    """The file of each module, by its name."""
    libraries: list[str] = field(default_factory=list)
    """The native libraries, and the interpreter itself."""
    settings: str = ""
    """pytest's settings file, or ''."""


@dataclass(frozen=True)
class Timing:
    sample: Measurement
    entry: dict[str, Any]
    """pytest-benchmark's JSON entry, with `seconds` and some of the `rounds`."""
    sources: dict[str, str] = field(default_factory=dict)
    """The digest of each file under the suite's root that the process had read."""
    blocks: list[list[float]] = field(default_factory=list)
    """For each undisturbed block of rounds: the seconds per call, and then each control's."""
    loaded: Loaded | None = None
    returned: str = ""
    """The digest of the arrays that its first call returned, if it returned any."""


@dataclass(frozen=True)
class Collecting:
    """The worker is about to import this file."""

    id: str
    offset: int


@dataclass(frozen=True)
class Collected:
    tests: list[tuple[str, CaseKind]]
    files: list[str]
    """The test files, if the task was only to list them."""


@dataclass(frozen=True)
class SearchMarked:
    """A test function has the marker `random_search`. It may have no case in this run."""

    id: str
    role: SearchRole


@dataclass(frozen=True)
class CaseAdded:
    id: str
    kind: CaseKind


@dataclass(frozen=True)
class CaseStarted:
    id: str
    offset: int
    parameters: dict[str, str] = field(default_factory=dict)
    """The `repr` of each, if the task has `list_loaded`."""


@dataclass(frozen=True)
class Covering:
    """The operation that the running test checks, and at which dtypes."""

    operation: str
    dtypes: list[str]


@dataclass(frozen=True)
class PhaseFailed:
    """The running test has failed, and has yet to finish: its teardown may still hang or crash."""

    message: str


@dataclass(frozen=True)
class Imported:
    """The digest of each source file that is new to the worker, other than installed packages'."""

    files: dict[str, str]
    collecting: bool


@dataclass(frozen=True)
class CaseEnded:
    id: str
    outcome: Outcome
    message: str
    offset: int
    duration: float = 0.0
    errors: list[str] = field(default_factory=list)
    """The message of each phase and subtest that failed."""
    timing: Timing | None = None


class NotCollected(CaseEnded):
    """A file or class failed to import, or skipped itself."""


@dataclass(frozen=True)
class Compiled:
    """The primitives, with their dtypes, that a passing test added to the coverage."""

    primitives: dict[str, list[str]]


@dataclass(frozen=True)
class StillRunning:
    """The worker is well, and keeps the time limit of its application itself."""


@dataclass(frozen=True)
class Stopping:
    """The worker exits early, because no further result from it could be trusted."""

    reason: Literal["wrong-stack", "wrong-backend", "device-fault"]
    message: str


@dataclass(frozen=True)
class SessionEnded:
    """pytest has returned, and the process is to exit with `status`."""

    status: int
    problem: Literal["", "failed", "skipped", "usage"] = ""
    """It failed outside any test, a conftest skipped it, or pytest refused its options."""
    message: str = ""


Event = (
    Collecting
    | Collected
    | SearchMarked
    | CaseAdded
    | CaseStarted
    | Covering
    | PhaseFailed
    | CaseEnded
    | Imported
    | Compiled
    | StillRunning
    | Stopping
    | SessionEnded
)


@dataclass(frozen=True)
class Ready:
    """A benchmark is set up. A call takes about `per_call`; None if it fixes its own rounds."""

    id: str
    per_call: float | None
    at_once: bool = False
    """Its one round is to be taken at the same time as the other worker's."""


@dataclass(frozen=True)
class Round:
    seconds_per_call: float


@dataclass(frozen=True)
class ProbeFacts:
    """All that the probe has found so far. It is sent after each step, as any step may crash."""

    stack: Fingerprint
    site: str = ""
    """The folder that holds jax/."""
    runtime: str = ""
    candidates: list[str] = field(default_factory=list)
    """If no one backend could be chosen, those that the stack has."""
    idle_plugins: list[str] = field(default_factory=list)
    """If `auto` chose the CPU: the plugin modules that loaded, and registered no platform."""
    error: str | None = None
    """Why the backend does not compute; '' if it does, and None until that is known."""


@dataclass(frozen=True)
class Layout:
    """Where a stack's Python and packages are."""

    python: str
    """The interpreter itself, and not a virtual environment's link to it."""
    version: str
    """Such as `3.11`."""
    path: list[str]
    """The folders that it imports from, in order, without the standard library's."""
    sites: list[str]
    """Those of them whose .pth files it reads."""
    environ: dict[str, str]


def encode(message: object) -> str:
    """One line of JSON: the name of the message's class, and its fields."""
    fields = json.dumps(message, default=lambda v: vars(v) if is_dataclass(v) else str(v))
    return f'["{type(message).__name__}", {fields}]\n'
