"""Interleaves the rounds of two live workers: the controller's half of worker/interleaving.py."""

import contextlib
import math
import os
import random
import select
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.gate.paired import rounds_suffice
from harness.runner.worker import LocalWorker
from harness.shared.messages import REPLY_PIPE, REQUEST_PIPE, SCREEN, Ready, Round
from harness.stack.decoding import decode

ROUND_SECONDS = 0.002
# The controller sleeps this long between looks at a worker, so that it disturbs no round.
POLL_SECONDS = 0.1
SET_UP_POLL_SECONDS = 0.01

Rounds = list[tuple[float, float]]
"""The seconds per call of each round: the candidate's, and the reference's."""


@dataclass(frozen=True)
class PairSpec:
    """What a pair is to do. In each list of two, the candidate comes before the reference."""

    thresholds: dict[str, float]
    """Each benchmark's threshold, in the order in which they run."""
    homes: list[list[int]]
    """The cores on which each member sets a benchmark up."""
    shared: list[int]
    """The cores on which both are timed."""
    together: bool
    """Whether they set up at once."""
    screened: frozenset[str] = frozenset()
    """The benchmarks that the reference is then to time briefly with the controls."""


@dataclass(frozen=True)
class PairResult:
    rounds: dict[str, Rounds]
    codes: list[int]


class _PairedWorker:
    """One of the two workers, with its pipes."""

    def __init__(self, worker: LocalWorker, read_events: Callable[[], None]) -> None:
        self.worker = worker
        self.code: int | None = None
        self.ready: Ready | None = None
        """The benchmark that it has set up and waits to time."""
        self._timing: Ready | None = None
        self._read_events = read_events
        self._partial = b""
        # Open for both reading and writing, a pipe neither blocks nor breaks if the worker dies.
        self._requests, self.replies = (
            os.open(worker.folder / name, os.O_RDWR | os.O_NONBLOCK)
            for name in (REQUEST_PIPE, REPLY_PIPE)
        )

    @property
    def busy(self) -> bool:
        return self.code is None and self.ready is None

    def poll(self) -> Ready | Round | None:
        """Read its next message, if it has sent one, and then pause it."""
        with contextlib.suppress(BlockingIOError):
            self._partial += os.read(self.replies, 1 << 16)
        line, complete, rest = self._partial.partition(b"\n")
        if not complete:
            self._read_events()
            self.code = self.worker.poll()
            return None
        self._partial = rest
        # A waiting process still spins its thread pools, so it is stopped outright.
        self.worker.pause()
        message: Ready | Round = decode(line)
        if isinstance(message, Ready):
            self.ready = message
        return message

    def time_round(self, calls: int) -> float | None:
        """The seconds per call; or None if it failed, crashed or hung instead."""
        self.begin_round(calls)
        return self.end_round()

    def begin_round(self, calls: int) -> None:
        self._timing = self.ready
        self._request(calls)

    def end_round(self) -> float | None:
        while self.code is None:
            select.select([self.replies], [], [], POLL_SECONDS)
            if message := self.poll():
                self.ready = self.ready or self._timing
                return message.seconds_per_call if isinstance(message, Round) else None
        return None

    def release(self) -> None:
        """Let it finish the test that it has ready."""
        self._request(0)

    def _request(self, calls: int) -> None:
        self.ready = None
        os.write(self._requests, b"%d\n" % calls)
        self.worker.resume()

    def close(self) -> None:
        self.worker.kill()
        os.close(self._requests)
        os.close(self.replies)


def interleave(
    workers: Sequence[LocalWorker], pair_spec: PairSpec, read: Callable[[], None]
) -> PairResult:
    """Interleave each benchmark's rounds until both workers end. `read` must read their events."""
    order = list(pair_spec.thresholds)
    found: dict[str, Rounds] = {}
    with contextlib.ExitStack() as stack:
        candidate, reference = pair = [
            stack.enter_context(contextlib.closing(_PairedWorker(w, read))) for w in workers
        ]
        while True:
            started = time.monotonic()
            _await_ready(random.sample(pair, 2), pair_spec.together)
            set_up = time.monotonic() - started
            names = {member: member.ready.id for member in pair if member.ready}
            if not names:
                return PairResult(found, [member.code or 0 for member in pair])
            # Both go through one list, so one that is further on has skipped it.
            name = min(names.values(), key=order.index)
            at_it = [member for member, other in names.items() if other == name]
            if len(at_it) == 2:
                for member in pair:
                    member.worker.pin(pair_spec.shared)
                if rounds := _time_rounds(candidate, reference, set_up, pair_spec.thresholds[name]):
                    found[name] = rounds
                    if name in pair_spec.screened:
                        reference.time_round(SCREEN)
                for member, home in zip(pair, pair_spec.homes, strict=True):
                    member.worker.pin(home)
            for member in at_it:
                if member.ready and member.ready.id == name:
                    member.release()


def _await_ready(pair: Sequence[_PairedWorker], together: bool) -> None:
    """Let each run until it has a benchmark ready or ends: both at once, or in turn."""
    for group in [pair] if together else [[member] for member in pair]:
        for member in pair:
            if member.busy:
                member.worker.resume() if member in group else member.worker.pause()
        while waiting := [member for member in group if member.busy]:
            select.select([member.replies for member in waiting], [], [], SET_UP_POLL_SECONDS)
            for member in waiting:
                member.poll()


def _time_rounds(
    candidate: _PairedWorker, reference: _PairedWorker, set_up: float, threshold: float
) -> Rounds:
    """Rounds of the benchmark that both have ready. None count if either member drops out."""
    assert candidate.ready and reference.ready
    if candidate.ready.at_once and reference.ready.at_once:
        for member in (candidate, reference):
            member.begin_round(1)
        new, old = candidate.end_round(), reference.end_round()
        return [(new, old)] if new and old else []
    paces = [candidate.ready.per_call or 0, reference.ready.per_call or 0]
    once = not all(paces)
    calls = 1 if once else math.ceil(ROUND_SECONDS / max(paces))
    rounds: Rounds = []
    started = time.monotonic()
    while True:
        seconds = {}
        for member in random.sample([candidate, reference], 2):
            if (measured := member.time_round(calls)) is None:
                return []
            seconds[member] = measured
        rounds.append((seconds[candidate], seconds[reference]))
        if once or rounds_suffice(rounds, time.monotonic() - started, set_up, threshold):
            return rounds
