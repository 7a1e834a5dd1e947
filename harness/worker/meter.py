"""Takes each benchmark's measurement in the way that the worker's task asks for."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from harness.shared.apps import RETURNED
from harness.shared.messages import Measurement, Timing, WorkerTask
from harness.worker import returned, stopwatch
from harness.worker.clocks import ClockReader
from harness.worker.controls import Block, Control, time_with_controls
from harness.worker.device import backend_here
from harness.worker.interleaving import RoundServer
from harness.worker.memory import PeakMemory

MAX_ROUNDS = 500
"""The most rounds that are reported, for pytest-benchmark's JSON."""

SCREEN_BLOCKS = 2

_COSTS = {"compile_seconds": float, "first_call_seconds": float, "peak_bytes": int}

Call = Callable[[], object]


class Meter:
    """A worker has one. The benchmark fixtures find it in the config's stash, under METER."""

    def __init__(self, task: WorkerTask, folder: Path) -> None:
        self._task = task
        self._on_cpu = on_cpu = backend_here(task.backend).on_cpu
        self._server = RoundServer(folder, on_cpu=on_cpu) if task.interleaved else None
        self._controlled = on_cpu and len(task.cores) == 1
        self._case_id = self._returned = ""
        self._control: Control | None = None
        self._rounds: list[float] = []
        self._blocks: list[Block] = []
        self._clock: tuple[float | None, bool] = None, False
        self.memory = PeakMemory()

    @property
    def interleaved(self) -> bool:
        return self._server is not None

    @property
    def saves_result(self) -> bool:
        """Whether what a benchmark returns is to be saved, in place of timing it."""
        return bool(self._task.watch.get("returned"))

    def note_result(self, result: object) -> None:
        """Call it with what a benchmark's first call has returned."""
        arrays = returned.arrays_returned(result)
        self._returned = returned.digest_of(arrays)
        if arrays and self.saves_result:
            returned.save(arrays, Path(self._task.watch["folder"], RETURNED))

    def begin(self, case_id: str) -> None:
        """Call it before a benchmark's fixtures are set up."""
        self._case_id, self._rounds, self._blocks = case_id, [], []
        self.memory = PeakMemory()

    def begin_call(self) -> None:
        # A pair needs no control: its two workers see the same machine.
        self._control = None if self._task.paired else Control()

    def takes_rounds(self, timer: Callable[[], float]) -> bool:
        """Whether `take_rounds` does the timing, in place of pytest-benchmark."""
        alone = self._has_controls(timer) and not (self._task.paired or self.saves_result)
        return self.interleaved or alone

    def _has_controls(self, timer: Callable[[], float]) -> bool:
        return self._controlled and timer is stopwatch.now

    def take_rounds(
        self, call: Call, per_call: float, timer: Callable[[], float], seconds: float
    ) -> None:
        """Time a warm call: in turn with the other worker, or with the controls for `seconds`."""
        if self._server is None:
            self._rounds, self._blocks = time_with_controls(call, per_call, seconds)
            return

        def screen() -> None:
            if self._has_controls(timer):
                _, self._blocks = time_with_controls(call, per_call, 0, SCREEN_BLOCKS)

        self._rounds = self._server.serve(self._case_id, call, per_call, timer, screen)

    def take_turn(self, all_rounds: Callable[[], list[float]]) -> None:
        """In a pair, run a benchmark's own fixed rounds when it is this worker's turn."""
        if self._server:
            self._rounds = self._server.serve_once(self._case_id, lambda: _mean(all_rounds()))

    @contextmanager
    def reading_clock(self, call: Call | None = None) -> Iterator[None]:
        """Read the GPU's clock around the timed part. `call` may be repeated to prolong that."""
        if self._task.paired or self._on_cpu:
            yield
            return
        reader = ClockReader(self._task.backend)
        try:
            yield
        except BaseException:
            reader.stop()
            raise
        self._clock = reader.stop(call)

    def timing(self, stats: Any) -> Timing:
        """The benchmark's figures, given pytest-benchmark's own record of it."""
        task, rounds = self._task, self._rounds or list(stats.stats.data)
        cores = len(task.cores) if self._on_cpu else 0
        sample = Measurement(_mean(rounds), method="mean", cores=cores)
        for key, kind in _COSTS.items():
            if type(stats.extra_info.get(key)) is kind:
                sample = replace(sample, **{key: stats.extra_info[key]})
        if self._control:
            clock, throttled = self._clock
            sample = replace(self._control.finish(sample), clock=clock, throttled=throttled)
        entry = stats.as_dict(include_data=False, stats=False)
        entry["params"] = entry["params"] and {k: str(v)[:200] for k, v in entry["params"].items()}
        entry.update(iterations=stats.iterations, seconds=sample.seconds)
        entry["rounds"] = rounds[:: math.ceil(len(rounds) / MAX_ROUNDS)]
        return Timing(sample, entry, blocks=self._blocks, returned=self._returned)


def _mean(rounds: list[float]) -> float:
    """A median or a minimum would miss a slowdown that hits only some calls."""
    return max(sum(rounds) / len(rounds), 1e-12)


METER = pytest.StashKey[Meter]()
"""In the stash of a worker's config. Plain pytest has none."""
