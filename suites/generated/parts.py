"""A search's time is cut into parts, each a case, so that it can be resumed and spread out."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .findings import Finding
from .store import Notes

VARIABLE = "HARNESS_SEARCH_SECONDS"
DEFAULT_SECONDS = 600
MAX_SECONDS = 7 * 24 * 3600
PART_SECONDS = 45
SHARES = {"unsharded": 0.61, "sharded": 0.2, "costs": 0.15, "large": 0.04}


def parts(setting: str | None, search: str) -> dict[int, float]:
    """The number and the seconds of each part of one of the `SHARES`."""
    try:
        seconds = float(setting) if setting and setting.strip() else DEFAULT_SECONDS
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= MAX_SECONDS:
        raise ValueError(
            f"{VARIABLE} is '{setting}'. Give a number of seconds above 0, up to {MAX_SECONDS}."
        )
    seconds *= SHARES[search]
    count = math.ceil(seconds / PART_SECONDS)
    return dict.fromkeys(range(1, count + 1), seconds / count)


@dataclass(frozen=True)
class Passed:
    """Programs that were compiled together, and were right."""

    seeds: list[int]
    quick: bool = False
    """Their machine code was not optimized."""


@dataclass
class Tally:
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    shrinking_seconds: float = 0.0
    programs: int = 0
    judged: int = 0
    """The programs whose values were wrong, or right within a useful bound."""
    failed: dict[str, list[str]] = field(default_factory=dict)
    """The names of seeds, by the identity of their finding."""
    found_after: dict[str, float] = field(default_factory=dict)
    """Seconds until the first of each identity."""
    pairs: Counter[str] = field(default_factory=Counter)
    """How many programs had each producer and consumer."""
    not_judged: Counter[str] = field(default_factory=Counter)
    """How many programs were given up, for each reason."""
    passed: list[Passed] = field(default_factory=list)


def summary(folder: Path, captures: list[Path]) -> str:
    """A sentence for the run's report, from the tallies that all its workers have saved."""
    kinds = ("search", "enumerated", "growth", "replay")
    files = [file for kind in kinds for file in folder.glob(f"{kind}-*.json")]
    tallies = [json.loads(file.read_text(encoding="utf-8")) for file in files]
    programs, judged, seconds = (
        sum(tally[key] for tally in tallies) for key in ("programs", "judged", "seconds")
    )
    used = f"your {', '.join(map(str, captures))}" if captures else "no capture of yours"
    return (
        f"The searches judged {judged:,} of {programs:,} programs in {seconds:,.0f} s, with {used}."
    )


@dataclass
class Part:
    """The clock and the tally of one search in one part, and where its findings go."""

    seconds: float
    notes: Notes
    report: Callable[[str], None]
    """Makes a case of a seed's name."""
    for_old_stack: bool = False
    """Further seeds of a finding are reported too: a fault that an old stack shares must not hide
    a new one that looks the same."""
    tally: Tally = field(default_factory=Tally)
    _started: float = field(default_factory=time.monotonic)

    def has_time(self) -> bool:
        self.tally.seconds = time.monotonic() - self._started
        return self.tally.seconds < self.seconds

    @contextmanager
    def shrinking(self, name: str, unshrunk: Finding) -> Iterator[None]:
        """The fault may leave the device unable to start. It is then reported as it is."""
        started = time.monotonic()
        try:
            yield
        except RuntimeError:
            self.notes.add(name, unshrunk, reported=False)
            self.report(name)
            raise
        self.tally.shrinking_seconds += time.monotonic() - started

    def found(self, name: str, finding: Finding, most_alike: int) -> None:
        """Each identity is noted once in a run; for an old stack, `most_alike` times in a part."""
        seen, alike = self.notes.identities(), self.tally.failed.setdefault(finding.identity, [])
        if finding.identity not in seen or (self.for_old_stack and len(alike) < most_alike):
            self.notes.add(name, finding, reported=False)
            self.report(name)
        else:  # a run that was killed may have the note and lack the case
            self.report(seen[finding.identity])
        alike.append(name)
        self.tally.found_after.setdefault(finding.identity, time.monotonic() - self._started)
