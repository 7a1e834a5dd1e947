"""Runs benchmarks in a reference stack, paired with the candidate or alone, and journals that."""

import os
import random
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from harness.backends import backend_of
from harness.config.plan import Suite
from harness.gate.evidence import sample_of, screen_of
from harness.gate.paired import summarise_pair
from harness.gate.rules import Gate
from harness.results import records
from harness.results.records import Measure
from harness.runner.forking import SERVICE_SECONDS
from harness.runner.interleaving import PairResult, PairSpec
from harness.runner.journal import Journal
from harness.runner.nodes import NodeLostError, Slot
from harness.runner.recorder import OUT_OF_MEMORY, Recorder
from harness.runner.references import CaseReader, Reference
from harness.runner.supervisor import POLL_SECONDS, Supervisor, sample_placement
from harness.runner.tasks import Task, starting_groups
from harness.runner.worker import Placement, WorkerContext, WorkerSpec
from harness.shared import apps
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Timing


@dataclass(frozen=True)
class Pairing:
    """Times benchmarks in the candidate stack against a reference stack."""

    supervisor: Supervisor
    candidate: WorkerContext
    journal: Journal
    gate: Gate

    def expect(self, suite: str, reference: Reference) -> None:
        """Let the node get ready for a suite's first pair while the tests are collected."""
        task = Task(suite, [])
        self._expect(task, reference, self._places(task, Measure.REFERENCE_STACK, reference)[1])

    def benchmarks_of(self, reference: Reference, suite: Suite) -> list[str]:
        """The ids of the reference's benchmarks, to notice one that the candidate lacks."""
        task = Task(suite.name, starting_groups(suite, self.journal.state)[0])
        folder = self.journal.folder / "workers" / f"reference-{suite.name}"
        try:
            with ExitStack() as stack:
                place = self._places(task, Measure.REFERENCE_STACK, reference)[1][1]
                place = replace(place, paired=False, interleaved=False)
                reader = self._start_reference(folder, task, reference, place, stack)
                self._follow(reader, lambda: reader.collected is not None)
        except NodeLostError as lost:
            self.supervisor.lose(lost, [])
            return self.benchmarks_of(reference, suite)
        return [name for name, kind in (reader.collected or {}).items() if kind == "benchmark"]

    def sample(self, task: Task, reference: Reference) -> None:
        """Time the task's benchmarks in their kept stack alone, as their baseline did."""
        names = task.tests or []
        number = len(self.journal.state.evidence[names[0]].kept_samples) + 1
        folder = self._folder(f"kept-{number}")
        try:
            with ExitStack() as stack:
                place = sample_placement(self.candidate.stored_cores[names[0]], self._slot)
                place = replace(place, server="reference")
                reader = self._start_reference(folder, task, reference, place, stack)
                code = self._follow(reader, lambda: False)
        except NodeLostError as lost:
            self.supervisor.lose(lost, [])
            return
        for name in names:
            if isinstance(found := reader.timing(name, code, Measure.OUTSIDE_THE_STACK), Timing):
                self.journal.add(records.KeptSampled(name, sample_of(found)))
            else:
                ended = records.ReferenceUntimed(
                    name, "failed", "it ended early", Measure.OUTSIDE_THE_STACK
                )
                self.journal.add(found or ended)

    def run(self, task: Task, measure: Measure, reference: Reference) -> None:
        """Time the task's benchmarks in one pair: interleaved, unless two do not fit the device."""
        started = time.monotonic()
        slot, recorders, folder = self._slot, [], self._folder("reference")
        try:
            with ExitStack() as stack:
                pair_spec, places = self._places(task, measure, reference)
                self._expect(task, reference, places)
                recorders.append(recorder := self.supervisor.start(task, slot, places[0]))
                stack.callback(recorder.worker.close)
                recorder.excuses = OUT_OF_MEMORY if places[0].sharing else None
                reader = self._start_reference(folder, task, reference, places[1], stack)

                def read() -> None:
                    recorder.read()
                    reader.read()
                    self.supervisor.show("pairing", recorder.worker.latest)

                result = slot.node.interleave([recorder.worker, reader.worker], pair_spec, read)
                reader.read()
                self.supervisor.finish(recorder, result.codes[0], slot)
                found = {
                    n: reader.timing(n, result.codes[1], measure) for n in pair_spec.thresholds
                }
        except NodeLostError as lost:
            self.supervisor.lose(lost, recorders)
            self.supervisor.requeue()
            return
        forked = bool(places[0].server) and self.candidate.fingerprint.on_cpu
        shared = forked and time.monotonic() - started < SERVICE_SECONDS
        queue = round(os.getloadavg()[0] / (os.cpu_count() or 1), 2)
        for name, timing in found.items():
            if isinstance(timing, Timing) and timing.loaded and reference.changes:
                changes = list(reference.changes(timing.loaded))
                self.journal.add(records.OutsideChanged([name], changes))
            live = places[0].interleaved
            record = _record(name, measure, recorder, timing, pair_spec, result, live)
            if isinstance(record, records.PairTimed):
                record = replace(
                    record, pair=replace(record.pair, shared_servers=shared, queue=queue)
                )
            if record:
                self.journal.add(record)

    @property
    def _slot(self) -> Slot:
        return self.supervisor.machine.whole_nodes()[0]

    def _folder(self, label: str) -> Path:
        """A new folder, which sorts beside the candidate's next."""
        workers, number = self.journal.folder / "workers", len(self.journal.state.workers) + 1
        taken = len(list(workers.glob(f"{number:04}-{label}*")))
        return workers / (f"{number:04}-{label}-{taken + 1}" if taken else f"{number:04}-{label}")

    def _places(
        self, task: Task, measure: Measure, reference: Reference
    ) -> tuple[PairSpec, list[Placement]]:
        """What a pair is to do, and how to start its candidate and its reference."""
        evidence = [self.journal.state.evidence[name] for name in task.tests or []]
        live = not any(found.out_of_memory for found in evidence)
        live = live and not why_in_turn(self.candidate.fingerprint, reference.context.fingerprint)
        thresholds = {name: self.gate.threshold(name) for name in task.tests or []}
        cores = 0 if measure == Measure.ALL_CORES else self.gate.settings.cores
        on_cpu = self.candidate.fingerprint.on_cpu
        spec, (own, other) = plan_pair(
            thresholds, self._slot.node.cores(), cores, on_cpu=on_cpu, live=live
        )
        screened = frozenset(
            name
            for name, found in zip(thresholds, evidence, strict=True)
            if measure == Measure.STACK_AND_SOURCE and self.gate.wants_screen(name, found)
        )
        first = any(not found.count(measure) for found in evidence)
        failed = any(found.untimed.get(measure) for found in evidence)
        server = "" if failed else self.supervisor.server_for(task)
        return replace(spec, screened=screened), [
            replace(own, server=server),
            replace(
                other, server=server and "reference", list_loaded=first and bool(reference.changes)
            ),
        ]

    def _expect(self, task: Task, reference: Reference, places: list[Placement]) -> None:
        slot, contexts = self._slot, (self.candidate, reference.context)
        slot.node.expect(
            [
                WorkerSpec(self.journal.folder, task, context, slot.mask, place)
                for context, place in zip(contexts, places, strict=True)
            ]
        )

    def _start_reference(
        self, folder: Path, task: Task, reference: Reference, place: Placement, stack: ExitStack
    ) -> CaseReader:
        slot = self._slot
        worker = slot.node.start(WorkerSpec(folder, task, reference.context, slot.mask, place))
        stack.callback(worker.close)
        # A kept stack that cannot be used must not end the run.
        return CaseReader(worker, "" if reference.changes else reference.context.stack.name)

    def _follow(self, reader: CaseReader, enough: Callable[[], bool]) -> int:
        """Read its events until it ends or there are `enough`, and return its exit code."""
        while (code := reader.worker.poll()) is None and not enough():
            time.sleep(POLL_SECONDS)
            reader.read()
            self.supervisor.show("measuring the reference", reader.worker.latest)
        reader.read()
        return code or 0


def why_in_turn(*sides: Fingerprint) -> str:
    """Why one side of a pair must end before the other starts, or '' if they can share a device."""
    return next(filter(None, (backend_of(side).why_not_shared(side) for side in sides)), "")


def plan_pair(
    thresholds: dict[str, float], usable: list[int], cores: int, *, on_cpu: bool, live: bool
) -> tuple[PairSpec, list[Placement]]:
    """Place a pair on `cores` of the `usable` ones, or on all. Unless `live`, they run in turn."""
    count = cores if on_cpu and 0 < cores < len(usable) else len(usable)
    shared = usable[-count:]  # the first cores take most interrupts
    # With cores to spare, the two set up at once, apart. On a GPU they never do: compiling
    # times kernels there, to choose among them.
    spare = usable[-2 * count : -count] if live and 2 * count <= len(usable) else []
    homes, sharing = random.sample([shared, spare or shared], 2), live and not on_cpu
    files = tuple(f"workers/progress-{uuid.uuid4().hex}" for _ in homes)
    places = [
        Placement(home, paired=True, interleaved=live, sharing=sharing, progress=progress)
        for home, progress in zip(homes, (files, files[::-1]), strict=True)
    ]
    return PairSpec(thresholds, homes, shared, bool(spare)), places


def _record(
    name: str,
    measure: Measure,
    recorder: Recorder,
    reference: Timing | records.ReferenceUntimed | None,
    spec: PairSpec,
    result: PairResult,
    live: bool,
) -> records.Record | None:
    """What a pair has shown of one benchmark."""
    candidate = recorder.timings.get(name)
    untimed = reference if isinstance(reference, records.ReferenceUntimed) else None
    failure = untimed.why if untimed and untimed.outcome == "failed" else ""
    if name in recorder.excused or (recorder.excuses and recorder.excuses.search(failure)):
        return records.PairOutOfMemory(name)
    if not isinstance(reference, Timing):
        return untimed or (records.ReferenceEndedEarly(name) if candidate else None)
    if not candidate:
        return records.CandidateUntimed(name)
    if live and name not in result.rounds:
        return records.ReferenceUntimed(name, "failed", "it took no turn", measure)
    rounds = result.rounds.get(name, [])
    fresh = name == next(iter(spec.thresholds)) or name.startswith(apps.PREFIX)
    pair = summarise_pair(
        rounds, candidate, reference.sample, len(spec.shared), live=live, fresh=fresh
    )
    sources = reference.sources if measure == Measure.REFERENCE_STACK else {}
    return records.PairTimed(name, pair, sources, measure, screen_of(reference), reference.returned)
