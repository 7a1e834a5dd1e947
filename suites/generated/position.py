"""How far each part of a systematic search has come, so that the next run goes on from there."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .store import write

FORMAT = 1
REMEMBERED_RUNS = 400
_ROUNDS = 10**7


@dataclass(frozen=True)
class Lane:
    """One part's share of each round of a search: every `parts`-th item."""

    search: str
    """A name that changes with the version of the generator."""
    items: int
    """In a round."""
    part: int
    parts: int

    def item(self, position: int) -> int:
        number, place = divmod(position, self._length)
        return number * self.items + (place * self.parts + self.part - 1) % self.items

    def start_for(self, origin: str) -> int:
        """The start of a round, and the same round for all parts."""
        digest = hashlib.sha256(ascii(origin).encode()).digest()
        return int.from_bytes(digest[:5], "big") % _ROUNDS * self._length

    @property
    def _length(self) -> int:
        return math.ceil(self.items / self.parts)


def items(lane: Lane, state: Path | None, origin: str, go_on: bool) -> Iterator[int]:
    """The items for the run whose seed or draw is `origin`.

    A run that any stack beside `state` remembers is repeated. Else with `go_on`, it starts where
    the last one ended, and is remembered. Else the origin alone says where it starts.
    """
    name = f"position-{lane.search}-{lane.part}-of-{lane.parts}.json"
    files = sorted(state.parent.parent.glob(f"*/{state.name}/{name}")) if state else []
    earlier = next((s[origin] for s in (_read(f)["starts"] for f in files) if origin in s), None)
    own = _read(state / name) if state and go_on else None
    if own is not None and earlier is not None and origin not in own["starts"]:
        own = None  # it follows another stack, as the old one of an upgrade does
    candidates = (earlier, own["next"] if own else None, lane.start_for(origin))
    position: int = next(start for start in candidates if start is not None)
    if own is not None:
        own["starts"] = dict([*own["starts"].items(), (origin, position)][-REMEMBERED_RUNS:])
    while True:
        if state and own is not None:
            # It is moved on first, so that an item that takes the device down is not met for ever.
            own["next"] = max(own["next"] or 0, position + 1)
            write(state / name, json.dumps(own))
        yield lane.item(position)
        position += 1


def _read(file: Path) -> dict[str, Any]:
    """A file that is absent, damaged or from a later release costs only the position."""
    try:
        stored = json.loads(file.read_text(encoding="utf-8"))
        numbers = [stored["next"], *stored["starts"].values()]
        if stored["format"] == FORMAT and all(type(n) is int and 0 <= n < 1e13 for n in numbers):
            return dict(stored)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return {"format": FORMAT, "next": None, "starts": {}}
