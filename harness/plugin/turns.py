"""A worker's side of paired measurement: it times a round whenever the controller says so.

Lines of JSON pass through two named pipes. The worker offers a benchmark, and then answers each
number of calls that it is sent with the seconds per call, until it is sent 0.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path

import pytest

# The other side has had the caches. Refilling them adds up to a millisecond to both sides, which
# would make a slowdown look smaller. So a round starts with an untimed call, if one is this short.
COLD_MATTERS = 0.025


class Turns:
    def __init__(self, folder: Path) -> None:
        self._orders = (folder / "orders").open()
        self._answers = (folder / "answers").open("w", buffering=1)
        self.case_id = ""
        self.rounds: list[float] = []

    def begin(self, case_id: str) -> None:
        self.case_id, self.rounds = case_id, []

    def serve(
        self,
        call: Callable[[], object],
        per_call: float,
        timer: Callable[[], float] = time.perf_counter,
    ) -> None:
        """Time `call`, which is warm and takes about `per_call` seconds, round by round."""

        def measure(calls: int) -> float:
            if per_call < COLD_MATTERS:
                call()
            start = timer()
            for _ in range(calls):
                call()
            return (timer() - start) / calls

        self._serve(measure, per_call)

    def serve_once(self, measure: Callable[[], float]) -> None:
        """Take a single turn, for a benchmark that fixes its own rounds."""
        self._serve(lambda _: measure(), None)

    def _serve(self, measure: Callable[[int], float], per_call: float | None) -> None:
        self._answers.write(json.dumps({"id": self.case_id, "per_call": per_call}) + "\n")
        while calls := int(self._orders.readline()):
            self.rounds.append(max(measure(calls), 1e-12))
            self._answers.write(json.dumps({"seconds": self.rounds[-1]}) + "\n")


TURNS = pytest.StashKey[Turns]()
"""In the stash of a paired worker's config."""
