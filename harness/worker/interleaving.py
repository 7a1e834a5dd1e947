"""A paired worker's half of interleaving: it times a round whenever the controller asks."""

import random
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from harness.shared.messages import REPLY_PIPE, REQUEST_PIPE, SCREEN, Ready, Round, encode
from harness.worker import stopwatch
from harness.worker.competition import Competition

WARM_CALL_SECONDS = 0.025

_RANDOM = random.SystemRandom()  # a benchmark may seed the usual one, or draw from it


def refill_caches(call: Callable[[], object], per_call: float) -> None:
    """Make an untimed call before a round, if calls are short.

    Other work has used the caches. Refilling them adds up to a millisecond to a round, which would
    make a slowdown look smaller. A second call is made at random, or the untimed ones could fall
    in step with a benchmark that is slow on every tenth call, and hide all of those.
    """
    if per_call < WARM_CALL_SECONDS:
        for _ in range(1 + (_RANDOM.random() < 0.25)):
            call()


class RoundServer:
    def __init__(self, folder: Path, *, on_cpu: bool) -> None:
        self._requests = (folder / REQUEST_PIPE).open()
        self._replies = (folder / REPLY_PIPE).open("w", buffering=1)
        self._on_cpu = on_cpu

    def serve(
        self,
        case_id: str,
        call: Callable[[], object],
        per_call: float,
        timer: Callable[[], float] = stopwatch.now,
        screen: Callable[[], None] = lambda: None,
    ) -> list[float]:
        """Time `call`, which is warm and takes about `per_call` seconds. Returns its rounds.

        On one core of the CPU, time that other processes took is not counted.
        """

        def measure(calls: int) -> float:
            refill_caches(call, per_call)
            if self._on_cpu and timer is stopwatch.now:
                seconds, lost = competition.time(call, calls)
                return (seconds - lost) / calls
            start = timer()
            for _ in range(calls):
                call()
            return (timer() - start) / calls

        with closing(Competition()) as competition:
            return self._serve(Ready(case_id, per_call), measure, screen)

    def serve_once(
        self, case_id: str, measure: Callable[[], float], *, at_once: bool = False
    ) -> list[float]:
        """Serve a single round, for a benchmark that fixes its own rounds."""
        return self._serve(Ready(case_id, None, at_once), lambda _: measure(), lambda: None)

    def _serve(
        self, ready: Ready, measure: Callable[[int], float], screen: Callable[[], None]
    ) -> list[float]:
        rounds = []
        self._replies.write(encode(ready))
        while calls := int(self._requests.readline()):
            if calls == SCREEN:
                screen()
            else:
                rounds.append(max(measure(calls), 1e-12))
            self._replies.write(encode(Round(rounds[-1])))
        return rounds
