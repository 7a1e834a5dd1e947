"""Two live workers taking turns: the controller's side of plugin/turns.py."""

import contextlib
import json
import math
import os
import random
import select
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.gate.paired import rounds_suffice
from harness.runner.worker import LocalWorker

ROUND_SECONDS = 0.002
# The controller sleeps this long between looks at a worker, so that it disturbs no round.
POLL_SECONDS = 0.1

Rounds = list[tuple[float, float]]
"""The seconds per call of each round: the new side's, and the reference's."""


@dataclass(frozen=True)
class Match:
    """What a pair is to do. Whatever there are two of, the new side's comes first."""

    thresholds: dict[str, float]
    """Of each benchmark, in the order in which they run."""
    homes: list[list[int]]
    """The cores on which each side sets a benchmark up."""
    shared: list[int]
    """The cores on which both are timed."""
    together: bool
    """Whether they set up at once."""


@dataclass(frozen=True)
class Played:
    rounds: dict[str, Rounds]
    codes: list[int]


class Side:
    """One of the two workers."""

    def __init__(self, worker: LocalWorker, read_events: Callable[[], None]) -> None:
        self.worker = worker
        self.code: int | None = None
        self.offer: dict[str, Any] | None = None
        """The benchmark that it has set up and waits to time."""
        self._read_events = read_events
        self._partial = b""
        # Open for both reading and writing, a pipe neither blocks nor breaks if the worker dies.
        self._orders, self.answers = (
            os.open(worker.folder / name, os.O_RDWR | os.O_NONBLOCK)
            for name in ("orders", "answers")
        )

    @property
    def busy(self) -> bool:
        return self.code is None and self.offer is None

    def poll(self) -> dict[str, Any] | None:
        """Take in what it has said. An offer stops it; the time of a round is returned."""
        with contextlib.suppress(BlockingIOError):
            self._partial += os.read(self.answers, 1 << 16)
        line, complete, rest = self._partial.partition(b"\n")
        if not complete:
            self._read_events()
            self.code = self.worker.exit_code()
            return None
        self._partial = rest
        # A waiting process still spins its thread pools, so it is stopped outright.
        self.worker.pause()
        message: dict[str, Any] = json.loads(line)
        if "id" in message:
            self.offer = message
        return message

    def take_turn(self, calls: int) -> float | None:
        """The seconds per call; or None if it failed, crashed or hung instead."""
        offer = self.offer
        self._order(calls)
        while self.code is None:
            select.select([self.answers], [], [], POLL_SECONDS)
            if message := self.poll():
                self.offer = self.offer or offer
                return message.get("seconds")
        return None

    def release(self) -> None:
        """Let it finish the test that it has offered."""
        self._order(0)

    def _order(self, calls: int) -> None:
        self.offer = None
        os.write(self._orders, b"%d\n" % calls)
        self.worker.resume()

    def close(self) -> None:
        self.worker.kill()
        os.close(self._orders)
        os.close(self.answers)


def play(workers: Sequence[LocalWorker], match: Match, read: Callable[[], None]) -> Played:
    """Take both workers to their end. `read` is called often, and must read their events."""
    order = list(match.thresholds)
    found: dict[str, Rounds] = {}
    with contextlib.ExitStack() as stack:
        new, old = sides = [stack.enter_context(contextlib.closing(Side(w, read))) for w in workers]
        while True:
            started = time.monotonic()
            await_offers(random.sample(sides, 2), match.together)
            set_up = time.monotonic() - started
            offers = {side: side.offer["id"] for side in sides if side.offer}
            if not offers:
                return Played(found, [side.code or 0 for side in sides])
            # Both go through one list, so a side that is ahead has passed over this benchmark.
            name = min(offers.values(), key=order.index)
            ready = [side for side, offered in offers.items() if offered == name]
            if len(ready) == 2:
                for side in sides:
                    side.worker.pin(match.shared)
                if rounds := take_turns(new, old, set_up, match.thresholds[name]):
                    found[name] = rounds
                for side, home in zip(sides, match.homes, strict=True):
                    side.worker.pin(home)
            for side in ready:
                if side.offer and side.offer["id"] == name:
                    side.release()


def await_offers(sides: Sequence[Side], together: bool) -> None:
    """Let each side go on until it offers a benchmark or ends: at once, or one after the other."""
    for group in [sides] if together else [[side] for side in sides]:
        for side in sides:
            if side.busy:
                side.worker.resume() if side in group else side.worker.pause()
        while waiting := [side for side in group if side.busy]:
            select.select([side.answers for side in waiting], [], [], POLL_SECONDS / 4)
            for side in waiting:
                side.poll()


def take_turns(new: Side, reference: Side, set_up: float, threshold: float) -> Rounds:
    """Rounds of the benchmark that both have offered. None count if either side drops out."""
    assert new.offer and reference.offer
    paces = [new.offer["per_call"], reference.offer["per_call"]]
    once = None in paces
    calls = 1 if once else math.ceil(ROUND_SECONDS / max(paces))
    rounds: Rounds = []
    started = time.monotonic()
    while True:
        seconds = {}
        for side in random.sample([new, reference], 2):
            if (measured := side.take_turn(calls)) is None:
                return []
            seconds[side] = measured
        rounds.append((seconds[new], seconds[reference]))
        if once or rounds_suffice(rounds, time.monotonic() - started, set_up, threshold):
            return rounds
