"""From what the ranks have said, which of them broke a test."""

import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass

SILENT_SECONDS = 30.0
MAX_NAMED = 4


@dataclass
class Heard:
    """What is known of one rank."""

    when: float | None = None
    steps: int = 0
    error: str = ""
    code: int | None = None
    broke: float = 0.0
    """When the error or the exit came."""


def blame(ranks: Sequence[Heard], name: Callable[[int], str], stalled: float = 0.0) -> str:
    """`stalled` is the seconds without progress, if that is what ended the test.

    One rank's death gives its peers errors, so a death outranks an error, and a rank that had
    frozen outranks both.
    """

    def names(numbers: list[int]) -> str:
        more = len(numbers) - MAX_NAMED
        return ", ".join(map(name, numbers[:MAX_NAMED])) + (f" and {more} more" if more > 0 else "")

    latest = max(rank.when or 0.0 for rank in ranks)
    alive = {n: rank for n, rank in enumerate(ranks) if rank.code is None and not rank.error}
    found = []
    if silent := [n for n, r in alive.items() if r.when and latest - r.when > SILENT_SECONDS]:
        found.append(f"{names(silent)} froze")
    broken = sorted((n for n in range(len(ranks)) if n not in alive), key=lambda n: ranks[n].broke)
    if dead := [n for n in broken if not ranks[n].error]:
        found.append(f"{name(dead[0])} {ending(ranks[dead[0]].code or 0)}")
    elif broken:
        found.append(f"{name(broken[0])} raised {ranks[broken[0]].error}")
    if absent := [n for n, rank in alive.items() if rank.when is None]:
        found.append(f"{names(absent)} never started")
    if stalled and not found:
        least = min(rank.steps for rank in ranks)
        behind = [n for n, rank in alive.items() if rank.steps == least]
        who = "every rank" if len(behind) == len(ranks) > 1 else names(behind)
        found.append(f"{who} hung for {stalled:g} s")
    return "; ".join(found)


def ending(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    known = -code in set(signal.Signals)
    return f"was killed by {signal.Signals(-code).name if known else f'signal {-code}'}"
