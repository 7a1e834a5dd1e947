"""The records of journal.jsonl, from which `--resume` rebuilds a run.

Each is a line of JSON. Its `type` and its fields' names are stored, so they cannot be renamed.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, Literal

from typing_extensions import dataclass_transform

from harness.results.kept import KeptStack, NotKept
from harness.results.run import FAILING, Pair, Request, Sample, SuiteRecord
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import CaseKind, Outcome, Timing
from harness.shared.outputs import ComparedOutputs, ExpectedResults
from harness.shared.searches import SearchRole

FORMAT = 2
TYPES: dict[str, type["Record"]] = {}

StackRole = Literal["stack", "reference stack"]


class Measure(str, Enum):
    """One way to time a benchmark. Its value is the name that reports give its comparison."""

    STORED_TIMINGS = "stored timings"
    """One process of the stack under test."""
    REFERENCE_STACK = "reference stack"
    """A pair with the stack of `--against`."""
    STACK_AND_SOURCE = "stack and source"
    """A pair with the baseline's kept stack, which runs the kept source."""
    STACK_ALONE = "stack alone"
    """The same, with today's source on both sides."""
    ALL_CORES = "all cores"
    """The benchmark's main pair again, with no pinning."""
    OUTSIDE_THE_STACK = "outside the stack"
    """One process of the kept stack."""

    @property
    def is_pair(self) -> bool:
        return self not in (Measure.STORED_TIMINGS, Measure.OUTSIDE_THE_STACK)

    @classmethod
    def _missing_(cls, value: object) -> "Measure | None":
        """Read the names in a journal of format 1."""
        return {
            "sample": cls.STORED_TIMINGS,
            "pair": cls.REFERENCE_STACK,
            "kept-pair": cls.STACK_AND_SOURCE,
            "stack-pair": cls.STACK_ALONE,
            "all-cores-pair": cls.ALL_CORES,
            "kept-sample": cls.OUTSIDE_THE_STACK,
        }.get(str(value))


class Stage(str, Enum):
    """Why a test is run."""

    EARLY = "early"
    """It failed lately, and is tried before its turn. Only a failure is recorded."""
    FIRST = "first"
    RETRY = "alone"
    """It failed, and runs again in a fresh process."""
    REPLAY = "replay"
    """It passed its retry, and runs again after the tests that came before it."""
    REPEAT = "repeat"
    """It has both failed and passed, and runs again to find how often it fails."""
    MEASURE = "sample"


@dataclass_transform(frozen_default=True)
class Record:
    """A subclass is a frozen dataclass, which the journal stores under its `tag`."""

    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str) -> None:
        cls.tag, TYPES[tag] = tag, cls
        dataclass(frozen=True)(cls)


class Header(Record, tag="header"):
    format: int
    request: Request
    started: str


class StackProbed(Record, tag="stack"):
    role: StackRole
    stack: Fingerprint


class SuiteStaged(Record, tag="suite"):
    name: str
    digest: str


class AllStaged(Record, tag="prepared"):
    records: list[SuiteRecord]
    roots: dict[str, str]
    """The folder of each suite that could be staged."""
    notes: list[str]


class WorkerStarted(Record, tag="process"):
    number: int
    suite: str
    paths: list[str]
    mask: dict[str, str]


class WorkerChecked(Record, tag="settled"):
    """It has ended, and its device still works, so its failures count."""

    worker: int


class DeviceLost(Record, tag="device-lost"):
    """Its device or job died, so its failures do not count."""

    worker: int
    message: str


class Requeued(Record, tag="resumed"):
    """Each test that ended as `not-run` is to run again."""


class FilesListed(Record, tag="listed"):
    suite: str
    files: list[str]


class CasesFound(Record, tag="collected"):
    suite: str
    tests: list[tuple[str, CaseKind]]


class SearchTestFound(Record, tag="search-test"):
    id: str
    role: SearchRole


class PathsDiscovered(Record, tag="discovered"):
    """Every test in these paths has been found."""

    suite: str
    paths: list[str]


class TriedEarly(Record, tag="tried-early"):
    """Those of its tests that failed lately have had their early process."""

    suite: str


class SuiteSplit(Record, tag="apart"):
    """Its files did not work in one process, so each gets its own."""

    suite: str


class Attempt(Record, tag="result"):
    """One execution of one test. `surprise` marks a failure that is not a known one."""

    id: str
    outcome: Outcome
    worker: int
    stage: Stage
    message: str = ""
    duration: float = 0.0
    log: str = ""
    timing: Timing | None = None
    surprise: bool = False
    other_errors: list[str] = field(default_factory=list)
    """Those of its other subtests and phases, known failures aside."""

    @property
    def failed(self) -> bool:
        return self.outcome in FAILING


class SourcesRead(Record, tag="sources"):
    """The digest of each source file that a worker read, by its absolute path."""

    files: dict[str, str]


class SourceEdited(Record, tag="edited"):
    """A file that one worker collected had changed when another did."""

    file: str


class PrimitivesCompiled(Record, tag="compiled"):
    primitives: dict[str, list[str]]


class ReferenceCollected(Record, tag="elsewhere"):
    """The benchmarks that the reference stack has."""

    tests: list[str]


class PairTimed(Record, tag="pair"):
    id: str
    pair: Pair
    reference_sources: dict[str, str] = field(default_factory=dict)
    measure: Measure = Measure.REFERENCE_STACK
    screen: Sample | None = None
    reference_returned: str = ""


class OutputsCompared(Record, tag="outputs"):
    id: str
    comparison: ComparedOutputs


class AppCompiled(Record, tag="app-compiled"):
    primitives: list[str]


class ResultsRecorded(Record, tag="results-kept"):
    """A recording has measured what later runs are to expect of a case."""

    id: str
    expected: ExpectedResults


class ReferenceUntimed(Record, tag="unpaired"):
    id: str
    outcome: Literal["lacks", "failed"]
    why: str
    measure: Measure = Measure.REFERENCE_STACK


class BaselineOpened(Record, tag="baseline"):
    """What the benchmarks of one suite in one of the baseline's recordings can be compared with."""

    recording: str
    edited: dict[str, str]
    """For each benchmark, one of its files that has changed since, or ''."""
    bundled: bool
    kept: bool
    """Their kept stack is at hand."""


class KeptSampled(Record, tag="kept-sample"):
    id: str
    sample: Sample


class OutsideChanged(Record, tag="outside"):
    """Something that these benchmarks' kept stack depends on, and that is not kept, has changed."""

    tests: list[str]
    changes: list[str]


class StackKept(Record, tag="kept"):
    """The run has put its own stack in the store."""

    stack: KeptStack


class StackNotKept(Record, tag="not-kept"):
    problem: NotKept


class CandidateUntimed(Record, tag="timed-elsewhere"):
    id: str


class ReferenceEndedEarly(Record, tag="cut-short"):
    id: str


class PairOutOfMemory(Record, tag="crowded"):
    id: str


class CaseCovers(Record, tag="covers"):
    id: str
    operation: str
    dtypes: list[str]


class TimeSpent(Record, tag="spent"):
    """On one measurement of `tests`. If it was made `again`, it counts against the budget."""

    seconds: float
    again: bool
    step: Measure
    tests: list[str]


class BudgetAdded(Record, tag="budget"):
    """From here on, the gate may measure again for this long, whatever it had before."""

    seconds: float


class LimitSet(Record, tag="limit"):
    """From here on the run has so many seconds, which end at this `time.time`."""

    seconds: float
    ends: float


class TurnsBegun(Record, tag="turns"):
    """The tests that must always run have finished. The remaining time goes to those that wait."""

    seconds: float
    """That time, multiplied by the number of workers."""


class Crowded(Record, tag="shared-device"):
    """These tests ran out of memory on a shared device, and are to have it to themselves."""

    tests: list[str]


class FindingCompared(Record, tag="finding"):
    id: str
    result: Literal["shared", "new", "unknown"]
    """Whether the baseline's stack, or else the reference, has the same fault."""
    note: str


class ReplayWanted(Record, tag="replay"):
    """Earlier programs must pass again before a finding on both stacks counts as existing."""

    why: str


class TimeElapsed(Record, tag="elapsed"):
    seconds: float


class Note(Record, tag="note"):
    text: str


class Gap(Record, tag="gap"):
    """Something is lacking in the evidence, which leaves a strict run undecided."""

    text: str
    log: str
    subject: str = ""
    """What went unchecked, in a few words."""
