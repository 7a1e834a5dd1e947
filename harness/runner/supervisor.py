"""Runs tasks on the run's devices."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

from harness.results import records
from harness.results.records import Stage
from harness.runner.journal import Journal
from harness.runner.nodes import NODE_VARIABLE, Machine, Node, NodeLostError, Slot
from harness.runner.ranks import layout_file
from harness.runner.recorder import OUT_OF_MEMORY, Recorder
from harness.runner.rota import Rota
from harness.runner.state import RunState
from harness.runner.tasks import Task
from harness.runner.worker import NO_PREALLOCATION, Placement, WorkerContext, WorkerSpec
from harness.shared.ids import file_of, within
from harness.util.errors import StackError
from harness.util.files import writing
from harness.util.interrupts import TimeIsUp

POLL_SECONDS = 0.02

_ACTIVITIES = {
    Stage.EARLY: "trying recent failures of",
    Stage.FIRST: "running",
    Stage.RETRY: "running failures again in",
    Stage.REPLAY: "replaying the order of",
    Stage.REPEAT: "repeating flaky tests of",
    Stage.MEASURE: "measuring",
}


@dataclass
class _RunningWorker:
    recorder: Recorder
    used: list[Slot]
    """Its own slot; for a worker that starts ranks, every node."""
    checks: list[tuple[Slot, Future[str]]] | None = None
    """Once it has ended, whether those devices still work."""


class Supervisor:
    """Keeps each slot busy with a worker, and checks the device after a suspicious end."""

    def __init__(
        self,
        context: WorkerContext,
        journal: Journal,
        show: Callable[..., None],
        machine: Machine,
        rota: Rota,
    ) -> None:
        self._context = context
        self._journal = journal
        self._show = show
        self._last = rota.last
        self._present_at_a_loss: set[str] = set()
        self._withdrawn = False
        self.machine = machine
        self._earlier_failures = journal.state.failures

    def show(self, activity: str, test: str = "") -> None:
        """To be told often what the run is doing. Raises TimeIsUp once it has no time left."""
        state = self._journal.state
        if state.limit and state.limit.left(len(state.cases) + len(self._last)) <= 0:
            raise TimeIsUp(orderly=True)
        self._show(activity, test)

    def _looks_hung(self, name: str, seconds: float) -> bool:
        limit, last = self._journal.state.limit, self._last.get(name)
        return limit is not None and limit.looks_hung(seconds, last.seconds if last else 0.0)

    def _stop_if_failed(self) -> None:
        """Under `-x`, raise StackError once a test has failed that is not known to."""
        failures = self._journal.state.failures
        if self._context.request.exit_first and failures > self._earlier_failures:
            raise StackError("It stopped at the first failure, as -x asks.")

    def run(self, tasks: Sequence[Task]) -> None:
        """Run the tasks, or as many as the nodes survive for, and leave no worker behind.

        Raises StackError when the last node dies.
        """
        machine = self.machine
        spanning = [task for task in tasks if self._context.suites[task.suite].settings.ranks]
        tasks = [task for task in tasks if not self._context.suites[task.suite].settings.ranks]
        self._run([t for t in tasks if not t.exclusive], machine.slots(self._context))
        self._run([t for t in tasks if t.exclusive and not t.timed], machine.whole_nodes())
        self._run([t for t in tasks if t.timed], machine.whole_nodes()[:1])
        for task in spanning:
            self._run_across_nodes(task)
        self.requeue()

    def requeue(self) -> None:
        """Let the tests whose failures were withdrawn run again. Call it when no worker runs."""
        if self._withdrawn:
            self._journal.add(records.Requeued())
            self._withdrawn = False

    def _run_across_nodes(self, task: Task) -> None:
        for slot in self.machine.whole_nodes():
            try:
                slot.node.cores()  # any question shows whether it died while it was idle
            except NodeLostError as lost:
                self.lose(lost, [])
        layout = self.machine.layout(self._context)
        if layout.missing and (task.tests or task.kinds):
            used = len(layout.nodes)
            text = f"Suite '{task.suite}' ran on only {used} of {used + layout.missing} nodes."
            self._journal.add(records.Gap(text, "the nodes' logs in jobs/", "some nodes"))
        with layout_file(layout, self._journal.folder):
            self._run([task], [self.machine.home], self.machine.whole_nodes())

    def _run(self, queue: list[Task], slots: list[Slot], used: list[Slot] | None = None) -> None:
        running: dict[Slot, _RunningWorker] = {}
        try:
            while running or (queue and slots):
                try:
                    masks = [slot.mask for slot in slots]
                    for slot in slots:
                        if slot not in running and (task := _take(queue, slot.mask, masks)):
                            recorder = self.start(task, slot, self._placement(task, slot))
                            recorder.excuses = OUT_OF_MEMORY if slot.shared else None
                            running[slot] = _RunningWorker(recorder, used or [slot])
                    time.sleep(POLL_SECONDS)
                    for slot, busy in list(running.items()):
                        if self._poll(busy):
                            running.pop(slot).recorder.worker.close()
                except NodeLostError as lost:
                    hit = [s for s, b in running.items() if lost.node in (u.node for u in b.used)]
                    self.lose(lost, [running.pop(slot).recorder for slot in hit])
                    slots = [slot for slot in slots if slot.node is not lost.node]
        except TimeIsUp as error:
            if error.orderly:
                for busy in running.values():
                    busy.recorder.cut_off(self._looks_hung)
            raise
        finally:
            for busy in running.values():
                busy.recorder.worker.close()

    def _placement(self, task: Task, slot: Slot) -> Placement:
        if not (task.timed and task.tests):
            return Placement(prefix=slot.prefix, sharing=slot.shared)
        context = self._context
        listing = context.keeping and task.stage == Stage.FIRST
        return replace(
            sample_placement(context.stored_cores.get(task.tests[-1], context.sample_cores), slot),
            list_loaded=listing,
            list_opened=listing,
            server=self.server_for(task) if task.stage == Stage.MEASURE else "",
        )

    def server_for(self, task: Task) -> str:
        """The fork server for a measurement; none once one has failed, lest forking be why."""
        attempts = (
            a for name in task.tests or [] for a in self._journal.state.cases[name].attempts
        )
        is_app = self._context.suites[task.suite].app
        return "" if is_app or any(attempt.failed for attempt in attempts) else "candidate"

    def _poll(self, busy: _RunningWorker) -> bool:
        """Read the worker's events. Returns True once it has ended and its device is checked."""
        recorder = busy.recorder
        if busy.checks is None:
            recorder.read()
            activity = f"{_ACTIVITIES[recorder.task.stage]} {recorder.task.suite}"
            self.show(activity, recorder.worker.latest)
            if (code := recorder.worker.poll()) is None:
                return False
            busy.checks = self._begin_checks(recorder, code, busy.used)
        if not all(check.done() for _, check in busy.checks):
            return False
        self._end_checks(recorder, busy.checks)
        return True

    def start(self, task: Task, slot: Slot, place: Placement) -> Recorder:
        """Start a worker for the task, and return what journals its events."""
        state, mask = self._journal.state, slot.mask
        number = len(state.workers) + 1
        ignore = [] if task.stage == Stage.RETRY else _crashing_files(state, task.suite)
        paths = [path for path in task.paths if not any(within(path, f) for f in ignore)]
        self._journal.add(records.WorkerStarted(number, task.suite, task.paths, mask))
        folder = self._journal.folder / "workers" / f"{number:04}"
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        worker = slot.node.start(
            WorkerSpec(folder, replace(task, paths=paths), self._context, mask, place, ignore)
        )
        return Recorder(number, task, worker, self._journal, self._context)

    def finish(self, recorder: Recorder, code: int, slot: Slot) -> None:
        """Account for a worker that has ended. Raises NodeLostError if its device has too."""
        checks = self._begin_checks(recorder, code, [slot])
        wait([check for _, check in checks])
        self._end_checks(recorder, checks)

    def _begin_checks(
        self, recorder: Recorder, code: int, used: list[Slot]
    ) -> list[tuple[Slot, Future[str]]]:
        recorder.worker.kill()
        recorder.finish(code)
        if recorder.excused and any(slot.shared for slot in used):
            self._journal.add(records.Crowded(sorted(recorder.excused)))
        return [
            (
                slot,
                slot.node.check(
                    self._context, slot.mask | (NO_PREALLOCATION if slot.shared else {})
                ),
            )
            for slot in (used if recorder.suspicious else [])
        ]

    def _end_checks(self, recorder: Recorder, checks: list[tuple[Slot, Future[str]]]) -> None:
        for slot, check in checks:
            if fault := check.result():
                device = "".join(f" ({k}={v})" for k, v in slot.mask.items() if k != NODE_VARIABLE)
                why = f"The device{device} stopped working: {fault.strip().rstrip('.:')}."
                raise NodeLostError(slot.node, why)
        self._journal.add(records.WorkerChecked(recorder.number))
        self._stop_if_failed()

    def lose(self, lost: NodeLostError, recorders: Sequence[Recorder]) -> None:
        """Withdraw these workers' failures, and stop using the node with all its devices."""
        for recorder in recorders:
            self._journal.add(records.DeviceLost(recorder.number, str(lost)))
            recorder.worker.close()
        self._withdrawn = True
        self._leave_out(lost.node, str(lost), {r.worker.latest for r in recorders} - {""})

    def _leave_out(self, node: Node, why: str, tests: set[str]) -> None:
        self.machine.leave_out(node, why, self._journal)
        # Or one test that kills its device would go on to kill every node's.
        if twice := tests & self._present_at_a_loss:
            raise StackError(
                f"Two nodes died while they ran {min(twice)}. If that test is the cause, list it "
                "as a known failure with `run = false`."
            )
        self._present_at_a_loss |= tests


def sample_placement(cores: int, slot: Slot) -> Placement:
    """How to start a worker that takes one sample. The first cores take most interrupts."""
    return Placement(slot.node.cores()[-cores:] if cores else [], prefix=slot.prefix)


def _take(queue: list[Task], mask: dict[str, str], masks: Sequence[dict[str, str]]) -> Task | None:
    for place, task in enumerate(queue):
        if task.mask == mask or task.mask not in masks:
            return queue.pop(place)
    return None


def _crashing_files(state: RunState, suite: str) -> list[str]:
    """The files whose import ends the process, which later workers must leave alone."""
    return [
        file_of(case.id)
        for case in state.cases.values()
        if case.kind == "file"
        and case.suite == suite
        and case.attempts
        and case.attempts[-1].outcome in ("crashed", "timeout")
    ]
