"""The stacks that a run's timings are compared with, and the reading of their workers' events."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from harness.results import records
from harness.results.records import Measure
from harness.results.run import FAILING
from harness.runner.recorder import wrong_stack
from harness.runner.worker import Worker, WorkerContext
from harness.shared.ids import own_or_enclosing
from harness.shared.messages import (
    CaseEnded,
    CaseKind,
    CaseStarted,
    Collected,
    Imported,
    Loaded,
    Stopping,
    Timing,
)
from harness.shared.signature import headline, last_error
from harness.util.processes import describe_exit


@dataclass(frozen=True, eq=False)
class Reference:
    context: WorkerContext
    changes: Callable[[Loaded], Iterator[str]] | None = None
    """Only a kept stack has it. Names what its worker loaded that is not as it was recorded."""


@dataclass(frozen=True)
class References:
    against: Reference | None = None
    kept_source: Mapping[str, Reference] = field(default_factory=dict)
    """For each benchmark, its baseline's kept stack with the kept source."""
    todays_source: Mapping[str, Reference] = field(default_factory=dict)

    def of(self, name: str, measure: Measure) -> Reference | None:
        """The stack that a measure of a benchmark runs, other than the one under test."""
        if measure in (Measure.STACK_AND_SOURCE, Measure.OUTSIDE_THE_STACK):
            return self.kept_source[name]
        if measure == Measure.STACK_ALONE:
            return self.todays_source[name]
        return self.against if measure == Measure.REFERENCE_STACK else None


class CaseReader:
    """Reads the events of a worker whose tests are no cases of the run: a reference, or a trial."""

    def __init__(self, worker: Worker, stack: str = "") -> None:
        """With a `stack`'s name, `read` raises StackError if the worker is not in that stack."""
        self.worker = worker
        self.collected: dict[str, CaseKind] | None = None
        self.results: dict[str, CaseEnded] = {}
        self.imported: list[str] = []
        self.parameters: dict[str, str] = {}
        self.stopped = ""
        """Why the worker stopped itself, if it was on the wrong stack or backend."""
        self._stack = stack

    def read(self) -> None:
        for event in self.worker.events():
            match event:
                case Collected(tests):
                    self.collected = dict(tests)
                case CaseStarted():
                    self.parameters = event.parameters
                case CaseEnded():
                    self.results[event.id] = event
                case Imported():
                    self.imported += event.files
                case Stopping("wrong-stack", message) if self._stack:
                    raise wrong_stack(self._stack, message)
                case Stopping("wrong-stack" | "wrong-backend", message):
                    self.stopped = message
                    self.results.pop(self.worker.latest, None)

    def timing(
        self, name: str, code: int, measure: Measure
    ) -> Timing | records.ReferenceUntimed | None:
        """The worker's timing of a benchmark, or why it has none; None if it never got there."""
        if ended := own_or_enclosing(name, self.results):
            if ended.timing:
                return ended.timing
            why = headline(ended.message)[:300] or "it timed nothing"
            failed = ended.outcome in FAILING
            return records.ReferenceUntimed(name, "failed" if failed else "lacks", why, measure)
        if self.collected is not None and name not in self.collected:
            return records.ReferenceUntimed(name, "lacks", "it has no test of this id", measure)
        if self.worker.latest in (name, ""):
            why = "it hung" if self.worker.timed_out else f"it {describe_exit(code)}"
            if self.stopped:
                why = headline(self.stopped)[:300]
            elif code > 0 and (said := last_error(self.worker.output(0))):
                why += f": {headline(said)[:300]}"
            return records.ReferenceUntimed(name, "failed", why, measure)
        return None
