"""Times a running application from outside, phase by phase.

On the CPU, a phase's time is what it would take on a machine of its own: its processor time,
divided by the number of cores that it keeps busy, plus the time in which it only waits. Other
processes change none of the three, so both stacks can run at once on one core, and meet the same
host. On any other device it is the time on the clock.
"""

import contextlib
import os
import signal
import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.programs.phases import Phase, Reading, account_file, reading_of

SAMPLE_SECONDS = 0.004
MAX_LEAD_SECONDS = 0.008
"""How far one side's execution may get ahead of the other's."""
SILENT_SECONDS = 2.0
"""A side that has not reported for this long has ended."""
SAMPLES_A_LISTING = 10

_PROGRESS = struct.Struct("2d")


class AppTimer:
    """Call `sample` every SAMPLE_SECONDS while the application runs, and then `seconds`."""

    def __init__(self, pid: int, accounts: Path, progress: Sequence[str]) -> None:
        """`progress` names the file in which this side reports, and the other side's; or none."""
        self.held_seconds = 0.0
        self.waited = dict.fromkeys(Phase, 0.0)
        self._pid, self._accounts = pid, accounts
        for file in progress:
            Path(file).parent.mkdir(exist_ok=True)
        self._progress = [os.open(file, os.O_RDWR | os.O_CREAT, 0o600) for file in progress]
        self._cores = len(os.sched_getaffinity(0))
        self._before = _processor_seconds(pid) or 0.0
        self._began = self._sampled = time.monotonic()
        self._processes, self._samples, self._holding = [pid], 0, False
        self._spent: dict[int, float] = {pid: self._before}
        self._seen: dict[int, float] = {}
        """When each process was last seen."""
        self._readings: dict[int, Reading] = {}
        self._work = dict.fromkeys(Phase, 0.0)
        self._spans = dict.fromkeys(Phase, 0.0)
        """The time that `_work` would have taken with the cores to itself."""
        self._report(0.0)

    def sample(self) -> None:
        now = time.monotonic()
        elapsed, self._sampled = now - self._sampled, now
        busy = 1 if self._holding else self._busy_cores()
        if not busy or self._samples % SAMPLES_A_LISTING == 0:
            self._processes = list(descendants(self._pid))
            busy = busy or self._busy_cores()
        self._samples += 1
        work = self._read(now)
        present = [self._readings[pid] for pid in self._processes if pid in self._readings]
        phase = present[-1].phase if present else Phase.OTHER
        if self._holding:
            self.held_seconds += elapsed
        elif busy:
            self._work[phase] += work
            self._spans[phase] += work / busy
        else:
            self.waited[phase] += max(elapsed - work, 0.0)
        self._keep_in_step(running=bool(busy))

    def seconds(self, processor_seconds: float, *, on_cpu: bool) -> dict[str, float]:
        """The time of each phase, and the total, given that of the processor for all of it."""
        self._report(float("inf"))
        self._read(time.monotonic())
        if on_cpu:
            spent = {phase: self._processor(phase) for phase in Phase}
            # What no Python has accounted for: a shell, or the end of the process.
            spent[Phase.OTHER] += processor_seconds - self._before - sum(spent.values())
            for phase, work in self._work.items():
                spent[phase] *= self._spans[phase] / work if work else 1
                spent[phase] += self.waited[phase]
            total = sum(spent.values())
        else:
            spent = {phase: self._wall(phase) for phase in Phase}
            total = self._sampled - self._began
        return {
            "import": spent[Phase.IMPORT],
            "compile": spent[Phase.COMPILE],
            "execution": spent[Phase.EXECUTION],
            "total": total - spent[Phase.UNCOUNTED],
        }

    def _read(self, now: float) -> float:
        """Read each process's account. Returns the processor time spent since the last time."""
        work = 0.0
        for pid in self._processes:
            if (spent := _processor_seconds(pid)) is not None:
                work += spent - self._spent.get(pid, 0.0)
                self._spent[pid], self._seen[pid] = spent, now
            with contextlib.suppress(OSError):
                if reading := reading_of(account_file(self._accounts, pid).read_bytes()):
                    self._readings[pid] = reading
        return max(work, 0.0)

    def _processor(self, phase: Phase) -> float:
        closed = sum(reading.processor[phase] for reading in self._readings.values())
        return closed + sum(
            max(self._spent.get(pid, 0.0) - reading.processor_since, 0.0)
            for pid, reading in self._readings.items()
            if reading.phase == phase
        )

    def _wall(self, phase: Phase) -> float:
        """The seconds of the process that compiled for longest. The others wait for it, or mirror
        it."""
        if not self._readings:
            return 0.0
        pid, reading = max(self._readings.items(), key=lambda item: item[1].wall[Phase.COMPILE])
        still_in = reading.phase == phase
        return reading.wall[phase] + (max(self._seen[pid] - reading.wall_since, 0) * still_in)

    def _busy_cores(self) -> int:
        """How many cores its threads could use at this moment."""
        count = 0
        for thread in (thread for pid in self._processes for thread in _threads(pid)):
            count += _read(f"{thread}/stat").rpartition(b")")[2][1:2] == b"R"
            if count == self._cores:
                break
        return count

    def _keep_in_step(self, *, running: bool) -> None:
        """Hold it while its execution is ahead of the other side's, which may still be compiling.

        The host's speed changes from second to second, so the two must execute in the same ones.
        One that waits is never held, or its wait would pass uncounted.
        """
        if not self._progress:
            return
        self._report(own := self._processor(Phase.EXECUTION))
        said = os.pread(self._progress[1], _PROGRESS.size, 0)
        other, heard = _PROGRESS.unpack(said) if said else (0.0, self._began)
        ahead = own > other + MAX_LEAD_SECONDS and self._sampled - heard < SILENT_SECONDS
        if (hold := ahead and running) != self._holding:
            self._holding = hold
            signal_each(self._processes, signal.SIGSTOP if hold else signal.SIGCONT)

    def _report(self, executed: float) -> None:
        if self._progress:
            os.pwrite(self._progress[0], _PROGRESS.pack(executed, time.monotonic()), 0)


def descendants(pid: int) -> Iterator[int]:
    """A process and all that it has started, each after its parent."""
    yield pid
    for thread in _threads(pid):
        for child in _read(f"{thread}/children").split():
            yield from descendants(int(child))


def signal_each(processes: Sequence[int], number: int) -> None:
    for pid in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{name}" for name in os.listdir(f"/proc/{pid}/task")]  # noqa: PTH208
    except OSError:
        return []


def _read(file: str) -> bytes:
    try:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (hundreds of times a second)
            return stream.read(1 << 16)
    except OSError:
        return b""


def _processor_seconds(pid: int) -> float | None:
    try:
        return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid would give
    except OSError:
        return None
