"""When a run with `--max-time` must stop, so that it ends on time with its reports."""

import time
from dataclasses import dataclass

# What is kept back for starting the command, ending the workers and writing the reports. On two
# busy cores, those took under 2 s for a small run. The allowance for each case is a guess.
RESERVE_SECONDS = 2.5
RESERVE_SHARE = 0.01
SECONDS_A_CASE = 0.0004


@dataclass(frozen=True)
class TimeLimit:
    seconds: float
    ends: float
    """By the clock of `time.time`, which a cluster's job shares."""

    @classmethod
    def from_now(cls, seconds: float | None) -> "TimeLimit | None":
        return cls(seconds, time.time() + seconds) if seconds else None

    def reserve(self, cases: int = 0) -> float:
        wanted = RESERVE_SECONDS + RESERVE_SHARE * self.seconds + SECONDS_A_CASE * cases
        return min(wanted, self.seconds / 2)

    def left(self, cases: int = 0) -> float:
        """The seconds until workers are stopped, in a run of so many cases."""
        return self.ends - self.reserve(cases) - time.time()

    def alarm(self, cases: int = 0) -> float:
        """The time at which whatever has not stopped by itself is interrupted."""
        return self.ends - 0.9 * self.reserve(cases)

    def looks_hung(self, running: float, usual: float) -> bool:
        """Whether a test that was cut off had taken too long to be said to wait for its turn."""
        return running > max(self.seconds / 4, min(3 * usual, self.seconds / 2))
